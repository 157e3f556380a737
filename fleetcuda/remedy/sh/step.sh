# shellcheck shell=sh disable=SC2154
# What every step shares: backups before it acts, and an exact restore afterwards.
#
# An action defines some of these. It lists every path that it may change, and gets its undo for free.
#   inspect  read-only; prints `before`, `holds` and `refuse` records
#   paths    prints the paths. It may fetch what `act` needs into $STEP
#   act      makes the change
#   unact    undoes what restoring the paths cannot
#   settle   runs after `act`, and after the restore
#   state    prints what else must be the same for the step to count as untouched
#   $ANCHOR  the path whose owner makes the change

STEP=$RUN/steps/$FC_STEP
inspect() { :; }
paths() { :; }
act() { :; }
unact() { :; }
settle() { :; }
state() { :; }

# A script from a playbook. `export_params` is written by the controller.
user_script() (
    export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
    unset LC_ALL
    _timeout=$(command -v timeout) _script=$1 _seconds=$FC_TIMEOUT
    export_params
    "$_timeout" -k 10 "$_seconds" /bin/sh -ec "$_script"
    _status=$?
    [ "$_status" != 124 ] || echo "timed out after $_seconds s" >&2
    exit "$_status"
)

become_owner() {
    owner_above "${ANCHOR:-/}"
    account "$owner" || die "${ANCHOR:-} belongs to user $owner, who has no account"
}

each_line() { tr '\n' '\0' | "$@"; }

# PATH <tab> what it is, for each path that exists. Folders that the step created do not count: others may fill them.
fingerprint() {
    while IFS= read -r _path; do
        if [ -L "$_path" ] || [ -f "$_path" ]; then printf '%s\n' "$_path"; fi
    done <"$1/paths" | cat - "$1/saved" | sort -u >"$1/existing"
    each_line xargs -0r stat -c "%n$TAB%f %u:%g %N" <"$1/existing" 2>/dev/null
    while IFS= read -r _path; do
        if [ -f "$_path" ] && [ ! -L "$_path" ]; then printf '%s\n' "$_path"; fi
    done <"$1/existing" | each_line as_user xargs -0r cksum | sed -E "s/^([0-9]+ [0-9]+) (.*)/\\2$TAB\\1/"
}

snapshot() { { fingerprint "$STEP" && state; } | sort; }

# differences FILE: names what is no longer as FILE recorded it.
differences() { snapshot | sort - "$1" | uniq -u | cut -f 1 | uniq | head -n 5; }

archive() { each_line as_user tar --create --absolute-names --no-recursion --null --files-from - --file -; }

back_up() {
    rm -rf "$STEP" && mkdir -p "$STEP" && printf '%s' "$FC_DEFINITIONS" >"$STEP/definitions" || return
    paths >"$STEP/paths" || return
    : >"$STEP/saved" && : >"$STEP/created" || return
    while IFS= read -r _path; do
        if [ -e "$_path" ] || [ -L "$_path" ]; then printf '%s\n' "$_path" >&3; fi
        while [ -n "$_path" ] && [ ! -e "$_path" ] && [ ! -L "$_path" ]; do
            printf '%s\n' "$_path" >&4
            _path=${_path%/*}
        done
    done <"$STEP/paths" 3>"$STEP/saved" 4>"$STEP/created" || return
    if [ "$uid" != 0 ]; then
        _foreign=$(each_line xargs -0r stat -c '%u %n' <"$STEP/saved" | grep -v "^$uid " | head -n 1)
        [ -z "$_foreign" ] || die "${_foreign#* } does not belong to $user, who owns the folder above it"
    fi
    archive <"$STEP/saved" >"$STEP/backup.tar" && snapshot >"$STEP/before" && sync "$STEP"/* "$STEP"
}

# shellcheck disable=SC3013 # every sh has -nt
rewritten() {
    while IFS= read -r _path; do
        if [ -f "$_path" ] && [ ! -L "$_path" ] && [ "$_path" -nt "$STEP/before" ]; then return 0; fi
    done <"$STEP/saved"
    return 1
}

restore() {
    # Left alone if untouched: on a full disk, writing a file anew could lose it.
    if [ -n "$(differences "$STEP/before")" ] || rewritten; then
        each_line as_user xargs -0r rm -f <"$STEP/created" 2>/dev/null
        as_user tar --extract --absolute-names --preserve-permissions --same-owner --file - <"$STEP/backup.tar"
    fi
    sort -ru "$STEP/created" | while IFS= read -r _path; do
        if [ -d "$_path" ] && [ ! -L "$_path" ]; then
            as_user rm -rf "$_path/__pycache__"
            as_user rmdir "$_path" 2>/dev/null
        fi
    done
    return 0
}

# Later steps may touch the same things, so each job records anew what all the steps have left.
seal() {
    for _step in "$RUN"/steps/*/; do
        [ -f "$_step/before" ] || continue
        # shellcheck disable=SC1091
        (. "$_step/definitions" && become_owner && snapshot >"$STEP/left.new" && mv "$STEP/left.new" "$STEP/left") || return
    done
}

# give_up WORDS PATH...: frees room first, since on a full disk not even the reason could be written.
give_up() {
    _words=$1
    shift
    [ "$(stat -f -c %a "$STATE")" -gt 4 ] || _words="the disk of $STATE is full${_words:+; $_words}"
    rm -rf "$STATE/reserve" "$@"
    seal
    [ -z "$_words" ] || echo "$_words"
    exit 1
}

do_job() {
    become_owner
    (back_up) || give_up "" "$STEP"
    log begun "$FC_STEP" "" || give_up "could not write the journal" "$STEP"
    (act && settle) || give_up ""
    each_line xargs -0r sync <"$STEP/paths" 2>/dev/null
    { seal && log acted "$FC_STEP" ""; } || give_up "could not write the journal"
}

undo_job() {
    become_owner
    (unact) || give_up ""
    restore
    (settle) || give_up ""
    _left=$(differences "$STEP/before")
    [ -z "$_left" ] || give_up "not as before: $_left"
    seal
    log reverted "$FC_STEP" ""
}

# Prints what someone has changed since the run. Of a job that was killed, that cannot be told.
changed_since() {
    [ -f "$STEP/left" ] || { emit unknown yes; return; }
    become_owner
    differences "$STEP/left" | while IFS= read -r _what; do emit changed "$_what"; done
}

# Keeps the present files, before a rollback that was told to overwrite them.
keep_changed() {
    become_owner
    while IFS= read -r _path; do
        if [ -e "$_path" ] || [ -L "$_path" ]; then printf '%s\n' "$_path"; fi
    done <"$STEP/paths" | archive >"$RUN/overwritten-$FC_STEP.tar"
}
