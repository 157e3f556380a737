# shellcheck shell=sh disable=SC2154
# An undo for installs of gigabytes. Each tree that `trees` prints is first doubled by hard links, which copies no data.
# Installers never write into a file, so the double stays as it was, and the undo puts it back.

double_of() { double=${1%/*}/.${1##*/}.fleetcuda-$FC_RUN-$FC_STEP; }

# An overlay file system copies a file before it links it.
backup_mib() {
    [ "$(stat -f -c %T "$A_PREFIX/")" = overlayfs ] || { echo 0 && return; }
    trees | each_line xargs -0 du -smc | tail -n 1 | cut -f 1
}

make_doubles() {
    trees >"$STEP/trees.new" || return
    while IFS= read -r tree; do
        double_of "$tree"
        printf '%s\n' "$double" "$double.part" >>"$RUN/aside" && as_user rm -rf "$double.part" &&
            as_user cp -al "$tree" "$double.part" && as_user mv -T "$double.part" "$double" || return
    done <"$STEP/trees.new"
    mv "$STEP/trees.new" "$STEP/trees"
}

# A tree that is new goes. If anyone has changed something since the step, what is replaced is kept.
put_back_doubles() {
    [ -f "$STEP/trees" ] || { remove_doubles && return; }
    is_edited=$(edited_since | head -n 1)
    trees | sort -u - "$STEP/trees" | while IFS= read -r tree; do
        double_of "$tree"
        if grep -qxF "$tree" "$STEP/trees" && ! exists "$double"; then continue; fi
        replaced=$double.$(date +%s.%N)
        if exists "$tree"; then printf '%s\n' "$replaced" >>"$RUN/aside" && as_user mv -T "$tree" "$replaced" || exit; fi
        ! exists "$double" || as_user mv -T "$double" "$tree" || exit
        if [ -z "$is_edited" ]; then
            as_user rm -rf "$replaced"
        elif exists "$replaced"; then
            log kept "$FC_STEP" "what was changed in $tree since is kept in $replaced"
        fi
    done
}

remove_doubles() { trees | while IFS= read -r tree; do double_of "$tree" && as_user rm -rf "$double" "$double.part"; done; }

listing() { trees | while IFS= read -r tree; do find "$tree" -name __pycache__ -prune -o -print; done | sort | cksum; }

# Prints something if anyone has added, removed, renamed or written a file since the step. One that the double shares
# is the same in both.
edited_since() {
    [ -f "$STEP/acted" ] || return 0
    grep -qF "$(listing)" "$STEP/after" || echo "$A_PREFIX"
    trees | while IFS= read -r tree; do
        double_of "$tree"
        find "$tree" -name __pycache__ -prune -o ! -type d -cnewer "$STEP/acted" -print | while IFS= read -r file; do
            # shellcheck disable=SC3013 # every sh has -ef
            [ "$file" -ef "$double${file#"$tree"}" ] || printf '%s\n' "$file"
        done
    done
}

state() { printf '%s\t%s\n' "$A_PREFIX" "$(listing)"; }
