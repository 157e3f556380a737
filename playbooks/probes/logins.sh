# shellcheck shell=sh disable=SC2154
# What each examined user gets after logging in, interactive rc files included.

awk=$(command -v awk)

examine() {
    # pam_env gives these to every login, before the shell starts.
    set -- PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
    if [ -r /etc/environment ]; then
        IFS=$NL
        set -f
        for assignment in $(allowed_variables - - </etc/environment | awk -F '\t' '{ print $4 "=" $5 }'); do
            set -- "$@" "$assignment"
        done
        set +f
        unset IFS
    fi

    # The command goes both to -c and to standard input: an rc file may exec another shell.
    dump="exec $awk \"\$FC_DUMP\""
    case ${shell##*/} in
    *csh) command="unset savehist; $dump" && set -- "$@" "$shell" -l ;;
    fish) command=$dump && set -- "$@" "$shell" -l -i -c "$command" ;;
    *) command="unset HISTFILE; $dump" && set -- "$@" "$shell" -l -i -c "$command" ;;
    esac
    if ! read_variables login "$user" $(((FC_SECONDS + 1) / 2)) "$command" "$@"; then
        emit gap "the login shell of $user hung or ended before it showed its variables"
        return
    fi

    set -- /etc/environment
    case ${shell##*/} in
    *csh) set -- "$@" /etc/csh.cshrc /etc/csh.login /etc/profile.d/*.csh "$home/.cshrc" "$home/.tcshrc" "$home/.login" ;;
    fish) set -- "$@" /etc/fish/conf.d/*.fish /etc/fish/config.fish "$home/.config/fish/config.fish" ;;
    zsh) set -- "$@" /etc/zsh/zshenv "$home/.zshenv" /etc/zsh/zprofile /etc/profile.d/*.sh "$home/.zprofile" /etc/zsh/zshrc "$home/.zshrc" ;;
    *) set -- "$@" /etc/profile /etc/bash.bashrc /etc/bashrc /etc/profile.d/*.sh "$home/.profile" "$home/.bash_profile" "$home/.bashrc" ;;
    esac
    origins login "$user" "$@"
    emit login "$user" "$home" "$shell"
}

printf '%s\n' "${SUDO_USER:-}" "$FC_UID" "${FC_USERS:-}" | while read -r name; do
    [ -n "$name" ] || continue
    if ! account "$name"; then
        emit note "there is no user $name"
    elif ! first_time "$user"; then
        continue
    elif [ "$uid" != "$FC_UID" ] && [ "$FC_UID" != 0 ]; then
        emit gap "the login of $user can only be examined as root: set sudo = true"
    else
        case ${shell:=/bin/sh} in
        */nologin | */false) emit note "$user cannot log in" ;;
        *) examine ;;
        esac
    fi
done
