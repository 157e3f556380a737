# shellcheck shell=sh disable=SC2154,SC2046
# Replaces torch. The whole package folder is first doubled by hard links, which copies no data. Installers never write
# into a file, so the double stays as it was, and the undo puts it back.

[ ! -f "$STEP/site" ] || read -r SITE <"$STEP/site"
BEFORE=$SITE.fleetcuda-$FC_RUN-$FC_STEP

# An overlay file system copies a file before it links it.
backup_mib() { if [ "$(stat -f -c %T "$SITE/")" = overlayfs ]; then du -sm "$SITE/" | cut -f 1; else echo 0; fi; }

# Reads the paths of RECORD files, and prints the files that they list outside the package folder.
outside_files() {
    while IFS= read -r record; do as_user sed -n 's|^\.\./\.\./\.\./\([^,.][^,]*\),.*|\1|p' "$record"; done | grep -v '\.\.' |
        while IFS= read -r file; do printf '%s\n' "$A_PREFIX/$file"; done
}

paths() {
    printf '%s\n' "$SITE" >"$STEP/site"
    resolve >"$STEP/exact"
    # NVIDIA's wheels for two CUDA majors hold the same files, so the old ones must go first.
    for name in $(exact_names | sed -n 's/-cu[0-9][0-9]$//p'); do
        for twin in "$name-cu11" "$name-cu12" "$name-cu13"; do
            if dist_info "$twin" && ! exact_names | grep -qx "$twin"; then echo "$twin"; fi
        done
    done >"$STEP/twins"
    list_guard
    printf '%s\n' "$A_PREFIX/.lock"
    for name in $(exact_names); do if dist_info "$name"; then printf '%s\n' "$info/RECORD"; fi; done | outside_files | sort -u
}

act() {
    find_installer
    broken >"$STEP/broken"
    printf '%s\n' "$BEFORE" "$BEFORE.part" >>"$RUN/aside" && as_user rm -rf "$BEFORE.part" &&
        as_user cp -al "$SITE" "$BEFORE.part" && as_user mv -T "$BEFORE.part" "$BEFORE" || return
    export TMPDIR=/var/tmp
    if [ -s "$STEP/twins" ]; then
        if [ "$INSTALLER" = pip ]; then installer uninstall --yes $(cat "$STEP/twins"); else installer uninstall $(cat "$STEP/twins"); fi || return
    fi
    with_exact installer install --no-deps && conclude_install
}

unact() {
    as_user rm -rf "$BEFORE.part"
    [ -d "$BEFORE" ] || return 0
    if [ -d "$SITE" ]; then
        for name in $(exact_names); do if dist_info "$name"; then printf '%s\n' "$info/RECORD"; fi; done | outside_files |
            grep -vxFf "$STEP/saved" | each_line as_user xargs -0r rm -f
        replaced=$BEFORE.$(date +%s.%N)
        is_edited=$(edited_since | head -n 1)
        printf '%s\n' "$replaced" >>"$RUN/aside" && as_user mv -T "$SITE" "$replaced" || return
    fi
    as_user mv -T "$BEFORE" "$SITE" || return
    if [ -n "${is_edited:-}" ]; then
        log kept "$FC_STEP" "what was changed in $SITE since is kept in $replaced"
    elif [ -n "${replaced:-}" ]; then
        as_user rm -rf "$replaced"
    fi
}

listing() { find "$SITE" -name __pycache__ -prune -o -print | sort | cksum; }

# Prints something if anyone has added, removed, renamed or written a file since the step. One that the double shares
# is the same in both.
edited_since() {
    [ -f "$STEP/acted" ] || return 0
    grep -qF "$(listing)" "$STEP/after" || echo "$SITE"
    find "$SITE" -name __pycache__ -prune -o ! -type d -cnewer "$STEP/acted" -print | while IFS= read -r file; do
        # shellcheck disable=SC3013 # every sh has -ef
        [ "$file" -ef "$BEFORE${file#"$SITE"}" ] || printf '%s\n' "$file"
    done
}

state() { printf '%s\t%s\n' "$SITE" "$(listing)"; }
