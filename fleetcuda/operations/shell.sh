# shellcheck shell=sh disable=SC2154
# Replaces itself with an interactive shell in one workload. "$@" holds NAME=VALUE for each of its variables.

PATH=$PATH:/usr/sbin:/sbin
me=$(id -un)
login_shell=$(getent passwd "${user:-$me}" 2>/dev/null | cut -d : -f 7)
: "${login_shell:=${SHELL:-/bin/sh}}"

# No rc file may run once the variables are set: it could change them.
if bash=$(command -v bash); then set -- env "$@" "$bash" --norc -i; else set -- env "$@" /bin/sh -i; fi

enter_login() {
    # pct gives no PAM session, and so no /etc/environment.
    if [ -n "$in_container" ] && command -v su >/dev/null; then exec su -l root; fi
    cd 2>/dev/null || :
    exec "$login_shell" -l
}

# A login would replace the variables of a container's image.
enter_guest() { exec "$@"; }

# The login comes first, for what it exports beside the variables that steer a build.
enter_python() {
    # shellcheck disable=SC2016
    case ${login_shell##*/} in
    bash | zsh | sh | dash | ash | ksh) set -- "$login_shell" -l -i -c 'exec "$@"' "$login_shell" "$@" ;;
    esac
    # shellcheck disable=SC2016
    set -- /bin/sh -c 'cd 2>/dev/null; exec "$@"' sh "$@"
    [ "$user" = "$me" ] || set -- runuser -u "$user" -- "$@"
    exec "$@"
}

enter_service() {
    if [ "$(id -u)" != 0 ]; then
        echo "Without root this shell is $me's, and has only the service's variables that steer a build." >&2
        shift
        exec env -i HOME="$HOME" USER="$me" TERM="$TERM" "$@"
    fi
    as_the_service '--pty --send-sighup' "$@"
}

"enter_$kind" "$@"
