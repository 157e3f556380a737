# shellcheck shell=sh disable=SC2154,SC2016
# Runs the shell text $command as a service does, or in a fresh login. Whatever is printed before it starts is dropped.

PATH=$PATH:/usr/sbin:/sbin

refuse() { echo "$*" && exit 1; }

run_in_login() {
    entry=$(getent passwd "$user") || refuse "there is no user $user"
    entry=${entry#*:*:*:*:*:} home=${entry%%:*} shell=${entry#*:}
    case $shell in '' | */nologin | */false) shell=/bin/sh ;; esac
    # Every shell can say this. It goes to standard input too, since an rc file may start another shell.
    hand_over='exec /bin/sh -c '\''eval "$FC_COMMAND"'\'
    case $shell in
    *csh) start='printf "\n\n\n\nunset savehist; %s\n" "$1" | SHELL=$0 "$0" -l' ;;
    *) start='printf "\n\n\n\n%s\n" "$1" | SHELL=$0 "$0" -l -i -c "$1"' ;;
    esac
    set -- /bin/sh -c "cd 2>/dev/null; $start" "$shell" "$hand_over"
    if [ "$(id -u)" = 0 ] && su=$(command -v su); then
        # su gives it PAM's variables and limits. With this option it stays in our session, and ends with us.
        set -- "$su" -s /bin/sh --session-command 'exec "$0" "$@"' -- "$user" "$@"
    elif [ "$user" != "$(id -un)" ]; then
        refuse "only root can run a command as $user: add --sudo"
    fi
    exec env -i HOME="$home" USER="$user" LOGNAME="$user" TERM=dumb FC_COMMAND="unset FC_COMMAND; $command" \
        PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$@"
}

# A login would replace the variables of a container's image.
run_in_guest() { eval "$command"; }

run_in_service() {
    [ "$(id -u)" = 0 ] || refuse "only root can run a command as a service does: add --sudo"
    # The description keeps the command out of the journal.
    (as_the_service "--pipe --unit fleetcuda-exec-$$ --description fleetcuda" /bin/sh -c "$command") &
    # The unit is outside our session, so it must be stopped when we are.
    trap : TERM PIPE
    wait $! 2>/dev/null
    status=$?
    systemctl stop "fleetcuda-exec-$$" >/dev/null 2>&1
    return "$status"
}

"run_in_$kind"
