# shellcheck shell=sh
# Arguments: SECONDS ARGV... Runs ARGV on a tether. This shell must lead a session.

# A command such as `timeout` makes a group of its own, but stays in the session.
signal_all() {
    for folder in /proc/[0-9]*; do
        read -r status <"$folder/stat" || continue
        status=${status##*) } status=${status#* * }
        group=${status%% *} session=${status#* }
        if [ "${session%% *}" = $$ ] && [ "$group" != $$ ]; then kill "-$1" "${folder##*/}"; fi
    done
    kill "-$1" -$$
}

end_all() {
    signal_all TERM
    sleep 5
    signal_all KILL
}

command -v -- "$2" >/dev/null || [ -e "$2" ] || { printf '%s: command not found\n' "$2" && exit 127; }
case $2 in */*) [ -f "$2" ] && [ -x "$2" ] || { printf '%s: not executable\n' "$2" && exit 126; } ;; esac
fleetcuda_tether end_all "$1"
shift
(exec "$@" 2>&1)
