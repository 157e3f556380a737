# shellcheck shell=sh disable=SC2154 # fc_marker and fc_helpers are set by the compiled script
# Runs each probe under its own deadline. Its output is gathered by a shell that does nothing else and can always be
# killed, so a probe that hangs, or leaves a child behind, never holds the SSH session's pipes.

eval "$fc_helpers"

# To `timeout`, an alarm means that time is up. Whatever a user's rc files have started lacks the variable, and stays.
fc_hurry() {
    fc_mark=FC_SURVEY=$FC_SURVEY
    unset FC_SURVEY
    for _ in 1 2 3 4 5; do
        fc_files=$(within exec 5 grep -ls "$fc_mark" /proc/[0-9]*/environ)
        [ -n "$fc_files" ] || break
        for fc_file in $fc_files; do fc_file=${fc_file%/*} && kill -ALRM "${fc_file##*/}"; done
        sleep 1
    done
}
export FC_SURVEY="$fc_marker-$$-"
if command -v fleetcuda_tether >/dev/null; then fleetcuda_tether fc_hurry; fi # a script run by hand has none

exec 2>/dev/null
# shellcheck disable=SC3045 # without it, only the deadline ends a flood
FC_MEMORY=$(ulimit -S -v) && export FC_MEMORY

# Arguments: the marker and the probe. Its last words on standard error and its status follow its output.
# fc_capped is for users' probes, which may print anything and leave children. It costs processes that built-in ones are spared.
# No probe runs on the left of && or ||, where bash would ignore its `set -e`.
# shellcheck disable=SC2016
fc_gather='
fc_marker=$1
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
    fc_said=$(ulimit -S -v "$FC_MEMORY"; exec 2>&1 >&3 3>&-; fc_probe=$2; set --; eval "$fc_probe")
    fc_status=$?
    printf "\n%s ending\n" "$1"
    [ "$fc_status" = 0 ] || printf %s "$fc_said" | tail -c 400
    printf "\n%s" "$fc_status"
)
[ $? = 0 ] && [ ${#fc_output} -le 4000000 ] || fc_output="$1 flood"
printf "%s\n" "$fc_output"'

fc_run() {
    export FC_SECONDS="$1"
    exec 2>&1
    within exec "$1" sh -c "$fc_helpers$fc_gather" sh "$fc_marker" "$2"
}

# fc_section NAME SECONDS PROBE: runs the probe on $fc_input, prints the section, and keeps it in $fc_output.
fc_section() {
    if [ -z "$fc_input" ]; then
        fc_output=$(exec </dev/null && fc_run "$2" "$3")
    elif [ -n "${BASH_VERSION:-}${KSH_VERSION:-}${ZSH_VERSION:-}" ]; then
        # These shells keep a here-document in a file, and the disk may be full.
        fc_output=$(printf '%s\n' "$fc_input" | fc_run "$2" "$3")
    else
        fc_output=$(
            fc_run "$2" "$3" <<END
$fc_input
END
        )
    fi
    [ $? != 139 ] || fc_output="$fc_marker flood" # how dash runs out of memory
    fc_print "$1"
}

# fc_skip NAME: as fc_section, for a probe that would have printed nothing.
fc_skip() {
    fc_output="$NL$fc_marker ending$NL${NL}0"
    fc_print "$1"
}

fc_print() { printf '%s begin %s\n%s\n%s done\n' "$fc_marker" "$1" "$fc_output" "$fc_marker"; }

fc_input_has() { case $NL$fc_input in *"$NL$1$TAB"*) ;; *) false ;; esac; }
