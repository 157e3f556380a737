# shellcheck shell=sh disable=SC2154
# systemd services that are named, made by an administrator or a user, failed, running Python or holding a GPU. Their
# command lines, environments and journals hold tokens, so only program paths, allowed variables and the known signs of
# faults leave the target.

if [ ! -d /run/systemd/system ]; then
    [ -z "${FC_SERVICES:-}" ] || emit note "systemd is not running, so no service was examined"
    exit 0
fi

# Units such as sshd and cron hold other people's processes, which are no part of them.
SESSION_HOSTS='^(ssh|cron|anacron|atd|slurm|pbs|condor|.*getty)'
holders=$(awk -F '\t' -v hosts="$SESSION_HOSTS" '$1 == "process" && $5 != "" && $5 !~ hosts { print $5 }')$NL

# UNIT PID for each Python process. A node also sees its containers' processes, in other cgroups.
# shellcheck disable=SC2012
pythons=$(ls -l /proc/[0-9]*/exe 2>/dev/null | awk -v hosts="$SESSION_HOSTS" '
    /-> .*\/python[0-9.]*( \(deleted\))?$/ && match($0, /\/proc\/[0-9]+\//) {
        folder = substr($0, RSTART, RLENGTH)
        while ((getline line <(folder "cgroup")) > 0)
            if (line ~ /^[^:]*:[^:]*:\/system\.slice\// && match(line, /[^\/]+\.service/))
                unit = substr(line, RSTART, RLENGTH)
        close(folder "cgroup")
        if (unit != "" && unit !~ hosts) print unit, substr(folder, 7) + 0
        unit = ""
    }' | sort -k 2n)

IFS=$NL
PROPERTIES=Id,Names,LoadState,ActiveState,SubState,Result,ExecMainStatus,NRestarts,ActiveEnterTimestamp,UnitFileState
PROPERTIES=$PROPERTIES,Type,TriggeredBy,User,MainPID,ExecStart,Environment,EnvironmentFiles,UnsetEnvironment,FragmentPath
PROPERTIES=$PROPERTIES,DropInPaths,LimitASSoft,LimitMEMLOCKSoft,PrivateDevices,SupplementaryGroups,Group,WorkingDirectory
PROPERTIES=$PROPERTIES,LimitNPROCSoft,LimitDATASoft,LimitNOFILESoft,TasksMax,DevicePolicy,DeviceAllow,ProtectHome,ReadWritePaths,BindPaths

# units_in FOLDER...: sets $units to the services that have a file or a drop-in there.
units_in() {
    units=
    set +f
    for place; do shift && set -- "$@" "$place"/*.service "$place"/*.service.d; done
    for file; do
        [ -f "$file" ] || [ -d "$file" ] || continue
        unit=${file##*/} unit=${unit%.d}
        case $unit in *@.service) unit="${unit%.service}*.service" ;; esac
        units=$units$unit$NL
    done
    set -f
}

describe_process() {
    # The main process, unless that only launched the Python or another program.
    case $NL$pythons$NL in
    *"$NL$unit $main_pid$NL"*) pid=$main_pid ;;
    *"$NL$unit "*) pid=$NL$pythons && pid=${pid#*"$NL$unit "} && pid=${pid%%"$NL"*} ;;
    *) pid=$main_pid && follow_shells ;;
    esac
    [ "$pid" != 0 ] && [ -r "/proc/$pid/environ" ] || return 0
    tr '\n\0' ' \n' <"/proc/$pid/environ" | allowed_variables process "$unit"
    tr '\n\0' '  ' <"/proc/$pid/cmdline" | describe_server
    # shellcheck disable=SC3013 # every sh has -ef
    [ "/proc/$pid/ns/mnt" -ef /proc/self/ns/mnt ] || describe_own_mounts
    program=$(tr '\0' '\n' <"/proc/$pid/cmdline" | sed -n -E '1{/^([^ ]*\/)?python[0-9.]*$/p;}')
    if [ -n "$program" ]; then
        emit runs "$unit" process "$program"
    elif [ -n "$is_launcher" ]; then
        emit runs "$unit" binary "$(readlink "/proc/$pid/exe")"
    fi
}

# Settings such as ProtectSystem, ReadOnlyPaths and NoExecPaths give a service mounts of its own.
describe_own_mounts() {
    FC_PREFIX="own-mount$TAB$unit$TAB" awk '$2 !~ /^\/(proc|sys|dev|run|snap|var\/lib\/(docker|kubelet))\// && NR < 500 {
        gsub(/\\040/, " ", $2); print ENVIRON["FC_PREFIX"] $2 "\t" ($4 ~ /^ro/ ? "ro" : $4 ~ /noexec/ ? "noexec" : "rw") }' "/proc/$pid/mounts"
}

follow_shells() {
    while [ -n "$is_launcher" ] && read -r name <"/proc/$pid/comm"; do
        case $name in *sh | "${program##*/}") ;; *) return ;; esac
        IFS=' ' read -r child _ <"/proc/$pid/task/$pid/children"
        [ -n "$child" ] || return
        pid=$child
    done 2>/dev/null
}

# Reads command lines. Only the kind of server, and the host and port on which it listens, leave the target.
describe_server() {
    FC_UNIT=$unit awk '
        function option(name, form) { return match(text, "--" name "[ =]+" form) ? substr(text, RSTART + length(name) + 3, RLENGTH - length(name) - 3) : "" }
        !/^[ \t]*#/ { text = text " " $0 " " }
        END {
            kind = text ~ /[ \/=]vllm +serve |vllm\.entrypoints/ ? "vllm" : text ~ /sglang\.launch_server|[ \/=]sglang +serve / ? "sglang" : text ~ /[ \/=]llama-server / ? "llama.cpp" : ""
            port = text ~ /--(ssl|uds|config)/ ? "unknown" : text !~ /--port/ ? "default" : option("port", "[0-9]+ ") + 0
            if (kind) print "server\t" ENVIRON["FC_UNIT"] "\t" kind "\t" option("host", "[0-9.]+ ") "\t" port
        }'
}

# A launcher's own text, and its arguments, say which environment it starts even when no process is left to ask.
describe_launcher() {
    set --
    for word in "$program" $(printf '%s\n' "$arguments" | tr ' ' '\n' | grep -x '/.*\.sh'); do
        if [ -f "$word" ] && [ "$(head -c 2 "$word")" = '#!' ] || [ "${word%.sh}" != "$word" ]; then set -- "$@" "$word"; fi
    done
    account "${runs_as:-root}"
    origins process "$unit" "$@"
    text=$(printf '%s\n' "$arguments" && for word; do [ ! -f "$word" ] || head -c 20000 "$word"; done)
    server=$(printf '%s\n' "$text" | describe_server)
    [ -z "$server" ] || printf '%s\n' "$server"
    printf '%s\n' "$text" | FC_FOLDER=$working_folder FC_HOME=$home FC_SCRIPT=${1:-} awk '
        function expanded(path,    name) {
            sub(/^~\//, "$HOME/", path)
            name = match(path, /^\$[A-Za-z_0-9]+/) ? substr(path, 2, RLENGTH - 1) : ""
            return name in value ? value[name] substr(path, RLENGTH + 1) : path
        }
        function whole(path) { path = expanded(path); return path ~ /^\// ? path : folder "/" path }
        BEGIN {
            folder = ENVIRON["FC_FOLDER"]; value["HOME"] = ENVIRON["FC_HOME"]
            value["FC_HERE"] = ENVIRON["FC_SCRIPT"]; sub(/\/[^\/]*$/, "", value["FC_HERE"])
        }
        {
            gsub(/["\047{}]/, ""); sub(/\$\((cd [-$( ]*)?dirname [^)]*\)([^)]*pwd[^)]*\)|\))?/, "$FC_HERE")
            if (match($0, /[A-Za-z_][A-Za-z_0-9]*=[^ \t;]+/) && split(substr($0, RSTART, RLENGTH), word, "=")) value[word[1]] = expanded(word[2])
            words = split($0, word, /[ \t;&=:]+/)
            for (i = 1; i <= words; i++)
                if (word[i] == "cd") folder = whole(word[i + 1])
                else if (word[i] ~ /^[-~$A-Za-z0-9_.\/]+\/bin\/[a-z]+[0-9.]*$/) print whole(word[i])
        }' | while read -r path; do
        if [ -d "${path%/*/*}/lib" ] && first_time "$unit $path"; then emit runs "$unit" script "$path"; fi
    done
    for word; do describe_script "$word"; done
    for file in $environment_files; do
        case $file in */zz-fleetcuda-*) ! is_newer_than_process "$file" || allowed_variables pending "$unit" written <"$file" ;; esac
    done
}

is_newer_than_process() { [ -f "$1" ] && [ "$(stat -c %Y "$1")" -gt "$(date -d "$since" +%s || echo 9999999999)" ]; }

# A script that a fix could edit: the line at which it would, and what a fix has set there since it last ran.
describe_script() {
    [ -f "$1" ] && IFS= read -r first_line <"$1" || return 0
    case $first_line in '#!'*csh* | '#!'*fish* | '#!'*python*) return ;; esac
    emit launcher "$unit" "$1" "$(place_for_block <"$1")"
    if grep -q '^# >>> fleetcuda' "$1" && is_newer_than_process "$1"; then
        sed -n '/^# >>> fleetcuda/,/^# <<< fleetcuda/s/^export //p' "$1" | allowed_variables pending "$unit" written
    fi
}

# Prints the journal of the last run that has ended. A user's manager does not log an end that it takes for a success.
last_run() {
    if [ -n "$owner" ]; then set -- "_SYSTEMD_USER_UNIT=${unit#*/}" "_UID=$uid" + "USER_UNIT=${unit#*/}" "_UID=$uid"; else set -- -u "$unit"; fi
    within command 3 journalctl -q -o cat -n 1000 "$@" | awk -v state="$state" '
        /^Start(ed|ing) / { if (ended || was_up) { last = run; run = "" }; ended = 0; was_up = /^Started/ }
        /: (Main process exited|Failed with result|Deactivated successfully)|^Stopped / { ended = 1 }
        { run = run substr($0, 1, 2000) "\n" }
        END { printf "%s", ended || state == "inactive" ? run : last }'
}

# Only the texts that the log rules know leave the target, with the kinds of exception and any word about a GPU.
describe_failure() {
    emit failure "$unit" "$1" "$result" "$status" "${restarts:-0}"
    last_run | signs_in_log "said$TAB${unit%%"$TAB"*}"
}

# A launcher can hide a crash from systemd, as a pipe into tee does. A known server that has ended unasked is down,
# whatever it said. Any other program may have done its work, so its last words decide.
crashed_unnoticed() {
    log=$(last_run)
    case $NL$log in *"${NL}Stopping "* | *"${NL}Stopped "*) return 1 ;; esac
    if [ -z "$is_job" ]; then
        case $server:$NL$log in ?*:*"${NL}Started "*) return 0 ;; esac
        printf '%s\n' "$log" | tail -n 10 | grep -aqE -e "$FC_SIGNS" -e '(Error|Exception): |Segmentation fault|core dumped'
    else
        case $text in *'| tee '* | *'|tee '* | *'|& tee '*) ;; *) return 1 ;; esac
        case $log in *'(most recent call last)'*) ;; *) return 1 ;; esac
        printf '%s\n' "$log" | grep -avF -e .service | tail -n 1 | grep -aqE '(Error|Exception): '
    fi
}

describe() {
    emit service "$unit" "$names" "$state" "$wanted" "${runs_as:-root}" "$fragment" "$unset"
    emit runs "$unit" start "$program"
    for limit in $limits; do emit limit service "$unit" "${limit%%=*}" "${limit#*=}"; done
    for trait in $traits; do emit trait "$unit" "$trait"; done
    # Any list of devices shuts out the others. The driver's two kinds may be in it by name, pattern or number.
    case $devices in
    '' | *'*'* | *char-[0-9]*) ;;
    *) case $devices:$devices in *uvm*nvidiactl* | *uvm*nvidia-frontend* | *uvm*'char-nvidia '*) ;; *) emit trait "$unit" DeviceAllow ;; esac ;;
    esac
    interpreter=
    if [ -f "$program" ]; then
        interpreter=$(head -c 256 "$program" | sed -n '1s/^#! *\([^ ]*\).*/\1/p')
        [ -z "$interpreter" ] || emit runs "$unit" interpreter "$interpreter"
    fi
    is_launcher=
    case $arguments in *vllm* | *sglang* | *llama-server*) printf '%s\n' "$arguments" | describe_server ;; esac
    case ${interpreter:-$program} in
    */python*) ;;
    */*sh | */env | */uv | */*conda | */*mamba | */poetry | */pixi | */taskset | */numactl | */nice | */ionice | */chrt | \
        */stdbuf | */nohup | */timeout | */flock | */prlimit | */setpriv) is_launcher=yes && describe_launcher ;;
    *) case $fragment:$NL$holders$failed${FC_SERVICES:-} in /etc/* | */.config/* | */ollama.service:* | *"$NL${unit%.service}"*) emit runs "$unit" binary "$program" ;; esac ;;
    esac
    printf '%s\n' "$assignments" | allowed_variables service "$unit"
    for file in $environment_files; do
        if [ -f "$file" ] && [ -r "$file" ]; then
            allowed_variables service "$unit" written <"$file"
        elif [ -e "$file" ] || hidden "$file"; then
            emit unreadable "$unit" "$file"
        fi
    done
    # shellcheck disable=SC2086
    origins service "$unit" "$fragment" $drop_ins $environment_files
    describe_process
    case $state:$substate in
    failed:*) describe_failure failed ;;
    inactive:*) if [ -n "$is_launcher" ] && [ -n "$wanted" ] && crashed_unnoticed; then describe_failure failed; fi ;;
    *:auto-restart*) describe_failure restarting ;;
    # A server may load for minutes before each crash.
    activating:*) [ "${restarts:-0}" -lt 3 ] || describe_failure restarting ;;
    active:*) if [ "${restarts:-0}" -ge 3 ] && [ $(($(date +%s) - $(date -d "$since" +%s || echo 0))) -lt 300 ]; then describe_failure restarting; fi ;;
    esac
}

# Reads what `systemctl show` prints. The units of a user's own manager are named OWNER/UNIT.
describe_units() {
    while IFS= read -r line; do
        value=${line#*=}
        case $line in
        Id=*) unit=${owner:+$owner/}$value ;;
        Names=*) [ -n "$owner" ] || names=$value ;;
        LoadState=*) load=$value ;;
        ActiveState=*) state=$value ;;
        SubState=*) substate=$value ;;
        Result=*) result=$value ;;
        ExecMainStatus=*) status=$value ;;
        NRestarts=*) case $value in *[!0-9]*) ;; *) restarts=$value ;; esac ;;
        ActiveEnterTimestamp=*) since=$value ;;
        UnitFileState=enabled*) wanted=yes ;;
        TriggeredBy=?*) wanted=yes is_job=yes ;;
        Type=oneshot) is_job=yes ;;
        User=*) runs_as=$value ;;
        WorkingDirectory=*) working_folder=${value#[-!]} ;;
        MainPID=*) main_pid=$value ;;
        FragmentPath=*) fragment=$value ;;
        LimitASSoft=*) limits=${limits}address=$value$NL ;;
        LimitDATASoft=*) limits=${limits}data=$value$NL ;;
        LimitMEMLOCKSoft=*) limits=${limits}locked=$value$NL ;;
        LimitNOFILESoft=*) limits=${limits}open=$value$NL ;;
        LimitNPROCSoft=*) limits=${limits}processes=$value$NL ;;
        TasksMax=*) limits=${limits}tasks=$value$NL ;;
        DevicePolicy=closed | DevicePolicy=strict | DeviceAllow=?*) devices="$devices $value" ;;
        PrivateDevices=yes | ProtectHome=[!n]* | ReadWritePaths=?* | BindPaths=?* | SupplementaryGroups=?* | Group=?*) traits=$traits${line%%=*}$NL ;;
        DropInPaths=?*) drop_ins=$(printf '%s' "$value" | tr ' ' '\n') ;;
        UnsetEnvironment=?*) unset=$(printf '%s' "$value" | tr ' ' '\n' | grep -x '[A-Za-z_]*' | tr '\n' ' ') ;;
        ExecStart=*) value=${value#*path=} && program=${program:-${value%% ; *}} arguments="$arguments ${value#*argv??=}" ;;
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
            /run/*/transient/*) load=transient ;;
            esac
            runs_as=${owner:-$runs_as}
            case $runs_as in '' | *[!0-9]*) ;; *) runs_as=$(account "$runs_as" && echo "$user" || echo "$runs_as") ;; esac
            if [ "$load" = loaded ] && first_time "described $unit"; then describe; fi
            load='' names='' wanted='' runs_as='' program='' arguments='' assignments='' environment_files='' drop_ins=''
            unset='' is_job='' working_folder='' traits='' limits='' restarts='' devices='' main_pid=0
            ;;
        esac
    done
}

# NVIDIA's own daemons have rules of their own.
failed=$(systemctl list-units --plain --no-legend --type=service --state=failed,auto-restart | awk '$1 !~ /^nvidia-/ { print $1 }')$NL
units_in /etc/systemd/system
set --
[ ! -f /usr/lib/systemd/system/ollama.service ] || set -- ollama.service
for unit in $units ${FC_SERVICES:-} $pythons $holders $failed; do
    first_time "${unit%% *}" && set -- "$@" "${unit%% *}"
done
if [ $# -gt 0 ]; then
    shown=$(systemctl show -p "$PROPERTIES" -- "$@") || exit
    systemctl show-environment | allowed_variables manager - written
    printf '%s\n\n' "$shown" | { owner='' is_job='' && describe_units; }
fi

set +f
for folder in /run/user/*; do
    { [ -S "$folder/systemd/private" ] && account "${folder##*/}"; } || continue
    units_in "$home/.config/systemd/user" "$home/.local/share/systemd/user" /etc/systemd/user
    [ -n "$units" ] || continue
    # shellcheck disable=SC2016,SC2086
    if shown=$(as_account 2 env XDG_RUNTIME_DIR="$folder" sh -c 'systemctl --user show-environment && echo && exec systemctl --user show -p "$0" -- "$@"' "$PROPERTIES" $units); then
        printf '%s\n' "${shown%%"$NL$NL"*}" | allowed_variables manager "$user" written
        printf '%s\n\n' "${shown#*"$NL$NL"}" | { owner=$user is_job='' && describe_units; }
    else
        emit unseen "the systemd services of $user could not be listed"
    fi
done
exit 0
