# shellcheck shell=sh disable=SC2154
# Writes files. `each_file FUNCTION` calls FUNCTION PATH MODE CONTENT; the mode `block` keeps a file's other lines.

wanted() {
    if [ "$2" = block ]; then
        as_user sed "/^# >>> fleetcuda $A_LABEL\$/,/^# <<< fleetcuda $A_LABEL\$/d" "$1" | awk 1
        printf '# >>> fleetcuda %s\n%s# <<< fleetcuda %s\n' "$A_LABEL" "$3" "$A_LABEL"
    else
        printf '%s' "$3"
    fi
}

inspect_file() {
    if [ -L "$1" ] || { [ -e "$1" ] && [ ! -f "$1" ]; }; then
        emit refuse "$1 is not a regular file"
    elif [ -e "$1" ] && [ "$(stat -c %h "$1")" != 1 ]; then
        emit refuse "$1 has other hard links, which no undo could restore"
    elif [ ! -e "$1" ]; then
        if [ "$2" = block ]; then emit refuse "$1 does not exist"; else emit before "no $1"; fi
    else
        sum=$(as_user cat "$1" | cksum) mode=$(stat -c %a "$1")
        emit before "$1: ${sum#* } bytes, mode $mode, checksum ${sum% *}"
        [ "$sum" = "$(wanted "$@" | cksum)" ] && case $2 in keep | block | "$mode") return ;; esac
    fi
    differs=yes
}

inspect() {
    if [ -d "${A_ON_PATH:-}" ] && ! { account "$A_RUNS_AS" && trusted_folder "$A_ON_PATH" "$uid"; }; then
        emit refuse "other users can change $A_ON_PATH, so it must not come first on the PATH of $A_RUNS_AS"
    fi
    become_owner
    each_file inspect_file
    [ -n "${differs:-}" ] || emit holds
}

list_file() { printf '%s\n' "$1" "$1.fleetcuda-new"; }
paths() { each_file list_file; }

write_one() {
    new=$1.fleetcuda-new
    as_user mkdir -p "${1%/*}/" && as_user rm -f "$new" || return
    # The mode is set before the content is there, which may be secret.
    if [ -e "$1" ]; then as_user cp -p "$1" "$new"; else as_user touch "$new"; fi || return
    case $2 in keep | block) final=$(stat -c %a "$new") ;; *) final=$2 ;; esac
    as_user chmod 600 "$new" && wanted "$@" | as_user tee "$new" >/dev/null &&
        as_user chmod "$final" "$new" && as_user mv -f "$new" "$1"
}
act() { each_file write_one; }

settle() { [ -z "${A_RELOAD:-}" ] || systemctl daemon-reload; }
