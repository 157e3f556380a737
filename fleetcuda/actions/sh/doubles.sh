# shellcheck shell=sh disable=SC2154
# An undo for installs of gigabytes. Each tree that `trees` prints is first doubled by hard links, which copies no data.
# Installers never write into a file, so the double stays as it was, and the undo puts it back.

double_of() { double=${1%/*}/.${1##*/}.fleetcuda-$FC_RUN-$FC_STEP; }

# An overlay file system copies a file before it links it.
backup_mib() {
    [ "$(stat -f -c %T "$A_PREFIX/")" = overlayfs ] || { echo 0 && return; }
    trees | each_line xargs -0 du -smc | tail -n 1 | cut -f 1
}

# An ordinary user can neither link nor remove what root has left there.
check_trees() {
    [ "$uid" != 0 ] || return 0
    foreign=$(trees | while IFS= read -r tree; do find "$tree" ! -user "$uid" -print -quit; done | head -n 1)
    [ -z "$foreign" ] || emit refuse "$foreign does not belong to $user: run \`chown -R $user: $A_PREFIX\` first"
}

make_doubles() {
    trees >"$STEP/trees.new" || return
    while IFS= read -r tree; do
        double_of "$tree"
        # These two are small, and people and conda do write into their files.
        case ${tree##*/} in etc | conda-meta) how=-a ;; *) how=-al ;; esac
        printf '%s\n' "$double" "$double.part" >>"$RUN/aside" && as_user rm -rf "$double.part" &&
            as_user cp "$how" "$tree" "$double.part" && as_user mv -T "$double.part" "$double" || return
    done <"$STEP/trees.new"
    mv "$STEP/trees.new" "$STEP/trees"
}

# A tree that is new goes. If anyone has changed something since the step, what is replaced is kept.
# $STEP/found has the time and the listing from before the first tree was moved, so that an undo can be taken up again.
put_back_doubles() {
    [ -f "$STEP/trees" ] || { remove_doubles && return; }
    [ -f "$STEP/found" ] || { echo "$(date +%s) $(listing)" >"$STEP/found.new" && mv "$STEP/found.new" "$STEP/found"; } || return
    read -r time found <"$STEP/found"
    trees | sort -u - "$STEP/trees" | while IFS= read -r tree; do put_back || exit; done && rm "$STEP/trees" "$STEP/found"
}

put_back() {
    double_of "$tree"
    replaced=$double.$time
    if exists "$tree" && { exists "$double" || ! grep -qxF "$tree" "$STEP/trees"; }; then
        printf '%s\n' "$replaced" >>"$RUN/aside" && as_user mv -T "$tree" "$replaced" || return
    fi
    ! exists "$double" || as_user mv -T "$double" "$tree" || return
    if [ ! -f "$STEP/acted" ] || grep -qF "$found" "$STEP/after"; then
        as_user rm -rf "$replaced"
    elif exists "$replaced"; then
        log kept "$FC_STEP" "what was changed in $tree since is kept in $replaced"
    fi
}

remove_doubles() { trees | while IFS= read -r tree; do double_of "$tree" && as_user rm -rf "$double" "$double.part"; done; }

listing() {
    trees | while IFS= read -r tree; do
        find "$tree" -name __pycache__ -prune -o -type f -printf '%p %m %s %Ts\n' -o -print
    done | sort | cksum
}

state() {
    if [ -f "$STEP/found" ]; then read -r _ found <"$STEP/found"; else found=$(listing); fi
    printf '%s\t%s\n' "$A_PREFIX" "$found"
}
