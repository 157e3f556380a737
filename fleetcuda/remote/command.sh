# shellcheck shell=sh
# Arguments: SECONDS ARGV... Runs ARGV on a tether. This shell must lead a process group.

end_group() {
    kill -TERM -$$
    sleep 5
    kill -KILL -$$
}

fleetcuda_tether end_group "$1"
shift
(exec "$@" 2>&1)
