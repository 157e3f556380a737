# shellcheck shell=sh disable=SC2154
# What each examined user gets after logging in, interactive rc files included, and from a plain SSH command.
# It runs twice: for the users that are asked for, and then for those that the search for environments has found,
# if there are any.

found=
while IFS=$TAB read -r kind name _; do
    case $kind in
    examined) first_time "$name" ;;
    owner) found=$found$name$NL ;;
    esac
done

if runs_one_program; then
    [ -n "$found" ] || describe_main_process
    exit 0
fi

awk=$(command -v awk)

# What every login has before its shell starts: from pam_env, or from a Docker image. pam_env ends a line at any #,
# and drops only a quote that opens a value or ends the line. Blanks and a carriage return stay.
inherited=$(
    exec 2>/dev/null
    [ ! -e /.dockerenv ] || tr '\0' '\n' </proc/1/environ
    exec sed -E -e 's/#.*//' -e 's/^ *export +//' -e '/^[A-Za-z_]+[[:space:]].*[$@][{]/d' \
        -e 's/^([A-Za-z_]+)[[:space:]].*(DEFAULT|OVERRIDE)=("[^"]*"|[^[:space:]]+).*/\1=\3/' \
        -e "/^[^=]*=[\"']/{s/=./=/; s/[\"']\$//;}" /etc/security/pam_env.conf /etc/environment
)
[ -z "$inherited" ] || inherited=$(printf '%s\n' "$inherited" | allowed_variables - -)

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

    # An rc file may exec another shell, which reads its commands from standard input. Without a terminal that one skips
    # its own rc file, so it is first asked to start itself again with -i.
    dump="exec $awk \"\$FC_DUMP\""
    again="/bin/sh -c 'exec \"\$(readlink /proc/\$PPID/exe)\" -i -c \"\$0\"' '$dump' </dev/null"
    case ${shell##*/} in
    *csh) command="unset savehist; $dump" && read_login "$@" "$shell" -l ;;
    fish) command=$dump && read_login "$@" "$shell" -l -i -c "$command" ;;
    *) command="unset HISTFILE; $again$NL$dump" && read_login "$@" "$shell" -l -i -c "unset HISTFILE; $dump" ;;
    esac || {
        emit "$if_unseen" "the login shell of $user hung or ended before it showed its variables"
        return
    }
    # A login may undo, or never read, what a plain command gets. So a line in a file counts as much as a value.
    lines=$(describe_origins)
    [ -z "$lines" ] || printf '%s\n' "$lines"
    case $dumped$lines in *CUDA_HOME* | *CUDA_PATH* | *CUDACXX* | *LD_LIBRARY_PATH*) examine_plain_command "$@" ;; esac
    [ ! -f "$home/.tcshrc" ] || emit tcshrc "$user"
    emit login "$user" "$home" "$shell"
}

describe_origins() {
    set -- /etc/security/pam_env.conf /etc/environment
    case ${shell##*/} in
    *csh) set -- "$@" /etc/csh.cshrc /etc/csh.login /etc/profile.d/*.csh "$home/.cshrc" "$home/.tcshrc" "$home/.login" ;;
    fish) set -- "$@" /etc/fish/conf.d/*.fish /etc/fish/config.fish "$home"/.config/fish/conf.d/*.fish "$home/.config/fish/config.fish" ;;
    zsh) set -- "$@" /etc/zsh/zshenv "$home/.zshenv" /etc/zsh/zprofile /etc/profile.d/*.sh "$home/.zprofile" /etc/zsh/zshrc "$home/.zshrc" "$home/.zlogin" ;;
    *) set -- "$@" /etc/profile /etc/bash.bashrc /etc/bashrc /etc/profile.d/*.sh "$home/.profile" "$home/.bash_profile" "$home/.bashrc" "$home/.bash_aliases" ;;
    esac
    origins login "$user" "$@"
}

read_login() { read_variables login "$user" $(((FC_SECONDS + 1) / 2)) "$command" "$@"; }

# As sshd runs `ssh host command`. bash then reads .bashrc, and no profile.
examine_plain_command() {
    [ -x /usr/sbin/sshd ] && [ ! -e /.dockerenv ] || return 0
    read_variables ssh "$user" $(((FC_SECONDS + 3) / 4)) '' "$@" SSH_CLIENT='::1 1 22' "$shell" -c "$dump" || return 0
    case ${shell##*/} in
    *csh) set -- /etc/csh.cshrc "$home/.cshrc" "$home/.tcshrc" ;;
    fish) set -- /etc/fish/conf.d/*.fish /etc/fish/config.fish "$home"/.config/fish/conf.d/*.fish "$home/.config/fish/config.fish" ;;
    zsh) set -- /etc/zsh/zshenv "$home/.zshenv" ;;
    *) set -- /etc/bash.bashrc "$home/.bashrc" ;;
    esac
    origins ssh "$user" /etc/security/pam_env.conf /etc/environment "$@"
    guard=$(grep -s -n -m 1 -E "$INTERACTIVE_GUARD" "$home/.bashrc")
    emit ssh "$user" "${guard%%:*}"
}

# consider IF_UNSEEN NAME: the first is what it is if that login cannot be seen: a gap, or only a note.
consider() {
    if_unseen=$1
    { account "$2" && first_time "$user"; } || return 0
    case ${shell:=/bin/sh} in */nologin | */false)
        [ "$if_unseen" = note ] || emit note "$user cannot log in"
        return
        ;;
    esac
    if [ "$uid" != "$FC_UID" ] && [ "$FC_UID" != 0 ]; then
        emit "$if_unseen" "the login of $user can only be examined as root: set sudo = true"
    elif [ "$uid" != "$FC_UID" ] && ! has_setpriv && ! command -v su >/dev/null; then
        emit "$if_unseen" "the login of $user cannot be examined: there is neither su nor util-linux's setpriv"
    elif [ $((count += 1)) -gt 200 ]; then
        emit "$if_unseen" "the login of $user was not examined: a survey starts at most 200"
    else
        # Side by side, so that slow logins do not add up. This record keeps their order.
        emit examined "$user" "$home"
        [ -z "$found" ] || emit discovered "$user"
        printf '%s\n' "$(examine)" &
    fi
}

consider_named() { [ "$1" = all ] || consider gap "$1"; }
consider_found() { consider note "$1"; }

count=0
if [ -n "$found" ]; then
    each_record consider_found "$found"
else
    [ "$FC_UID" = 0 ] || SUDO_USER=
    each_record consider_named "${SUDO_USER:-}$NL$FC_UID$NL${FC_USERS:-}"
    case $NL${FC_USERS:-}$NL in *"${NL}all$NL"*)
        each_record consider_found "$(getent passwd | awk -F : '$3 >= 1000 && $3 != 65534 && $7 !~ /(nologin|false)$/ { print $1 }')"
        ;;
    esac
fi
wait
