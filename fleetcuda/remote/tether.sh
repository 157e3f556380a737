# shellcheck shell=sh
# sshd signals nothing when a channel closes. Only a write finds that out, and it does so through sudo and pct too.

# fleetcuda_tether FUNCTION [SECONDS]: unless this shell exits first, calls FUNCTION once nobody listens or time is up.
fleetcuda_tether() {
    fleetcuda_watch "$@" &
    # shellcheck disable=SC2064
    trap "fleetcuda_release $!" EXIT
}

# A watcher that has ended may have left its id to a process that is not our child.
fleetcuda_release() {
    if read -r _own </proc/self/stat && read -r _its <"/proc/$1/stat"; then
        case ${_its##*) } in ?" ${_own%% *} "*) ;; *) return ;; esac
    fi
    kill -USR1 "$1"
} 2>/dev/null

fleetcuda_watch() {
    trap '' HUP PIPE TERM
    trap 'kill -KILL $!; exit' USR1
    # shellcheck disable=SC3013 # where a login has joined the streams, a beat would pass for output
    [ ! /dev/fd/1 -ef /dev/fd/2 ] || exec 2>/dev/null
    exec >/dev/null
    _beats=0
    while [ "$_beats" != "$2" ] && kill -0 $$; do
        sleep 1 2>/dev/null &
        wait $! || [ $? != 127 ] || exit
        printf '\0' >&2 || break
        _beats=$((_beats + 1))
    done
    trap '' USR1
    "$1" 2>/dev/null
}
