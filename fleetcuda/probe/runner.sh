# shellcheck shell=sh disable=SC2154 # fc_marker and fc_helpers are set by the compiled script
# Runs each probe under its own deadline. A probe never holds the SSH session's pipes, so one that
# hangs, or leaves a child behind, costs only its own section.

exec 2>/dev/null

# After the probe's output come its last words on standard error, and its exit status.
# shellcheck disable=SC2016
fc_report='
exec 3>&1
fc_ending=$({ (fc_probe=$2; set --; eval "$fc_probe"); printf "\n%s" "$?" >&2; } 2>&1 >&3 3>&- | tail -c 400)
printf "\n%s ending\n%s\n" "$1" "$fc_ending"'

# Replaces the shell that calls it, which saves a process.
if command -v timeout >/dev/null; then
    fc_within() { exec timeout -s KILL "$@"; }
else
    fc_within() { shift && exec "$@"; }
fi

# fc_section NAME SECONDS PROBE INPUT
fc_section() {
    printf '%s begin %s\n' "$fc_marker" "$1"
    export FC_SECONDS="$2"
    (
        {
            printf '%s\n' "$4" | fc_within "$2" sh -c "$fc_helpers$fc_report" sh "$fc_marker" "$3"
            printf '\n%s done\n' "$fc_marker"
        } &
    ) | (
        # shellcheck disable=SC3045 # where the shell has it, it bounds an endless line
        ulimit -v 524288
        fc_within "$(($2 + 2))" sed -e "/^$fc_marker done\$/q" -e "20000{s/.*/$fc_marker flood/;q;}"
    )
}
