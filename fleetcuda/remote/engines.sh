# shellcheck shell=sh disable=SC2154
# Finds the engines of Docker and Podman on this machine, and runs their commands.
#
# An engine is a $runtime with an $engine_user, who is empty for the system's own. Only those that are in use are asked,
# since Podman would set up its storage, and systemd would start a Docker that is off.

# engine ARGUMENT...: within $engine_seconds, if that is set. A context or a variable never leads it to another machine.
engine() {
    set -- "$runtime" "$@"
    [ -z "${engine_seconds:-}" ] || set -- timeout -s KILL "$engine_seconds" "$@"
    set -- PATH="$PATH:/usr/sbin:/sbin:/snap/bin" TERM="${TERM:-dumb}" "$@"
    if [ -z "$engine_user" ]; then
        env -i HOME="$HOME" DOCKER_HOST=unix:///var/run/docker.sock "$@"
        return
    fi
    _account=$(getent passwd "$engine_user") || return
    _uid=${_account#*:*:} _gid=${_uid#*:} _uid=${_uid%%:*} _home=${_gid#*:*:}
    [ ! -d "/run/user/$_uid" ] || set -- XDG_RUNTIME_DIR="/run/user/$_uid" "$@"
    set -- env -i HOME="${_home%%:*}" USER="$engine_user" DOCKER_HOST="unix:///run/user/$_uid/docker.sock" "$@"
    [ "$_uid" = "$(id -u)" ] || set -- setpriv --reuid "$_uid" --regid "${_gid%%:*}" --init-groups -- "$@"
    "$@"
}

# each_engine RUNTIME FUNCTION: calls the function for each engine that we may ask, until it succeeds.
each_engine() {
    runtime=$1 _function=$2 engine_user='' _asked=' '
    PATH=$PATH:/snap/bin command -v "$runtime" >/dev/null || return 1
    if "system_${runtime}_is_up" && "$_function"; then return; fi
    case $runtime in
    docker) set -- /run/user/*/docker.sock ;;
    podman) set -- /run/user/*/libpod /tmp/podman-run-*/libpod /tmp/storage-run-*/libpod ;;
    esac
    for _place; do
        [ -e "$_place" ] || continue
        _place=${_place%/*}
        engine_user=$(id -un "${_place##*[/-]}" 2>/dev/null) || continue
        case "$_asked root " in *" $engine_user "*) continue ;; esac
        _asked="$_asked$engine_user "
        if [ "$(id -u)" = 0 ] || [ "$(id -un)" = "$engine_user" ]; then "$_function" && return; fi
    done
    return 1
}

# shellcheck disable=SC3013 # every sh has -ef
system_docker_is_up() {
    [ -S /var/run/docker.sock ] && [ ! /var/run/docker.sock -ef /run/podman/podman.sock ] || return 1
    [ -e /var/run/docker.pid ] || ! systemctl is-active -q docker.socket 2>/dev/null || systemctl is-active -q docker.service
}

system_podman_is_up() { [ -d /run/libpod ] && [ "$(id -u)" = 0 ]; }

holds_guest() { engine container inspect "$guest" >/dev/null 2>&1; }

# find_guest RUNTIME NAME: sets $runtime and $engine_user for a guest whose engine is not known yet.
find_guest() {
    guest=$2
    each_engine "$1" holds_guest || engine_user=
}
