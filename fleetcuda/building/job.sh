# shellcheck shell=sh disable=SC2154,SC2034
# A build on a target. It runs apart from the connection, and whoever asks for the same $A_KEY joins it.
#
# Its folder in the journal's place holds the lock that it has while it runs, its log, its exit status, and the name of
# the folder in which its user works.

JOB=$FC_STATE/builds/$A_KEY

is_running() { [ -e "$JOB/lock" ] && ! flock -n "$JOB/lock" true; }

become_builder() {
    account "$A_USER" || { emit refuse "there is no user $A_USER"; return 1; }
    [ "$FC_UID" = 0 ] || [ "$FC_UID" = "$uid" ] || { emit refuse "only root can build as $A_USER: add --sudo"; return 1; }
    work=$(cat "$JOB/work" 2>/dev/null)
    return 0
}

# Prints `joinable` for a build that is running, or has left a wheel that nobody has fetched.
look() { if is_running || [ "$(cat "$JOB/status" 2>/dev/null)" = 0 ]; then emit joinable; fi; }

remove() {
    case $work in */fleetcuda-build.*) as_user rm -rf "$work" ;; esac
    rm -f "$JOB/work" "$JOB/log" "$JOB/status"
}

# Prints the configuration files of pip and uv, and the folders that they name as indexes.
local_indexes() {
    set -- /etc/pip.conf /etc/xdg/pip/pip.conf "$home/.config/pip/pip.conf" "$home/.pip/pip.conf" "$A_PREFIX/pip.conf" \
        /etc/uv/uv.toml "$home/.config/uv/uv.toml"
    existing "$@"
    as_user grep -hsE '^([[:space:]]|find.links|url|(extra.)?index.url)' "$@" | grep -oE "([ \"'=]|file://)/[^ \"',]+" | sed -E 's#^(file://|.)##'
}

# Reads the source on standard input, if there is an archive.
start() {
    become_builder || return 0
    (umask 077 && mkdir -p "$JOB") && exec 9>>"$JOB/lock" || return
    flock -n 9 && [ "$(cat "$JOB/status" 2>/dev/null)" != 0 ] || return 0
    if ! trusted_tree "$uid" "$A_TRUSTED$NL$(with_python python_paths; local_indexes)"; then
        emit refuse "others can change $loose, so a wheel from there is not to be trusted"
        return 0
    fi
    remove
    work=$(as_user mktemp -d /var/tmp/fleetcuda-build.XXXXXX) && printf '%s\n' "$work" >"$JOB/work" || return
    if [ -n "$A_BYTES" ]; then
        as_user tee "$work/archive" >/dev/null && [ "$(wc -c <"$work/archive")" = "$A_BYTES" ] || { echo "the source did not arrive whole" && return 1; }
    fi
    PIP='' UV=''
    [ -d "$SITE/pip" ] || uv_find || :
    [ -n "$UV" ] || pip_find || { emit refuse "$A_PREFIX has no pip, and there is neither uv nor a pip wheel to borrow"; return 0; }
    trusted_path "$work"
    set -- env -i PATH="$path" HOME="$home" TMPDIR="$work" FC_PIP="$PIP" FC_UV="$UV"
    [ "$uid" = "$FC_UID" ] || set -- setpriv --reuid "$uid" --regid "$gid" --init-groups -- "$@"
    cd "$work" && umask 022 || return
    # The lock stays with this one shell, so that no daemon of the build, such as sccache, holds it for ever.
    # shellcheck disable=SC2016
    with_variables setsid sh -c 'nice "$@" 9>&-; echo $? >"$0/status"' "$JOB" "$@" </dev/null >"$JOB/log" 2>&1 &
}

# Waits a few seconds for its end, and says how far it is.
watch() {
    become_builder || return 0
    if ! flock -w 3 "$JOB/lock" true; then
        emit running "$(tail -c 200000 "$JOB/log" | grep -aoE '^ *\[( *[0-9]+%|[0-9]+/[0-9]+)\]|^fleetcuda: .*' | tail -n 1)"
    elif [ "$(cat "$JOB/status" 2>/dev/null)" = 0 ]; then
        set -- "$work"/wheel/*.whl
        sum=$(as_user sha256sum "$1") && emit built "${1##*/}" "$(stat -c %s "$1")" "${sum%% *}"
    fi
}

send_wheel() { become_builder && as_user cat "$work"/wheel/*.whl; }
send_log() {
    tail -c 4000000 "$JOB/log" 2>/dev/null
    [ -e "$JOB/status" ] || echo "error: the build was killed, or its host restarted, or another controller has fetched its wheel"
}
forget() { become_builder && ! is_running && remove && rm -f "$JOB/lock" && rmdir "$JOB"; }
