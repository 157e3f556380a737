# shellcheck shell=sh disable=SC2154,SC2046
# Replaces torch with pip or uv. The undo puts back the whole package folder, and what the wheels have outside it.

[ ! -f "$STEP/site" ] || read -r SITE <"$STEP/site"

trees() { existing "$SITE"; }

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
    make_doubles || return
    export TMPDIR=/var/tmp
    if [ -s "$STEP/twins" ]; then
        if [ "$INSTALLER" = pip ]; then installer uninstall --yes $(cat "$STEP/twins"); else installer uninstall $(cat "$STEP/twins"); fi || return
    fi
    with_exact installer install --no-deps && conclude_install
}

unact() {
    double_of "$SITE"
    if [ -d "$double" ] && [ -d "$SITE" ]; then
        for name in $(exact_names); do if dist_info "$name"; then printf '%s\n' "$info/RECORD"; fi; done | outside_files |
            grep -vxFf "$STEP/saved" | each_line as_user xargs -0r rm -f
    fi
    put_back_doubles
}
