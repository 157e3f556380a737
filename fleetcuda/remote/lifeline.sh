# shellcheck shell=sh
# Runs fleetcuda_main in a container. An engine goes on taking the output of a command whose client has gone, and closes
# only its input. So the output passes through relays that end then, and the command finds out as it would over SSH.

fleetcuda_relay() {
    exec 4<&0
    cat <&4 3<&- 4<&- &
    _copier=$!
    exec 4<&- </dev/null
    { read -r _ <&3; kill "$_copier"; } >/dev/null 2>&1 &
    wait "$_copier" 2>/dev/null
    kill $! 2>/dev/null
}

{
    { (exec 2>&1 >&5 3<&- 5>&- </dev/null && fleetcuda_main) | (exec >&2 5>&- && fleetcuda_relay); } 5>&1 | fleetcuda_relay
    exit
} 3<&0
