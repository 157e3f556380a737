# shellcheck shell=sh disable=SC2154,SC2013,SC2030,SC2031
# What a GPU job needs of the machine: shared memory, limits, access to the devices, and folders that can hold code.

note_folder() {
    first_time "path $1" || return 0
    nearest=$1
    while [ -n "$nearest" ] && [ ! -d "$nearest" ]; do nearest=${nearest%/*}; done
    real_folder "${nearest:-/}" || return 0
    emit folder "$1" "$real"
    case $real in *"$NL"*) return ;; esac
    if first_time "$real"; then folders=$folders$real$NL; fi
}

# Prints the state of the nearest folder that exists, for each line of the argument.
describe_folders() {
    folders=
    each_record note_folder "$1"
    set -f
    # shellcheck disable=SC2086
    set -- $folders
    [ $# -gt 0 ] || return 0
    { stat -c "owner$TAB%n$TAB%U$TAB%a" -- "$@" && stat -f -c "space$TAB%n$TAB%S$TAB%b$TAB%a" -- "$@"; } | awk -F '\t' '
        BEGIN {
            while ((getline line <"/proc/self/mounts") > 0) { split(line, field, " "); gsub(/\\040/, " ", field[2]); flags[field[2]] = "," field[4] "," }
        }
        { print }
        $1 == "owner" {
            for (point = $2; !(point in flags) && point != "/"; ) { sub(/\/[^\/]*$/, "", point); if (point == "") point = "/" }
            if (flags[point] ~ /,noexec,/) print "mounted\t" $2 "\tnoexec\t" point
            if (flags[point] ~ /,ro,/) print "mounted\t" $2 "\tro\t" point
        }'
}

# A device that is closed to "others" may still be open to a user's group.
check_access() {
    [ "$uid" != 0 ] && { [ "$FC_UID" = 0 ] || [ "$uid" = "$FC_UID" ]; } || return 0
    [ -n "${restricted+known}" ] || restricted=$(find /dev -maxdepth 1 -type c \( -name 'nvidia[0-9]*' -o -name nvidiactl -o -name nvidia-uvm \) ! -perm -006)
    for device in $restricted; do
        as_user test -r "$device" -a -w "$device" || emit denied "$user" "$device" "$(stat -c '%U:%G %a' "$device")" >&3
    done
}

# check_folder USER PATH: a folder of models may be shared and read-only, but the user must reach it, or be able to make it.
check_folder() {
    [ "$FC_UID" = 0 ] && [ "$1" != root ] && account "$1" || return 0
    nearest=$2
    while [ -n "$nearest" ] && [ ! -d "$nearest" ]; do nearest=${nearest%/*}; done
    if [ "$nearest" = "$2" ]; then as_user test -x "$2"; else as_user test -w "${nearest:-/}"; fi || emit closed "$1" "$2"
}

list_interfaces() {
    set +f
    for interface in /sys/class/net/*; do emit interface "${interface##*/}"; done
}

describe_nccl_conf() {
    [ -f "$1" ] && [ -r "$1" ] || return 0
    awk 'sub(/^NCCL_SOCKET_IFNAME=/, "") && /^[-=^,:.A-Za-z0-9_]+$/ { print "nccl-conf\t" FILENAME "\t" FNR "\t" $0 }' "$1"
    (list_interfaces)
}

# FC_CACHES has the default of each cache, which starts with a variable. Prints those that start with one of NAME.
defaults_under() {
    for default in $FC_CACHES; do
        case $default in "\$$1"/*) rest=${default#*/} ;; *) continue ;; esac
        case $rest in *"\$USER") for name in $users; do printf '%s\n' "$2/${rest%?USER}$name"; done ;; *) printf '%s\n' "$2/$rest" ;; esac
    done
}

IFS=$NL
set -f
users='' values='' sites='' stores=''
for record in $(awk -F '\t' '
    function add(record) { if (!seen[record]++) print record }
    $1 == "login" { add("user " $2) }
    $1 == "process" { add("user " $3); user[$2] = $3 }
    $1 == "service" { add("user " $6); user[$2] = $6 }
    $1 == "site" { add("site " $3) }
    $1 == "var" && $4 ~ /^((TRITON_)?HOME|TMPDIR|CUDA_VISIBLE_DEVICES|.*_IFNAME|.*_HOST_IP|.*_CACHE_.*|.*_DIR|.*_BASE|HF_HOME|.*_MODELS)$/ { add("value " $4 "=" $5) }
    $1 == "var" && $4 ~ /^(HF_HOME|.*_MODELS)$/ && $5 ~ /^\// && $2 ~ /login|service|process/ { add("store " ($3 in user ? user[$3] : $3) "\t" $5) }'); do
    case $record in
    store*) stores=$stores${record#* }$NL ;;
    user*) users=$users${record#* }$NL ;;
    site*) sites=$sites${record#* }$NL ;;
    value*) values=$values${record#* }$NL ;;
    esac
done

exec 3>&1
describe_folders "$(
    echo /dev/shm
    printf %s "$sites"
    [ -z "$sites" ] || defaults_under TMPDIR /tmp
    for name in $users; do
        account "$name" || continue
        emit home "$name" "$home" >&3
        values=${values}HOME=$home$NL
        check_access
        describe_nccl_conf "$home/.nccl.conf" >&3
    done
    for value in $values; do
        case $value in
        HOME=/*)
            defaults_under HOME "${value#*=}" && defaults_under TRITON_HOME "${value#*=}"
            defaults_under XDG_CACHE_HOME "${value#*=}/.cache"
            ;;
        TMPDIR=/* | XDG_CACHE_HOME=/* | TRITON_HOME=/*) defaults_under "${value%%=*}" "${value#*=}" ;;
        *=/*) printf '%s\n' "${value#*=}" ;;
        esac
    done
)"

each_record check_folder "$stores"

set +f
for value in $values; do
    case $value in
    *_IFNAME=*) list_interfaces ;;
    *_HOST_IP=*) awk '/32 host LOCAL/ { print "address\t" above } { above = $2 }' /proc/net/fib_trie ;;
    CUDA_VISIBLE_DEVICES=GPU-* | CUDA_VISIBLE_DEVICES=MIG-*) sed -n "s/^GPU UUID:[[:space:]]*/uuid$TAB/p" /proc/driver/nvidia/gpus/*/information ;;
    esac
done
describe_nccl_conf /etc/nccl.conf
for adapter in /sys/class/infiniband/*; do [ ! -e "$adapter" ] || emit infiniband "${adapter##*/}"; done
for gpu in /proc/driver/nvidia/gpus/*; do
    if read -r mode 2>/dev/null <"/sys/bus/pci/devices/${gpu##*/}/iommu_group/type"; then emit iommu "${gpu##*/}" "$mode"; fi
done
if read -r mode 2>/dev/null </proc/sys/crypto/fips_enabled; then emit fips "$mode"; fi

set -- /etc/security/limits.conf /etc/security/limits.d/*.conf
[ ! -e /usr/sbin/slurmd ] && [ ! -e /usr/local/sbin/slurmd ] || set -- "$@" /etc/systemd/logind.conf /etc/systemd/logind.conf.d/*.conf
for file; do
    shift
    if [ -f "$file" ] && [ -r "$file" ]; then set -- "$@" "$file"; fi
done
# logind.conf shows the default in a comment.
[ -n "$sites" ] || exit 0
said=$(exec awk -v OFS='\t' '
    BEGIN {
        while ((getline <"/proc/cpuinfo") > 0 && $1 != "flags") continue
        if ($1 == "flags") for (i = split("avx avx2", flag, " "); i; i--) if (!index($0 " ", " " flag[i] " ")) print "cpu-lacks", flag[i]
    }
    ($3 == "as" || $3 == "nproc") && $1 !~ /^#/ { print "pam-limit", $3, $1, $2, $4, FILENAME ":" FNR }
    /^#?RemoveIPC *=/ && (!/^#/ || !is_set) { is_set = !/^#/; sub(/.*= */, ""); print "remove-ipc", $1, FILENAME ":" FNR }' /dev/null "$@")
printf '%s\n' "$said"
case $said in *"$TAB@"*) for name in $users; do emit groups "$name" "$(id -Gn "$name" 2>/dev/null)"; done ;; esac
