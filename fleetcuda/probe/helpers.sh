# shellcheck shell=sh
# Functions that every probe can call.

TAB='	'
NL='
'

# The line of a .bashrc at which a shell that is not interactive returns.
# shellcheck disable=SC2016,SC2034
INTERACTIVE_GUARD='^(case "?[$]-"? in|[[].*[$](-|[{]?PS1).*return|(tty -s|[[]+ -t [01] []]+) *[|][|] *return|if [[].*([$]- *!=|-z "[$]PS1))'

# emit FIELD...: one record. A tab or line break in a file name could forge another, so it is dropped.
emit() {
    _record=
    for _field; do
        case $_field in *"$TAB"* | *"$NL"*) return 0 ;; esac
        _record=$_record$TAB$_field
    done
    printf '%s\n' "${_record#?}"
}

# each_record FUNCTION TEXT: calls FUNCTION with the fields of each line, less the empty ones, and with globbing on.
# A pipe into `while read` would cost a process, and a system call for each byte.
each_record() {
    set -- "$1" "$2" "${IFS- $TAB$NL}"
    set -f && IFS=$NL
    for _line in $2; do
        set -f && IFS=$TAB
        # shellcheck disable=SC2086
        _call_with_fields "$1" "$3" $_line
    done
    set +f && IFS=$3
}

_call_with_fields() {
    _function=$1 IFS=$2
    shift 2
    set +f
    "$_function" "$@"
}

# first_time KEY: true once for each key.
first_time() {
    case $NL$_seen in *"$NL$1$NL"*) return 1 ;; esac
    _seen=$_seen$1$NL
}

# real_folder PATH: sets $real, without starting a process.
real_folder() {
    real=
    case $1 in /*) cd -P "$1" 2>/dev/null && real=$PWD && cd / ;; *) false ;; esac
}

# real_file PATH: sets $real. Only a link costs a process, and not one that leads where a neighbour did, or from a
# library's short name to its full one.
real_file() {
    _from=$PWD real=
    case $1 in /*) ;; *) set -- "$PWD/$1" ;; esac
    cd -P "${1%/*}/" 2>/dev/null || return 1
    _folder=${PWD%/} real=${PWD%/}/${1##*/}
    cd "$_from" || cd /
    [ -L "$real" ] || return 0
    _rest=$_followed
    while [ -n "$_rest" ]; do
        _known=${_rest%%"$NL"*} _rest=${_rest#*"$NL"}
        if _leads_to_neighbour "$_known"; then real=$_known && return; fi
    done
    case ${1##*/} in lib*.so | lib*.so.*)
        for _known in "${real%.so*}".so.*.*; do
            if _leads_to_neighbour "$_known"; then real=$_known && return; fi
        done
        ;;
    esac
    real=$(readlink -f -- "$real") && know_real_file "$real"
}

# shellcheck disable=SC3013 # every sh has -ef
_leads_to_neighbour() { [ "$real" -ef "$1" ] && [ "${1%/*}" = "$_folder" ] && [ ! -L "$1" ]; }

# know_real_file PATH: tells real_file of a resolved path to which links may lead.
know_real_file() { _followed=$1$NL$_followed; }

# hidden PATH: true where a folder above it is closed to us, so that we cannot tell whether it exists.
hidden() {
    _above=$1
    while [ -n "$_above" ] && [ ! -e "$_above" ]; do
        case $_above in */*) _above=${_above%/*} ;; *) return 1 ;; esac
    done
    [ -d "$_above" ] && [ ! -x "$_above" ]
}

# trusted PATH [UID]: only root or that user can change the file and every folder above it.
# Sets $real to the resolved path. Run that one: a link can be changed after the check.
trusted() { real_file "$1" && [ -f "$real" ] && closed_to_others "$real" "${2:-$FC_UID}"; }

trusted_folder() { real_folder "$1" && closed_to_others "$real" "${2:-$FC_UID}"; }

closed_to_others() { all_closed_to_others "$2" "$1"; }

# all_closed_to_others UID PATH...: checks any number of resolved paths, and the folders above them, with one process.
all_closed_to_others() {
    _uid=$1
    shift
    for _above; do
        shift
        while [ -n "$_above" ]; do
            set -- "$@" "$_above"
            _above=${_above%/*}
        done
    done
    none_is_loose "$_uid" / "$@" -prune
}

# none_is_loose UID FIND_ARGUMENT...: only root and that user can change what find visits. Otherwise sets $loose.
# shellcheck disable=SC2034
none_is_loose() {
    _uid=$1
    shift
    loose=$1
    # In a user namespace, what is bound in from outside belongs to an id that nobody here has. Not even root can write it.
    set -- "$@" \( -type f -o -type d \) \( \( -perm -002 -o ! -user 0 ! -user "$_uid"
    [ -z "${FC_OVERFLOW_UID:-}" ] || set -- "$@" \( ! -user "$FC_OVERFLOW_UID" -o -exec test -w {} \; \)
    _found=$(find "$@" \) -print -o \
        -perm -020 -exec ls -ldnL {} + \)) || return 1
    [ -n "$_found" ] || return 0
    # conda's files, and all those made under umask 002, are writable by a group that holds only their owner.
    # An ACL that lets someone write shows as the group's permission too, and ls marks it with a plus.
    _found=$(printf '%s\n' "$_found" | awk '
        { gid = /^\// || $1 ~ /\+/ ? "none" : $4 }
        !seen[gid]++ { print gid, substr($0, index(" " $0, " /")) }')
    while [ -n "$_found" ]; do
        _line=${_found%%"$NL"*} _found=${_found#"$_line"} _found=${_found#"$NL"}
        _gid=${_line%% *} loose=${_line#* }
        [ "$_gid" != none ] && _group=$(getent group "$_gid") && _entry=$(getent passwd "${_group%%:*}") || return 1
        case $_group in *: | *":${_group%%:*}") ;; *) return 1 ;; esac
        case $_entry in *:*:0:"$_gid":* | *:*:"$_uid:$_gid":*) ;; *) return 1 ;; esac
    done
}

# owner_above PATH: sets $owner to the first user other than root who owns a folder above the path, or else
# to ourselves. Root must not write there: that user could swap a folder for a link.
# shellcheck disable=SC2034
owner_above() {
    owner=$FC_UID _above=${1%/*}
    [ "$FC_UID" = 0 ] || return 0
    while [ -n "$_above" ] && [ ! -d "$_above" ]; do _above=${_above%/*}; done
    real_folder "${_above:-/}"
    set --
    for _above in "$real" "$_above"; do
        while [ -n "$_above" ]; do
            set -- "$_above" "$@"
            _above=${_above%/*}
        done
    done
    owner=$(stat -c %u / "$@" | grep -v -m 1 -x 0) || owner=0
}

# account NAME_OR_UID: sets $user, $uid, $gid, $home and $shell.
# shellcheck disable=SC2034
account() {
    _entry=
    case $1 in 0 | root) IFS= read -r _entry 2>/dev/null </etc/passwd || _entry= ;; esac
    case $_entry in
    root:?:0:*) ;; # root comes first in that file, which spares a process
    *) _entry=$(exec getent passwd "$1" 2>/dev/null) || _entry=$(awk -F: -v who="$1" '$1 == who || $3 == who' /etc/passwd) ;;
    esac
    _entry=${_entry%%"$NL"*}
    # A container may run as a user that its image does not know.
    [ -n "$_entry" ] || { [ "$1" = "$FC_UID" ] && _entry=$1::$1:$(id -g)::${HOME:-/}:; } || return 1
    user=${_entry%%:*} _entry=${_entry#*:*:}
    uid=${_entry%%:*} _entry=${_entry#*:}
    gid=${_entry%%:*} _entry=${_entry#*:*:}
    home=${_entry%%:*} shell=${_entry#*:}
}

# Whether setpriv is util-linux's. busybox's cannot change the user.
has_setpriv() {
    [ -n "${_setpriv_help+known}" ] || _setpriv_help=$(exec setpriv --help 2>&1) || :
    case $_setpriv_help in *--init-groups*) ;; *) false ;; esac
}

# as_user ARGV...: runs as the last `account`.
as_user() {
    if [ "$uid" = "$FC_UID" ]; then
        "$@"
    elif has_setpriv; then
        setpriv --reuid "$uid" --regid "$gid" --init-groups -- env HOME="$home" USER="$user" LOGNAME="$user" "$@"
    else
        # shellcheck disable=SC2016
        su -s /bin/sh -c 'exec "$0" "$@"' -- "$user" "$@"
    fi
}

# Sets $manager to apt or dnf, or to nothing.
# shellcheck disable=SC2034
find_package_manager() {
    manager=
    if [ -s /var/lib/dpkg/status ]; then manager=apt; elif command -v rpm >/dev/null; then manager=dnf; fi
}

# within RUNNER SECONDS ARGV...: RUNNER, such as `exec` or `command`, starts ARGV, which is killed on time with its children.
within() {
    _runner=$1
    shift
    # shellcheck disable=SC2016,SC3013
    if [ /usr/bin/timeout -ef /bin/busybox ] || [ /bin/timeout -ef /bin/busybox ]; then
        # That timeout kills one process, and not its group.
        set -- sh -c 'exec 3<&0; setsid timeout -s KILL "$@" <&3 3<&- &
            trap : ALRM; wait $! 2>/dev/null; status=$?; [ $status -lt 128 ] || kill -KILL -$! 2>/dev/null; exit $status' sh "$@"
    elif command -v timeout >/dev/null; then
        set -- timeout -s KILL "$@"
    else
        shift
    fi
    "$_runner" "$@"
}

# as_account SECONDS ARGV...: as `as_user`, but away from any terminal, and killed on time.
as_account() { within as_user_alone "$@"; }

as_user_alone() {
    if command -v setsid >/dev/null; then set -- setsid "$@"; fi
    as_user "$@"
}

# allowed_variables SCOPE OWNER [written]: NAME=VALUE lines in, records out. Nothing else leaves the target.
# Quotes, blanks and a carriage return are part of a value, unless the lines are `written` as in a file.
# Where environment modules are loaded, it also says which of them set each variable.
allowed_variables() {
    FC_PREFIX="var$TAB$1$TAB$2$TAB" awk -v written="${3:-}" '
        function unquoted(value,    rest) {
            sub(/\r$/, "", value); sub(/^ +/, "", value); sub(/ +$/, "", value)
            if (value ~ /^\047.*\047$/) return substr(value, 2, length(value) - 2)
            if (value !~ /^".*"$/) return value
            rest = substr(value, 2, length(value) - 2)
            for (value = ""; match(rest, /\\["$`\\]/); rest = substr(rest, RSTART + 2))
                value = value substr(rest, 1, RSTART - 1) substr(rest, RSTART + 1, 1)
            return value rest
        }
        function read_module(file,    number, line, word) {
            if (file !~ /^\/[-A-Za-z0-9_.+@\/]+$/ || system("test -f " file)) return
            while ((getline line <file) > 0 && ++number < 2000) {
                if (line !~ /^[ \t]*(setenv|pushenv|(pre|ap)pend[-_]path)/) continue
                split(line, word, "[^A-Za-z_-]+"); name = word[1] == "" ? word[3] : word[2]
                if (index(" " ENVIRON["FC_VARIABLES"] " ", " " name " ") && (name != "PATH" || file line ~ /cuda|CUDA|nvhpc|gcc/))
                    print "module" substr(ENVIRON["FC_PREFIX"], 4) name "\t" file ":" number
            }
        }
        sub(/^_LMFILES_=/, "") { for (i = split($0, files, ":"); i; i--) read_module(files[i]); next }
        written && /\\\r?$/ && !/^[ \t]*[#;]/ { sub(/\\\r?$/, ""); begun = begun $0; next }
        { $0 = begun $0; begun = ""; sub(/^[ \t]*/, ""); gsub(/\t/, " "); at = index($0, "=") }
        at { name = substr($0, 1, at - 1); value = substr($0, at + 1); sub(/ +$/, "", name); if (written) value = unquoted(value) }
        at && name ~ /^[A-Za-z_]+$/ && index(" " ENVIRON["FC_PROXIES"] " ", " " name " ") {
            if (tolower(name) == "no_proxy") value = match(value, /127\.0\.0\.[01]|^[ "\047]*\*[ "\047]*$/) ? "127.0.0.1" : ""
            else value = match(value, /(https?|socks[45ah]*):\/\//) ? substr(value, RSTART, RLENGTH) : value ~ /[a-z0-9]/ ? "http://" : ""
            print ENVIRON["FC_PREFIX"] name "\t" value
        }
        at && name ~ /^[A-Za-z_]+$/ && index(" " ENVIRON["FC_VARIABLES"] " ", " " name " ") { print ENVIRON["FC_PREFIX"] name "\t" value }'
}

# signs_in_log PREFIX: reads a log. Prints records of the texts that rules know, the kinds of exception, and GPU words.
signs_in_log() {
    grep -aoE -e "$FC_SIGNS" -e '\<[A-Z][A-Za-z]{2,30}Error: ' -e 'CUDA|NCCL|NVIDIA|nvcc|libcu(da|blas|dnn)' |
        FC_PREFIX=$1$TAB awk '!seen[$0]++ && ++count <= 20 { gsub(/\t/, " "); print ENVIRON["FC_PREFIX"] $0 }'
}

# origins SCOPE OWNER FILE...: the lines that set an allowed variable, by number and never by content.
origins() {
    _prefix="origin$TAB$1$TAB$2$TAB"
    shift 2
    for _file; do
        shift
        case $_file in *"$TAB"* | *"$NL"*) continue ;; esac
        if [ -f "$_file" ] && [ -r "$_file" ]; then set -- "$@" "$_file"; fi
    done
    [ $# -gt 0 ] || return 0
    FC_PREFIX=$_prefix FC_HOME=${home:-} awk '
        function note(name, place) { print ENVIRON["FC_PREFIX"] name "\t" place }
        function look_at(line, place, by_way_of,    i) {
            if (line ~ /^[ \t]*#/) return
            if (line ~ /(^|[;&| \t])(module +(load|add|sw|restore)|ml +[A-Za-z])/) note("module", by_way_of ? by_way_of : place)
            if (line !~ /=|setenv|set -/ || line ~ /^[ \t]*export / && ENVIRON["FC_PREFIX"] ~ /^origin\tservice/) return
            for (i = 1; i <= count; i++) {
                if (!index(line, names[i]) || names[i] == "PATH" && tolower(line) !~ /cuda|nvidia/) continue
                if (line !~ "(^|[^A-Za-z_])" names[i] "=|(setenv|set -[a-zA-Z]+) +" names[i] " ") continue
                if (by_way_of) note(names[i], by_way_of)
                note(names[i], place)
            }
        }
        BEGIN { count = split(ENVIRON["FC_VARIABLES"] " " ENVIRON["FC_PROXIES"], names, " "); for (i = 1; i < ARGC; i++) listed[ARGV[i]] = 1 }
        { look_at($0, FILENAME ":" FNR, "") }
        # A file that is read from a home or a launcher counts too, behind the line that reads it.
        FILENAME !~ /^\/etc\// && !/^[ \t]*#/ && match($0, /(^|[;& \t])(source|\.) +[-"$~{}A-Za-z0-9_.\/]+/) {
            file = substr($0, RSTART, RLENGTH); sub(/.* /, "", file); gsub(/["{}]/, "", file)
            if (sub(/^(~|\$HOME)\//, "/", file)) file = ENVIRON["FC_HOME"] file
            if (file !~ /^\/[-A-Za-z0-9_.\/]+$/ || file in listed || file ~ /completion|aliases|bin\/activate$/ || system("test -f " file)) next
            for (number = 1; number < 2000 && (getline text <file) > 0; number++) look_at(text, file ":" number, FILENAME ":" FNR)
            close(file)
        }' "$@"
}

# read_variables SCOPE OWNER SECONDS COMMAND [NAME=VALUE...] SHELL ARG...: a shell of the last `account`.
# COMMAND, sent on standard input too, must end in `exec AWK "$FC_DUMP"`. Whatever else the shell
# prints is dropped, but for the fact that a module did not load. A daemon that it starts is not waited for.
# Sets $dumped to its NAME=VALUE lines.
read_variables() {
    _scope=$1 _owner=$2 _seconds=$3 _command=$4
    shift 4
    _dump='BEGIN { print ""; n = split("'"$FC_VARIABLES ${FC_PROXIES:-}"' _LMFILES_", v, " "); for (i = 1; i <= n; i++) if (v[i] in ENVIRON) { s = ENVIRON[v[i]]; gsub(/[\t\n]/, " ", s); print "fc-var " v[i] "=" s }; '
    # shellcheck disable=SC2016
    _dump=$_dump'while ((getline <"/proc/self/limits") > 0) if (/address space|data size|locked memory|open files|Max processes/) print "fc-var limit " $2 " " $(NF - 2); print "fc-var-end" }'
    # shellcheck disable=SC2016,SC3045 # going home can hang, and a line can be endless
    dumped=$(
        (
            {
                printf '\n\n\n\n\n\n\n\n%s\n' "$_command" |
                    as_account "$_seconds" sh -c 'cd "$0" || cd /; exec env -i "$@"' "$home" FC_DUMP="$_dump" \
                        HOME="$home" USER="$user" LOGNAME="$user" SHELL="$shell" TERM=dumb "$@"
                printf '\nfc-var-none\n'
            } 2>&1 &
        ) | {
            ulimit -S -v 65536
            exec sed -n -e '/^fc-var-end/{p;q;}' -e '/^fc-var-none/q' -e 's/^fc-var //p' \
                -e '/Lmod has detected the following error/b fails' -e '/Unable to locate a modulefile/b fails' \
                -e d -e ':fails' -e 's/.*/module-fails/p'
        }
    )
    case $dumped in *fc-var-end) ;; *) return 1 ;; esac
    case $NL$dumped in *"${NL}module-fails$NL"*) emit module-fails "$_scope" "$_owner" ;; esac
    printf '%s\n' "$dumped" | allowed_variables "$_scope" "$_owner"
    for _limit in address data locked open processes; do
        _value=${dumped#*"${NL}limit $_limit "}
        [ "$_value" = "$dumped" ] || emit limit "$_scope" "$_owner" "$_limit" "${_value%%"$NL"*}"
    done
}

# answer_of RUNNER ARGV...: sets $text to what a discovered program prints. RUNNER is `exec` or `with_errors`.
# An answer without end costs a subshell its life, and not the host its memory.
answer_of() {
    text=$(
        answer_in_subshell "$@"
        _status=$?
        printf %s "$text"
        exit "$_status"
    )
}

# The same, for a caller that is a subshell already and can be lost.
# shellcheck disable=SC3045
answer_in_subshell() {
    ulimit -S -v 65536
    text=$(ulimit -S -v "$FC_MEMORY"; "$@" 2>/dev/null)
}

with_errors() { exec "$@" 2>&1; }

# text_in FILE PATTERN: sets $text to the first match in a large program, whose strings lie near its end.
text_in() {
    text=$(tail -c 16000000 "$1" | grep -a -o -E -m 1 "$2") || text=$(grep -a -o -E -m 1 "$2" "$1")
    text=${text%%"$NL"*}
}

# read_release FILE: sets $text to the release string inside one of NVIDIA's programs. release_in prints it.
read_release() { text_in "$1" 'Cuda compilation tools, release [0-9][0-9., V]*'; }

release_in() { read_release "$1"; printf %s "$text"; }

# release_of PTXAS: sets $text to the same, but asked of the program where it may be run, which is quicker.
release_of() {
    if trusted "$1" && answer_of exec "$real" --version; then
        text="release${text#*release}" text=${text%%"$NL"*}
    else
        read_release "$1"
    fi
}

# Prints the id of each process that has one of the driver's devices open, in containers too.
# shellcheck disable=SC2012
gpu_holders() {
    ls -l /proc/[0-9]*/fd/ 2>/dev/null | awk '
        /^\/proc\// { pid = substr($0, 7) + 0 } / -> \/dev\/nvidia/ && !seen[pid]++ { print pid }'
}

# smi_is_stuck SECONDS: sets $waiting to an nvidia-smi of that age that is stuck in the driver. It cannot be killed, and
# each further one would stick too. One that merely watches the GPUs waits there as well, but wakes up.
smi_is_stuck() {
    waiting=$(grep -hs '(nvidia-smi) D ' /proc/[0-9]*/stat)
    [ -z "$waiting" ] || waiting=$(printf '%s\n' "$waiting" | awk -v patience="$1" '
        BEGIN { getline uptime <"/proc/uptime" }
        uptime - $22 / 100 >= patience { print $1; exit }')
    [ -n "$waiting" ] && _wakings=$(grep -s ctxt_switches "/proc/$waiting/status") && sleep 1 &&
        [ "$(grep -s ctxt_switches "/proc/$waiting/status")" = "$_wakings" ]
}

# ask_smi SECONDS NVIDIA_SMI QUERY: sets $answer, and $status, which is 137 for a hang. It may be past killing,
# so it holds no pipe but the one to a reader that gives up, on time or on a flood.
# shellcheck disable=SC2034
ask_smi() {
    case $3 in --query*) set -- "$@" --format=csv,noheader,nounits ;; esac
    answer=$( (
        { within command "$@"; echo "${NL}status $?"; } 2>&1 &
    ) | within exec "$1" dd bs=1024 count=1000 2>/dev/null)
    case $answer in *"${NL}status "*) status=${answer##*status } ;; *) status=137 ;; esac
    answer=${answer%"${NL}status "*}
}
