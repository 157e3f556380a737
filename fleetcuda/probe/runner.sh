# shellcheck shell=sh disable=SC2154 # the compiled script sets fc_marker, fc_helpers, fc_probe and fc_input
# Runs each probe under its own deadline. Its output is gathered by a shell that does nothing else and can always be
# killed, so a probe that hangs, or leaves a child behind, never holds the SSH session's pipes.
#
# A built-in probe is a subshell, which one watchdog ends if it is late. A user's probe gets a fresh shell in a process
# group of its own, under `timeout`, which costs several times as much.
#
# On the way to a probe, redirect only with `exec`. Otherwise the shell keeps a copy of the old descriptor, and every
# subshell inherits it.

eval "$fc_helpers"
export FC_SURVEY="$fc_marker-$$-"
# shellcheck disable=SC3045 # without it, only the deadline ends a flood
FC_MEMORY=$(ulimit -S -v 2>/dev/null) && export FC_MEMORY

# fc_watched FUNCTION: calls it with the watchdog listening on descriptor 7.
fc_watched() (
    exec 8>&1
    {
        exec 7>&1 >&8 8>&-
        if command -v fleetcuda_tether >/dev/null; then fleetcuda_tether fc_hurry; fi # a script run by hand has none
        exec 2>/dev/null
        fc_clock=
        if fc_can_watch; then
            fc_tick "$fc_pid" &
            fc_clock=$!
        fi
        "$1"
        [ -z "$fc_clock" ] || kill -USR1 "$fc_clock"
        echo end >&7
    } | fc_watchdog
)

# The watchdog finds processes in /proc, which must show ours. Not every subshell of ksh's is a process.
fc_can_watch() {
    [ -z "${KSH_VERSION:-}" ] && command -v sleep >/dev/null && [ -e "/proc/$$" ] && fc_identify self && kill -0 "$fc_pid"
}

# fc_identify PID: sets $fc_pid, $fc_identity, which no later process shares, and $fc_bytes, its address space.
# shellcheck disable=SC2086
fc_identify() {
    fc_pid=
    read -r fc_stat <"/proc/$1/stat" && set -- $fc_stat && fc_pid=$1 fc_identity=$1-${22} fc_bytes=${23}
}

# fc_tick PID: tells the watchdog of each second, for as long as that process lives. Then time is up for all probes.
fc_tick() {
    exec >&7 7>&-
    trap '' HUP TERM
    trap 'kill -KILL "$fc_sleep"; exit' USR1
    trap 'echo hurry' EXIT
    while kill -0 "$1"; do
        sleep 1 >/dev/null &
        fc_sleep=$!
        wait "$fc_sleep"
        echo tick || exit
    done
}

# Keeps a word IDENTITY:LAST_TICK:NAME for each probe that runs, and ends a late one within a second.
fc_watchdog() {
    exec >/dev/null 2>&1 8>&-
    trap '' HUP INT TERM
    trap 'kill -KILL $fc_family' EXIT # should it fail to fork, nothing stays stopped
    fc_ticks=0 fc_family='' fc_running='' fc_is_hurried=''
    while read -r fc_event fc_name fc_who fc_seconds; do
        case $fc_event in
        start) fc_running="$fc_running $fc_who:$((fc_ticks + fc_seconds)):$fc_name" ;;
        tick) fc_ticks=$((fc_ticks + 1)) ;;
        hurry) fc_is_hurried=yes ;;
        end) break ;;
        esac
        fc_rest=
        for fc_word in $fc_running; do
            fc_last=${fc_word#*:} fc_last=${fc_last%:*}
            if [ "$fc_event:$fc_name" = "finish:${fc_word##*:}" ]; then
                continue
            elif [ "$fc_ticks" -gt "$fc_last" ] || [ -n "$fc_is_hurried" ]; then
                fc_end_probe "${fc_word%%:*}" "${fc_word##*:}"
            else
                fc_rest="$fc_rest $fc_word"
            fi
        done
        fc_running=$fc_rest
    done
}

# fc_end_probe IDENTITY NAME: the search for orphans can block, so it is not waited for.
fc_end_probe() {
    if fc_identify "${1%-*}" && [ "$fc_identity" = "$1" ]; then fc_kill_family "$fc_pid"; fi
    fc_alarm "$FC_SURVEY$2/" &
}

# fc_kill_family PID: each generation is stopped before its children are listed, so that none gets away.
# shellcheck disable=SC2086
fc_kill_family() {
    while [ $# -gt 0 ]; do
        kill -STOP "$@"
        fc_family="$fc_family $*"
        fc_pids_of "$(IFS='|' && exec grep -lsE "^PPid:$TAB($*)\$" /proc/[0-9]*/status)"
        set -- $fc_pids
    done
    kill -KILL $fc_family
    fc_family=
}

# fc_alarm MARK: signals the programs whose FC_SURVEY starts with the mark, orphans included. False if there are none.
# To `timeout`, an alarm means that time is up. Whatever a user's rc files have started lacks the variable, and stays.
# shellcheck disable=SC2086
fc_alarm() {
    fc_pids_of "$(unset FC_SURVEY && within exec 5 grep -ls "FC_SURVEY=$1" /proc/[0-9]*/environ)"
    [ -n "$fc_pids" ] || return
    kill -ALRM $fc_pids || :
}

# fc_pids_of FILES: sets $fc_pids to the processes to which these files in /proc belong.
fc_pids_of() {
    fc_pids=
    for fc_file in $1; do fc_file=${fc_file%/*} fc_pids="$fc_pids ${fc_file##*/}"; done
}

fc_hurry() {
    echo hurry >&7
    for _ in 1 2 3 4 5; do
        fc_alarm "$FC_SURVEY" || break
        sleep 1
    done
}

# Runs $fc_probe. Its last words on standard error and its status follow its output.
# fc_capped is for users' probes, which may print anything and leave children. It costs processes that built-in ones are spared.
# No probe runs on the left of && or ||, where bash would ignore its `set -e`.
# shellcheck disable=SC2016
fc_gather='
fc_capped() {
    exec 4>&1
    fc_status=$({ {
        {
            (fc_probe=$1; set --; eval "$fc_probe") 2>&1 >&6 4>&- 5>&- 6>&-
            fc_status=$?
            printf "\n%s\n" "$fc_marker" >&6 && echo "$fc_status" >&5
        } | tail -c 400 >&2
    } 6>&1 | (ulimit -S -v 65536; exec sed -n -e "/^$fc_marker\$/q" -e p) | tr -d "\000" | head -c 4000001 >&4; } 5>&1)
    [ -n "$fc_status" ] || echo "$fc_marker flood"
    exit "${fc_status:-1}"
}
ulimit -S -v 65536 2>/dev/null
fc_output=$(
    exec 3>&1 2>/dev/null
    fc_said=$(ulimit -S -v "$FC_MEMORY"; exec 2>&1 >&3 3>&-; set --; eval "$fc_probe")
    fc_status=$?
    printf "\n%s ending\n" "$fc_marker"
    [ "$fc_status" = 0 ] || printf %s "$fc_said" | tail -c 400
    printf "\n%s" "$fc_status"
)
[ $? = 0 ] && [ ${#fc_output} -le 4000000 ] || fc_output="$fc_marker flood"
printf "%s\n" "$fc_output"'

# Whether more than four tasks for each core are waiting, now or over the last minute. A sound probe can then be late.
fc_is_busy() {
    set -- /sys/devices/system/cpu/cpu[0-9]*
    IFS=' ./' read -r fc_load _ _ _ _ _ fc_runnable _ </proc/loadavg &&
        [ $((fc_load > fc_runnable ? fc_load : fc_runnable)) -gt $((4 * $#)) ]
}

# fc_section NAME SECONDS RUNNER [SECONDS_IF_BUSY]: runs $fc_probe on $fc_input, prints the section, and keeps it in
# $fc_output.
fc_section() {
    if [ -n "${4:-}" ] && fc_is_busy; then set -- "$1" "$4" "$3"; fi
    if [ -z "$fc_input" ]; then
        fc_output=$(exec </dev/null && "$3" "$@")
    elif [ -n "${BASH_VERSION:-}${KSH_VERSION:-}${ZSH_VERSION:-}" ]; then
        # A here-document spares two processes, but these shells keep it on a disk that may be full.
        fc_output=$(printf '%s\n' "$fc_input" | "$3" "$@")
    else
        fc_output=$(
            exec <<END
$fc_input
END
            "$3" "$@"
        )
    fi
    [ $? != 139 ] || fc_output="$fc_marker flood" # how dash runs out of memory
    echo "finish $1" >&7
    fc_print "$1"
}

fc_in_fresh_shell() {
    export FC_SECONDS="$2"
    exec 2>&1 7>&-
    within exec "$2" sh -c "$fc_helpers${NL}fc_marker=\$1 fc_probe=\$2$fc_gather" sh "$fc_marker" "$fc_probe"
}

# A shell that has mapped a locale archive or a preloaded allocator may be too large for the gatherer's limit.
fc_in_subshell() {
    { [ -n "$fc_clock" ] && fc_identify self && [ "$fc_bytes" -lt 24000000 ]; } || fc_in_fresh_shell "$@"
    echo "start $1 $fc_identity $2" >&7
    export FC_SECONDS="$2" FC_SURVEY="$FC_SURVEY$1/"
    exec 2>&1 7>&-
    eval "$fc_gather"
}

# fc_skip NAME: as fc_section, for a probe that would have printed nothing.
fc_skip() {
    fc_output="$NL$fc_marker ending$NL${NL}0"
    fc_print "$1"
}

fc_print() { printf '%s begin %s\n%s\n%s done\n' "$fc_marker" "$1" "$fc_output" "$fc_marker"; }

fc_input_has() { case $NL$fc_input in *"$NL$1$TAB"*) ;; *) false ;; esac; }

# A machine with no sign of a GPU is asked for its containers only on request.
fc_may_have_guests() {
    for fc_runtime in $FC_RUNTIMES; do
        command -v "$fc_runtime" >/dev/null || [ -e "/snap/bin/$fc_runtime" ] || continue
        [ -e /dev/nvidiactl ] || [ -n "$FC_WANTS_GUESTS" ] || command -v nvidia-ctk >/dev/null
        return
    done
    return 1
}
