# shellcheck shell=sh disable=SC2154
# Restarts a service and waits until it is healthy.

act() {
    systemctl reset-failed "$A_SERVICE" 2>/dev/null
    systemctl restart "$A_SERVICE" || return
    # Without a way to ask, all that can be seen is that it does not die at once.
    [ -n "$A_HEALTH$A_HOST" ] || sleep 3
    await_health
}
