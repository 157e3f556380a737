# shellcheck shell=sh disable=SC2154
# The lock and the journal on a target. docs/reference/runs.md describes the folder.

STATE=$FC_STATE
RUN=$STATE/runs/${FC_RUN:-}
RESERVE_KB=1024
JOURNAL_KB=256
umask 022

die() {
    echo "$*" >&2
    exit 1
}

make_state() {
    for _tool in flock setsid tar timeout; do
        command -v "$_tool" >/dev/null || die "fixing needs $_tool, which is not installed"
    done
    [ -d "$STATE/runs" ] || (umask 077 && mkdir -p "$STATE/runs") || exit
}

# has_room KILOBYTES: sets $free to what is free on the journal's disk.
has_room() {
    _folder=$STATE
    while [ ! -d "$_folder/" ]; do _folder=${_folder%/*}; done
    free=$(($(stat -f -c '%a * %S / 1024' "$_folder/")))
    [ "$free" -ge "$1" ]
}

# The reserve is room for the journal and for an undo, should a step fill the disk.
make_reserve() {
    [ -s "$STATE/reserve" ] || ! has_room $((RESERVE_KB + JOURNAL_KB)) ||
        head -c "${RESERVE_KB}K" /dev/zero >"$STATE/reserve" || rm -f "$STATE/reserve"
}

make_room() { has_room "$JOURNAL_KB" || rm -f "$STATE/reserve"; }

# log EVENT STEP DETAIL: durable before it returns. A line that a full disk cut short stays on its own.
log() {
    printf '\n%s\t%s\t%s\t%s\t.\n' "$(date +%s.%N)" "$1" "$2" "$3" >>"$RUN/log" && sync "$RUN/log" && return
    [ -e "$STATE/reserve" ] && rm "$STATE/reserve" && log "$@"
}

# Lives as long as the controller's connection: once that closes, printing ends it and frees the lock.
hold_lock() {
    make_state
    exec 9>>"$STATE/lock" || exit
    if [ "$1" = break ] && ! flock -n 9; then
        read -r _pid _ <"$STATE/holder" && kill "$_pid"
    fi
    for _try in 1 2 3 4 5 6 7 8 9 10 last; do
        flock -n 9 && break
        [ "$_try" != last ] || { read -r _ _ _who <"$STATE/holder"; emit locked "$_who"; exit 0; }
        sleep 0.2
    done
    make_room
    sh -c 'echo "$PPID $1 $2"' sh "$FC_TOKEN" "$2" >"$STATE/holder" || exit
    while holds_lock && printf .; do sleep 0.25 9>&-; done
}

holds_lock() { read -r _ _token _ 2>/dev/null <"$STATE/holder" && [ "$_token" = "$FC_TOKEN" ]; }

await_lock() {
    for _try in 1 2 3 4 5 6 7 8 9 10; do
        holds_lock && return
        sleep 0.05
    done
    return 1
}

require_lock() { holds_lock || die "another controller has taken the lock"; }

# A job that a dead controller started is still at work. Look only once it has ended.
wait_for_job() { exec 8>>"$STATE/job" && flock 8; }

# run_job SCRIPT: detached from the connection, so that it finishes even if that drops.
# Its output may hold secrets, so it goes to a file with no name. That also sets the folder's time, by which a user
# who cannot read this journal can tell that it is in use.
run_job() {
    wait_for_job
    require_lock
    mkdir -p "$RUN/steps" && : >"$STATE/output" || exit
    # shellcheck disable=SC2094
    exec 7>>"$STATE/output" 6<"$STATE/output"
    rm "$STATE/output"
    # shellcheck disable=SC2016
    printf '%s' "$1" | setsid sh -c 'sh -s 8>&-; exit $?' >&7 2>&1 6<&- 7>&- &
    exec 8>&-
    wait $!
    _status=$?
    tail -n 60 <&6 | cut -c -1000
    return "$_status"
}

# save_share PLAN WHO: starts this target's journal of the run, or gives it the steps of a further round.
save_share() {
    _needed=$JOURNAL_KB
    [ -s "$STATE/reserve" ] || _needed=$((_needed + RESERVE_KB))
    has_room "$_needed" || die "the disk of $STATE has $free kB free, and a safe undo needs $_needed kB"
    make_state
    make_reserve
    mkdir -p "$RUN" && printf '%s\n' "$1" >"$RUN/plan.json.new" && sync "$RUN/plan.json.new" &&
        { [ -f "$RUN/plan.json" ] || log pending - "$2"; } &&
        mv "$RUN/plan.json.new" "$RUN/plan.json" && touch "$STATE" && sync "$RUN" "$STATE/runs" && return
    [ -f "$RUN/plan.json" ] || rm -rf "$RUN"
    return 1
}

# note_guest CONTAINER: a node remembers the latest run on each, whose own journal is out of reach once it stops.
note_guest() {
    (umask 077 && mkdir -p "$STATE/guests") && ln -sfn "$FC_RUN" "$STATE/guests/$1" && sync "$STATE/guests"
}

print_guests() {
    for _guest in "$STATE"/guests/*; do
        [ ! -L "$_guest" ] || emit guest "${_guest##*/}" "$(readlink "$_guest")" "$(stat -c %.9Y "$_guest")"
    done
}

# With sudo and without it, a user has two journals. Prints when the one that is not in use now last changed.
print_other_journal() {
    if [ "$FC_UID" != 0 ]; then
        set -- --sudo /var/lib/fleetcuda
    elif [ -n "${SUDO_USER:-}" ] && account "$SUDO_USER" && [ "$uid" != 0 ]; then
        set -- --no-sudo "$home/.local/state/fleetcuda/target"
    else
        return 0
    fi
    [ ! -d "$2" ] || emit other_journal "$1" "$(date -r "$2" +%s.%N)"
}

# After a reboot by this run: waits for the boot to end, and starts the containers that ran before.
come_back() {
    [ -f "$RUN/rebooting" ] || return 0
    if cmp -s "$RUN/rebooting" /proc/sys/kernel/random/boot_id; then emit still-up && return; fi
    timeout 600 systemctl is-system-running --wait >/dev/null
    while read -r _tool _guest; do "$_tool" start "$_guest" </dev/null >/dev/null 2>&1; done <"$RUN/awaited-guests"
    rm "$RUN/rebooting"
}

# For a run that never got the lock. Whoever holds it may be at work on this very run.
give_up_unstarted() { [ "$(grep -c . "$RUN/log")" != 1 ] || log skipped - ""; }

# print_runs FOLDER...
print_runs() {
    for _run; do
        [ -f "$_run/plan.json" ] || continue
        printf 'plan\t%s\t' "${_run##*/}" && cat "$_run/plan.json"
        sed -n "s/^./event$TAB${_run##*/}$TAB&/p" "$_run/log" && echo
    done
}
