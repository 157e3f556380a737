# shellcheck shell=sh
# Arguments: SECONDS ARGV... Runs ARGV on a tether. This shell must lead a process group.

end_group() {
    kill -TERM -$$
    sleep 5
    kill -KILL -$$
}

command -v -- "$2" >/dev/null || [ -e "$2" ] || { printf '%s: command not found\n' "$2" && exit 127; }
fleetcuda_tether end_group "$1"
shift
(exec "$@" 2>&1)
