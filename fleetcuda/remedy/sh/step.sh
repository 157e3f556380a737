# shellcheck shell=sh disable=SC2154
# Does or undoes one step.
#
# An action defines some of these. It lists every path that it may change, and gets its undo for free.
#   inspect      changes nothing; prints `before`, `holds` and `refuse` records
#   receive      takes a file that the controller sends, on standard input. It is given its name and its SHA-256
#   paths        prints the paths. It may fetch what `act` needs into $STEP
#   act          makes the change
#   await_undo   waits until an undo can start, or says why it cannot
#   unact        undoes what restoring the paths cannot
#   settle       runs after `act`, and after the restore
#   carry_on     for the driver: finishes `act` or `unact` after the reboot that it has started
#   state        prints what else must be the same for the step to count as untouched
#   $ANCHOR      the path whose owner makes the change

STEP=$RUN/steps/$FC_STEP
inspect() { :; }
paths() { :; }
act() { :; }
await_undo() { :; }
unact() { :; }
settle() { :; }
carry_on() { :; }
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

# replace_file PATH MODE: gives the file what is on standard input, all at once. The mode `keep` leaves it as it is.
# The caller lists PATH.fleetcuda-new among its paths.
replace_file() {
    _new=$1.fleetcuda-new
    as_user mkdir -p "${1%/*}/" && as_user rm -f "$_new" && write_beside "$@" && as_user mv -fT "$_new" "$1" && return
    as_user rm -f "$_new"
    return 1
}

write_beside() {
    _mode=$2
    if is_file "$1"; then
        # The copy carries over the ACL and the extended attributes, and the group if the user is in it.
        as_user cp -a "$1" "$_new" || return
        _gid=$(stat -c %g "$1")
        [ "$(stat -c %g "$_new")" = "$_gid" ] || set_group "$_gid" "$_new" || return
        [ "$_mode" != keep ] || _mode=$(stat -c %a "$1")
    else
        as_user touch "$_new" || return
        [ "$_mode" != keep ] || _mode=$(stat -c %a "$_new")
    fi
    # The content may be secret, so others cannot read it until it has its mode.
    as_user chmod 600 "$_new" && as_user tee "$_new" >/dev/null && as_user chmod "$_mode" "$_new" && sync "$_new"
}

# Says which of the paths in $FC_TOUCHES the SSH user may not change. One that ends in a slash is a folder to work in.
check_permissions() {
    [ "$FC_UID" != 0 ] || return 0
    lines "$FC_TOUCHES" | while IFS= read -r _path; do
        _folder=${_path%/*}/
        while [ ! -d "$_folder" ]; do _folder=${_folder%/*/}/; done
        # shellcheck disable=SC3067 # every sh has -O
        if is_file "$_path" && [ ! -O "$_path" ]; then emit needs_root "$_path"; fi
        [ -n "${A_IS_SCRIPT:-}" ] || [ -w "$_folder" ] || emit needs_root "$_path"
    done
}

# Records anew how the run has left this step's paths, and those of the steps in $FC_RELATED, which it may have changed.
seal() {
    for _step in $FC_RELATED "$@"; do
        [ -f "$RUN/steps/$_step/before" ] || continue
        # shellcheck disable=SC1090
        (. "$RUN/steps/$_step/definitions" && become_owner && snapshot >"$STEP/left.new" && mv "$STEP/left.new" "$STEP/left") ||
            return
    done
}

# give_up WORDS PATH...: frees room first, since on a full disk not even the reason could be written.
give_up() {
    _words=$1
    shift
    [ "$(stat -f -c %a "$STATE")" -gt 4 ] || _words="the disk of $STATE is full${_words:+; $_words}"
    rm -rf "$@"
    make_room
    seal "$FC_STEP"
    [ -z "$_words" ] || echo "$_words"
    exit 1
}

# $FC_KEEP says that the files are no longer as the plan showed them.
do_job() {
    become_owner
    make_reserve
    (back_up) || give_up "" "$STEP"
    [ -z "$FC_KEEP" ] || keep "$(cat "$STEP/saved")" || give_up "" "$STEP"
    log begun "$FC_STEP" "" || give_up "could not write the journal" "$STEP"
    (act)
    _acted=$?
    save_snapshot after || { make_room && save_snapshot after; }
    { [ "$_acted" = 0 ] && (settle); } || give_up ""
    each_line xargs -0r sync <"$STEP/paths" 2>/dev/null
    { : >"$STEP/acted" && cp "$STEP/after" "$STEP/left" && seal && log acted "$FC_STEP" ""; } ||
        give_up "could not write the journal"
}

undo_job() {
    become_owner
    make_room
    if did_nothing; then
        (unact) || give_up ""
        remove_new_folders
    else
        undo_changes
    fi
    seal "$FC_STEP"
    log reverted "$FC_STEP" ""
}

undo_changes() {
    _found=$(snapshot)
    keep_edits "$_found" || exit
    (unact) || give_up ""
    if [ -n "${A_IS_SCRIPT:-}" ] && _now=$(snapshot) && [ "$_now" != "$_found" ]; then keep_edits "$_now" || exit; fi
    restore || exit
    (settle) || give_up ""
    _left=$(snapshot | changed_from before | head -n 5)
    [ -z "$_left" ] || give_up "not as before: $_left"
}

# Prints what stands in the way of an undo: a `refuse` record, and what someone has `changed` since the run.
inspect_for_undo() {
    become_owner
    _why=$(await_undo 2>&1) || emit refuse "$_why"
    if [ ! -f "$STEP/left" ] || did_nothing; then return 0; fi
    # A path that is as the step found it has been restored by an undo that was cut off.
    _now=$(snapshot)
    { lines "$_now" | changed_from left; lines "$_now" | changed_from before; } | sort | uniq -d | head -n 5 |
        while IFS= read -r _what; do emit changed "$_what"; done
}
