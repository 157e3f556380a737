# shellcheck shell=sh
# tether.sh SECONDS ARGV...: runs ARGV, and ends it when time is up or nobody listens any more.
# It must lead a process group. sshd signals nothing when a channel closes: only a write finds that out,
# and a write does so through sudo and pct too.

beat() {
    sleep 1 >/dev/null 2>&1 &
    wait $! || exit
    # shellcheck disable=SC3013 # a login may have joined the two streams
    [ /dev/fd/1 -ef /dev/fd/2 ] || printf '\0' >&2
}

watch() {
    trap '' HUP PIPE TERM
    trap 'kill -KILL $!; exit' USR1
    left=$1
    while [ $((left -= 1)) -ge 0 ] && beat; do :; done
    exec >/dev/null 2>&1
    kill -TERM -$$
    sleep 5
    kill -KILL -$$
}

watch "$1" &
shift
(exec "$@" 2>&1)
status=$?
kill -USR1 $!
exit $status
