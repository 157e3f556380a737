# shellcheck shell=sh disable=SC2154,SC2153
# pip or uv in one environment, as its owner. `with_requirements ARGV...` appends what was asked for.

PYTHON=$A_PREFIX/bin/python
[ -e "$PYTHON" ] || PYTHON=$A_PREFIX/bin/python3
for SITE in "$A_PREFIX"/lib/python3*/site-packages; do [ -L "${SITE%/*}" ] || break; done
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore PIP_NO_INPUT=1 PYTHONDONTWRITEBYTECODE=1
GUARD=$A_PREFIX/fleetcuda-constraints.txt
# A repair may move what the guard holds, and then writes it anew.
[ ! -f "$GUARD" ] || export PIP_CONSTRAINT=/dev/null

# dist_info NAME: sets $info. Names are normalised to lower case with underscores.
dist_info() {
    info=$(find "$SITE" -maxdepth 1 -iname "$(printf '%s' "$1" | tr '_.-' '???')-[0-9]*.dist-info" | head -n 1)
    [ -n "$info" ]
}

inspect_environment() {
    become_owner
    [ -d "$SITE" ] || { emit refuse "$A_PREFIX is not a Python environment"; return 1; }
    if ! trusted_tree "$uid" "$(python_paths "$PYTHON")"; then
        emit refuse "others can change $loose, so $user must not run the Python of $A_PREFIX"
        return 1
    fi
    emit machine "$(uname -m)" "${SITE%/*}"
    for info in "$SITE"/*.dist-info; do emit installed "${info##*/}"; done
    for name in $A_NAMES; do
        dist_info "$name" || continue
        as_user sed -n "s/^Requires-Dist: /requires$TAB$name$TAB/p" "$info/METADATA"
        [ -z "${A_REINSTALL:-}" ] || is_whole || emit damaged "$name"
    done
    return 0
}

inspect() { inspect_environment || :; }

backup_mib() { echo 0; }
check_trees() { :; }

# What a large install needs before it starts.
check_room() {
    check_trees
    free=$(($(stat -f -c '%a * %S / 1048576' "$SITE/") - $(backup_mib)))
    emit free $((free > 0 ? free : 0))
}

# Prints a pin for each installed package of torch and of CUDA.
pins() {
    echo "# Written by fleetcuda. It keeps pip from changing these packages."
    for info in "$SITE"/*.dist-info; do printf '%s\n' "${info##*/}"; done |
        sed -n -E 's/^(torch|torchvision|torchaudio|triton|nvidia_[a-z0-9_]*|cuda_toolkit)-(.*)\.dist-info$/\1==\2/p'
}

list_guard() { [ ! -f "$GUARD" ] || printf '%s\n' "$GUARD" "$GUARD.fleetcuda-new"; }
renew_guard() { [ ! -f "$GUARD" ] || pins | replace_file "$GUARD" keep; }

# Every library that $info lists is there, and not empty.
is_whole() {
    as_user sed -n -E 's/^([^,"]*\.so[.0-9]*),.*/\1/p' "$info/RECORD" | while IFS= read -r file; do
        [ -s "$SITE/$file" ] || exit
    done
}

# Sets $INSTALLER to the back end's name. uv is used if it is asked for, or if the environment has no pip.
find_installer() {
    INSTALLER=uv
    if [ "$A_INSTALLER" = uv ]; then
        uv_find || die "uv is not installed for $user"
    elif [ "$A_INSTALLER" = pip ] || [ -d "$SITE/pip" ] || ! uv_find; then
        INSTALLER=pip
        pip_find || die "$A_PREFIX has no pip, and there is neither uv nor a pip wheel to borrow"
    fi
}

# installer COMMAND ARGUMENT...
installer() {
    if [ "$1" = install ] && [ -n "${A_INDEX:-}" ]; then set -- "$@" --extra-index-url "$A_INDEX"; fi
    "${INSTALLER}_run" "$@"
}

# What the installer says names the index, so it is kept in a variable and never in a file.
dry_run() { said=$(with_requirements installer install --dry-run 2>&1) || { lines "$said" >&2 && return 1; }; }

# Prints NAME==VERSION for each package that the installer would add or replace.
resolve() {
    [ -z "${A_REINSTALL:-}" ] || { with_requirements printf '%s\n'; return; }
    "${INSTALLER}_resolve"
}

# $STEP/exact has a line for each package to install.
exact_names() { sed 's/[= ].*//' "$STEP/exact"; }
with_exact() {
    while IFS= read -r line; do set -- "$@" "$line"; done <"$STEP/exact"
    "$@"
}

# Installing into a scratch folder first tells which files are coming, before any is replaced.
list_files() {
    resolve >"$STEP/exact" || return
    [ -s "$STEP/exact" ] || return 0
    if grep -qi '^torch==' "$STEP/exact" && ! printf '%s\n' "$A_NAMES" | grep -qx torch; then
        die "this would replace torch, which was not asked for"
    fi
    with_exact installer install --quiet --no-deps --target "$stage/files" >&2 || return
    (cd "$stage/files" && find . ! -type d ! -name .lock) | sed 's|^\./bin/|../../../bin/|; s|^\./||'
    for dist in "$stage"/files/*.dist-info; do printf '%s\n' "${dist##*/}/REQUESTED"; done
    exact_names | while read -r name; do
        dist_info "$name" || continue
        as_user sed 's/\r$//; s/,[^,]*,[^,]*$//; s/^"\(.*\)"$/\1/' "$info/RECORD" || return
        (cd "$SITE" && find "${info##*/}" ! -type d)
    done
}

paths() { list_paths; }

list_paths() {
    find_installer
    list_guard
    # Even a dry run of uv leaves its lock file behind.
    [ "$INSTALLER" != uv ] || [ -e "$A_PREFIX/.lock" ] || uv_lock=$A_PREFIX/.lock
    stage=$(as_user mktemp -d /var/tmp/fleetcuda.XXXXXX) || return
    list_files >"$STEP/files"
    status=$?
    as_user rm -rf "$stage" ${uv_lock:+"$uv_lock"}
    [ "$status" = 0 ] || return "$status"
    [ "$INSTALLER" != uv ] || printf '%s\n' "$A_PREFIX/.lock"
    # Uninstalling removes folders that it empties, so they are saved too.
    SITE=$SITE awk '{
        path = ENVIRON["SITE"] "/" $0
        while (sub(/\/[^\/.][^\/]*\/\.\.\//, "/", path)) {}
        do print path; while (sub(/\/[^\/]*$/, "", path) && index(path, ENVIRON["SITE"] "/") == 1)
    }' "$STEP/files" | sort -u
}

broken() { installer check 2>&1 | grep -E ' (requires|has requirement) ' | sort; }

# An installer writes RECORD last, so a file of the package that is newer has been patched since.
# shellcheck disable=SC3013 # every sh has -nt
patched_files() {
    exact_names | while read -r name; do
        dist_info "$name" || continue
        as_user sed -n 's/^\([^,"]*\),sha256=.*/\1/p' "$info/RECORD" | while IFS= read -r file; do
            if [ -s "$SITE/$file" ] && [ "$SITE/$file" -nt "$info/RECORD" ]; then printf '%s\n' "$SITE/$file"; fi
        done
    done
}

act() { install_listed; }

install_listed() {
    [ -s "$STEP/exact" ] || return 0
    keep "$(patched_files)" || return
    find_installer
    broken >"$STEP/broken"
    with_exact installer install --no-deps ${A_REINSTALL:+--force-reinstall} || return
    conclude_install
}

conclude_install() {
    newly=$(broken | comm -13 "$STEP/broken" -)
    [ -z "$newly" ] || die "this breaks what other packages require: $newly"
    renew_guard
}

# What an interrupted pip leaves of the packages that it was replacing.
unact() { remove_leftovers; }
remove_leftovers() { as_user find "$SITE" -maxdepth 6 -name '~*' -newerct "@$(stat -c %Y "$STEP/before")" -prune -exec rm -rf {} +; }
