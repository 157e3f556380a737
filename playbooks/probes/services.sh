# shellcheck shell=sh
# systemd services that are named, made by an administrator, or running Python. Their command lines
# and environments hold tokens, so only program paths and allowed variables leave the target.

if [ ! -d /run/systemd/system ]; then
    [ -z "${FC_SERVICES:-}" ] || emit note "systemd is not running, so no service was examined"
    exit 0
fi

# UNIT PID for each Python process. A node also sees its containers' processes, in other cgroups.
# shellcheck disable=SC2012
pythons=$(ls -l /proc/[0-9]*/exe 2>/dev/null | awk '
    /-> .*\/python[0-9.]*( \(deleted\))?$/ && match($0, /\/proc\/[0-9]+\//) {
        folder = substr($0, RSTART, RLENGTH)
        while ((getline line <(folder "cgroup")) > 0)
            if (line ~ /^[^:]*:[^:]*:\/system\.slice\// && match(line, /[^\/]+\.service/))
                unit = substr(line, RSTART, RLENGTH)
        close(folder "cgroup")
        if (unit != "") print unit, substr(folder, 7) + 0
        unit = ""
    }' | sort -k 2n)

IFS=$NL
set --
for file in /etc/systemd/system/*.service /etc/systemd/system/*.service.d; do
    [ -f "$file" ] || [ -d "$file" ] || continue
    unit=${file##*/} unit=${unit%.d}
    case $unit in *@.service) unit="${unit%.service}*.service" ;; esac
    set -- "$@" "$unit"
done
set -f
for unit in ${FC_SERVICES:-} $pythons; do
    first_time "${unit%% *}" && set -- "$@" "${unit%% *}"
done
[ $# -gt 0 ] || exit 0

shown=$(systemctl show -p Id,Names,LoadState,ActiveState,UnitFileState,TriggeredBy,User,MainPID \
    -p ExecStart,Environment,EnvironmentFiles,UnsetEnvironment,FragmentPath,DropInPaths -- "$@") || exit
systemctl show-environment | allowed_variables manager -

describe_process() {
    # The main process, unless that only launched the Python.
    case $NL$pythons$NL in
    *"$NL$unit $main_pid$NL"*) pid=$main_pid ;;
    *"$NL$unit "*) pid=$NL$pythons && pid=${pid#*"$NL$unit "} && pid=${pid%%"$NL"*} ;;
    *) pid=$main_pid ;;
    esac
    [ "$pid" != 0 ] && [ -r "/proc/$pid/environ" ] || return 0
    tr '\n\0' ' \n' <"/proc/$pid/environ" | allowed_variables process "$unit"
    program=$(tr '\0' '\n' <"/proc/$pid/cmdline" | sed -n -E '1{/^([^ ]*\/)?python[0-9.]*$/p;}')
    [ -z "$program" ] || emit runs "$unit" process "$program"
}

describe() {
    emit service "$unit" "$names" "$state" "$wanted" "${user:-root}" "$fragment" "$unset"
    emit runs "$unit" start "$program"
    if [ -f "$program" ]; then
        interpreter=$(head -c 256 "$program" | sed -n '1s/^#! *\([^ ]*\).*/\1/p')
        [ -z "$interpreter" ] || emit runs "$unit" interpreter "$interpreter"
    fi
    printf '%s\n' "$assignments" | allowed_variables service "$unit"
    for file in $environment_files; do
        if [ -f "$file" ] && [ -r "$file" ]; then
            allowed_variables service "$unit" <"$file"
        elif [ -e "$file" ] || hidden "$file"; then
            emit unreadable "$unit" "$file"
        fi
    done
    # shellcheck disable=SC2086
    origins service "$unit" "$fragment" $drop_ins $environment_files
    describe_process
}

printf '%s\n\n' "$shown" | while IFS= read -r line; do
    value=${line#*=}
    case $line in
    Id=*) unit=$value ;;
    Names=*) names=$value ;;
    LoadState=*) load=$value ;;
    ActiveState=*) state=$value ;;
    UnitFileState=enabled* | TriggeredBy=?*) wanted=yes ;;
    User=*) user=$value ;;
    MainPID=*) main_pid=$value ;;
    FragmentPath=*) fragment=$value ;;
    DropInPaths=?*) drop_ins=$(printf '%s' "$value" | tr ' ' '\n') ;;
    UnsetEnvironment=?*) unset=$(printf '%s' "$value" | tr ' ' '\n' | grep -x '[A-Za-z_]*' | tr '\n' ' ') ;;
    ExecStart=*) value=${value#*path=} && program=${program:-${value%% ; *}} ;;
    EnvironmentFiles=?*) environment_files=$environment_files${value% (*}$NL ;;
    Environment=?*)
        # One assignment a line. systemd puts those with special characters in double quotes.
        assignments=$(printf '%s\n' "$value" | awk '{
            for (i = 1; i <= length($0); i++) {
                c = substr($0, i, 1)
                if (c == "\\") printf "%s", substr($0, ++i, 1)
                else if (c == "\"") quoted = !quoted
                else printf "%s", (c == " " && !quoted ? "\n" : c)
            }
        }')
        ;;
    '')
        # A job from systemd-run is gone by tomorrow, and is no part of the toolchain unless it is named.
        case $fragment:$NL${FC_SERVICES:-}$NL in
        *"$NL${unit%.service}$NL"* | *"$NL$unit$NL"*) ;;
        /run/systemd/transient/*) load=transient ;;
        esac
        if [ "$load" = loaded ] && first_time "described $unit"; then describe; fi
        load='' wanted='' user='' program='' assignments='' environment_files='' drop_ins='' unset='' main_pid=0
        ;;
    esac
done
