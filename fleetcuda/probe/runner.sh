# shellcheck shell=sh disable=SC2154 # fc_marker and fc_helpers are set by the compiled script
# Runs each probe under its own deadline. Its output is gathered by a shell that does nothing else and can always be
# killed, so a probe that hangs, or leaves a child behind, never holds the SSH session's pipes.

exec 2>/dev/null
# shellcheck disable=SC3045 # without it, only the deadline ends a flood
fc_memory=$(ulimit -S -v)

# Arguments: the marker, the probe and its memory limit. Its last words on standard error and its status follow its output.
# fc_capped is for users' probes, which may print anything. It costs processes that the built-in ones are spared.
# shellcheck disable=SC2016
fc_gather='
fc_capped() {
    exec 4>&1
    exit "$({ { { (fc_probe=$1; set --; eval "$fc_probe") 2>&1 >&6 4>&- 5>&- 6>&-; echo "$?" >&5; } |
        tail -c 400 >&2; } 6>&1 | head -c 4000001 >&4; } 5>&1)"
}
ulimit -S -v 65536 2>/dev/null
fc_output=$(
    exec 3>&1 2>/dev/null
    fc_said=$(ulimit -S -v "$3"; exec 2>&1 >&3 3>&-; fc_probe=$2; set --; eval "$fc_probe")
    fc_status=$?
    printf "\n%s ending\n" "$1"
    [ "$fc_status" = 0 ] || printf %s "$fc_said" | tail -c 400
    printf "\n%s" "$fc_status"
) && [ ${#fc_output} -le 4000000 ] || fc_output="$1 flood"
printf "%s\n" "$fc_output"'

# Replaces the shell that calls it, which saves a process.
if command -v timeout >/dev/null; then
    fc_within() { exec timeout -s KILL "$@"; }
else
    fc_within() { shift && exec "$@"; }
fi

fc_run() {
    export FC_SECONDS="$1"
    exec 2>&1
    fc_within "$1" sh -c "$fc_helpers$fc_gather" sh "$fc_marker" "$2" "$fc_memory"
}

# fc_section NAME SECONDS PROBE INPUT: prints the section, and keeps it in $fc_output.
fc_section() {
    if [ -n "$4" ]; then
        fc_output=$(printf '%s\n' "$4" | fc_run "$2" "$3")
    else
        fc_output=$(exec </dev/null && fc_run "$2" "$3")
    fi
    [ $? != 139 ] || fc_output="$fc_marker flood" # how dash runs out of memory
    printf '%s begin %s\n%s\n%s done\n' "$fc_marker" "$1" "$fc_output" "$fc_marker"
}
