# shellcheck shell=sh disable=SC2154
# What each examined user gets after logging in, interactive rc files included.

awk=$(command -v awk)

# What every login has before its shell starts: from pam_env, or from a Docker image.
inherited=$(
    {
        [ ! -e /.dockerenv ] || tr '\0' '\n' </proc/1/environ
        exec sed -E -e 's/^ *export +//' -e '/^[A-Za-z_]+[[:space:]].*[$@][{]/d' \
            -e 's/^([A-Za-z_]+)[[:space:]].*(DEFAULT|OVERRIDE)=("[^"]*"|[^[:space:]]+).*/\1=\3/' \
            /etc/security/pam_env.conf /etc/environment
    } 2>/dev/null | allowed_variables - -
)

examine() {
    set -- PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
    IFS=$NL
    set -f
    for record in $inherited; do
        record=${record#var"$TAB-$TAB-$TAB"}
        set -- "$@" "${record%%"$TAB"*}=${record#*"$TAB"}"
    done
    set +f
    unset IFS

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

    set -- /etc/security/pam_env.conf /etc/environment
    case ${shell##*/} in
    *csh) set -- "$@" /etc/csh.cshrc /etc/csh.login /etc/profile.d/*.csh "$home/.cshrc" "$home/.tcshrc" "$home/.login" ;;
    fish) set -- "$@" /etc/fish/conf.d/*.fish /etc/fish/config.fish "$home/.config/fish/config.fish" ;;
    zsh) set -- "$@" /etc/zsh/zshenv "$home/.zshenv" /etc/zsh/zprofile /etc/profile.d/*.sh "$home/.zprofile" /etc/zsh/zshrc "$home/.zshrc" ;;
    *) set -- "$@" /etc/profile /etc/bash.bashrc /etc/bashrc /etc/profile.d/*.sh "$home/.profile" "$home/.bash_profile" "$home/.bashrc" ;;
    esac
    origins login "$user" "$@"
    emit login "$user" "$home" "$shell"
}

[ "$FC_UID" = 0 ] || SUDO_USER=
printf '%s\n' "${SUDO_USER:-}" "$FC_UID" "${FC_USERS:-}" | {
    while read -r name; do
        [ -n "$name" ] || continue
        if ! account "$name"; then
            emit note "there is no user $name"
        elif ! first_time "$user"; then
            continue
        elif [ "$uid" != "$FC_UID" ] && [ "$FC_UID" != 0 ]; then
            emit gap "the login of $user can only be examined as root: set sudo = true"
        else
            case ${shell:=/bin/sh} in */nologin | */false) emit note "$user cannot log in" && continue ;; esac
            # Side by side, so that slow logins do not add up. This record keeps their order.
            emit examined "$user" "$home"
            printf '%s\n' "$(examine)" &
        fi
    done
    wait
}
