# shellcheck shell=sh disable=SC2154
# Writes files. `each_file FUNCTION` calls FUNCTION PATH MODE CONTENT. A mode that ends in `block` keeps a file's other lines.

# An awk function. Two texts have the same outline if they differ only in the values that they assign.
OUTLINE='function outline(text) {
    gsub(/=([-A-Za-z0-9_@%+=:,.\/]|\047[^\047\n]*\047|"[^"\n]*")*/, "=", text); gsub(/ \047[^\047\n]*\047/, "", text); return text
}'

# Prints a sed script that deletes our earlier block. A block counts as ours only if it has both of its markers and
# the outline of the new content. Of any other, only the markers go, because someone's own lines may be in it.
old_block() {
    as_user cat "$1" | FC_LABEL=$label FC_CONTENT=$2 awk "$OUTLINE"'
        { sub(/\r$/, "") }
        $0 == "# >>> fleetcuda " ENVIRON["FC_LABEL"] { print NR "d"; start = NR; body = ""; next }
        $0 == "# <<< fleetcuda " ENVIRON["FC_LABEL"] {
            is_ours = start && outline(body) == outline(ENVIRON["FC_CONTENT"])
            for (line = is_ours ? start + 1 : NR; line <= NR; line++) print line "d"
            start = 0
        }
        start { body = body $0 "\n" }'
}

# An rc file may hand over to another shell, on a terminal only. Prints where that starts, if it follows the settings.
before_another_shell() {
    awk '
        /^# >>> fleetcuda/, /^# <<< fleetcuda/ { next }
        /^[^ \t#]/ { top = NR }
        /^[^#]*CUDA/ { line = "" }
        !line && /^[^#]*exec +([^ ]*\/)?((ba|z|tc|fi)sh|tmux|screen|"?[$])/ { line = top }
        END { print line }'
}

# line_after_block PATH MODE: prints the number of the line that the block goes before, or nothing for the file's end.
line_after_block() {
    case $2 in
    block) as_user cat "$1" | before_another_shell ;;
    early-block) as_user grep -n -m 1 -E "$INTERACTIVE_GUARD" "$1" | cut -d : -f 1 ;;
    launch-block) as_user cat "$1" | place_for_block ;;
    deactivate-block) as_user cat "$1" | awk '/^deactivate *\(\) *\{/ { print NR + 1; exit }' ;;
    esac
}

wanted() {
    case $2 in *block) ;; *) printf '%s' "$3" && return ;; esac
    [ -e "$1" ] || set -- /dev/null "$2" "$3"
    label=$A_LABEL next=$(line_after_block "$1" "$2")
    if [ "$2" = deactivate-block ]; then
        [ -n "$next" ] || { as_user cat "$1"; return; }
        label=$label-undo
    fi
    # The last command gives the last line its line break, if it has none.
    # shellcheck disable=SC1003,SC2016
    set -- "$1" "$2" "$3" -e "$(old_block "$1" "$3")" -e '$a\'
    as_user sed -e "${next:+$next,\$d}" "$4" "$5" "$6" "$7" "$1" &&
        printf '# >>> fleetcuda %s\n%s# <<< fleetcuda %s\n' "$label" "$3" "$label" &&
        { [ -z "$next" ] || as_user sed -e "$next,\$!d" "$4" "$5" "$6" "$7" "$1"; }
}

inspect_file() {
    if [ -L "$1" ] || { [ -e "$1" ] && [ ! -f "$1" ]; }; then
        emit refuse "$1 is not a regular file"
    elif [ -e "$1" ] && [ "$(stat -c %h "$1")" != 1 ]; then
        emit refuse "$1 has other hard links, which no undo could restore"
    elif [ "$2" = launch-block ] && [ -e "$1" ] && [ "$(line_after_block "$@")" = 0 ]; then
        emit refuse "$1 has no place at which a block is sure to have the last word"
    elif [ ! -e "$1" ]; then
        # These shells read their file if it is there. Any other must be, or nothing would read the block.
        case $2:$1 in
        block:*/.zshrc | block:*/.zshenv | block:*/.cshrc | block:*/config.fish) emit before "no $1" ;;
        *block:*) emit refuse "$1 does not exist" ;;
        *) emit before "no $1" ;;
        esac
    else
        sum=$(as_user cat "$1" | cksum) mode=$(stat -c %a "$1")
        emit before "$1: ${sum#* } bytes, mode $mode, checksum ${sum% *}"
        [ "$sum" = "$(wanted "$@" | cksum)" ] && case $2 in keep | *block | "$mode") return ;; esac
    fi
    differs=yes
}

inspect() {
    if [ -d "${A_ON_PATH:-}" ] && ! { account "$A_RUNS_AS" && trusted_tree "$uid" "$A_ON_PATH"; }; then
        emit refuse "other users can change $loose, so $A_ON_PATH must not come first on the PATH of $A_RUNS_AS"
    fi
    become_owner
    each_file inspect_file
    [ -n "${differs:-}" ] || emit holds
    if [ -n "${differs:+${A_RELOAD:-}}" ] && why=$(why_no_reload) && [ -n "$why" ]; then emit refuse "$why"; fi
}

list_file() { printf '%s\n' "$1" "$1.fleetcuda-new"; }
paths() { each_file list_file | awk '!seen[$0]++'; }

# A file of variables that we wrote earlier is replaced whole, so a copy is kept if someone has added to it.
keep_additions() {
    if [ -n "${A_LABEL:-}" ] && [ -f "$1" ] && ! as_user cat "$1" | FC_CONTENT=$3 awk "$OUTLINE"'
        { body = body $0 "\n" } END { exit outline(body) != outline(ENVIRON["FC_CONTENT"]) }'; then
        keep "$1"
    fi
}

still_parses() {
    ! command -v bash >/dev/null || [ ! -f "$1" ] || ! as_user cat "$1" | bash -n 2>/dev/null || bash -n <"$STEP/content" ||
        case $1 in *cshrc | */.login | *.fish) ;; *) die "the block would leave $1 with a syntax error" ;; esac
}

write_one() {
    if [ "${2##*-}" = block ]; then
        # It is put together first, so that a file which cannot be read whole is not replaced by a part of itself.
        wanted "$@" >"$STEP/content" && still_parses "$1" && replace_file "$1" keep <"$STEP/content"
    else
        keep_additions "$@" && printf '%s' "$3" | replace_file "$1" "$2"
    fi
}
act() { each_file write_one; }
