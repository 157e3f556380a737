# shellcheck shell=sh disable=SC2154
# Waits until a service is healthy. A service that has started has proven nothing.

# http_status METHOD PATH [JSON]: prints the status of the answer. A host may have neither curl nor wget, but has bash.
http_status() {
    # shellcheck disable=SC2016
    timeout 300 bash -c 'exec 3<>"/dev/tcp/$0/$1" &&
        printf "%s %s HTTP/1.1\r\nHost: $0:$1\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: ${#4}\r\n\r\n%s" "$2" "$3" "$4" >&3 &&
        read -r _ status _ <&3 && echo "$status"' "$A_HOST" "$A_PORT" "$@" 2>/dev/null | tr -cd 0-9
}

# A server may want a key, or make only embeddings, so only its own failure counts against the request for a token.
serves() {
    status=$(http_status GET "$A_ASK")
    [ "$status" = 200 ] || { echo "$A_ASK on port $A_PORT answers ${status:-nothing}" && return 1; }
    [ -n "$A_COMPLETE" ] || return 0
    status=$(http_status POST "$A_COMPLETE" '{"prompt": "a", "max_tokens": 1}')
    case $status in 2?? | 4?? | 501) ;; *) echo "$A_COMPLETE on port $A_PORT answers ${status:-nothing}" && return 1 ;; esac
}

healthy() {
    systemctl is-active --quiet "$A_SERVICE" || { echo "$A_SERVICE is not active" && return 1; }
    if [ -n "$A_HEALTH" ]; then user_script "$A_HEALTH"; elif [ -n "$A_HOST" ]; then serves; fi
}

await_health() {
    deadline=$(($(date +%s) + FC_TIMEOUT))
    until said=$(healthy 2>&1); do
        if [ "$(date +%s)" -ge "$deadline" ] || systemctl is-failed --quiet "$A_SERVICE"; then
            echo "$A_SERVICE did not become healthy: $said" && return 1
        fi
        sleep 1
    done
}
