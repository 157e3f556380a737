# shellcheck shell=sh disable=SC2154
# The lock and the journal on a target. docs/fixing.md describes the folder.

STATE=$FC_STATE
RUN=$STATE/runs/${FC_RUN:-}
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

# log EVENT STEP DETAIL: durable before it returns. A line that a full disk cut short stays on its own.
log() {
    printf '\n%s\t%s\t%s\t%s\t.\n' "$(date +%s)" "$1" "$2" "$3" >>"$RUN/log" && sync "$RUN/log" && return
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
    # Room for the journal and for an undo, should a step fill the disk.
    [ -s "$STATE/reserve" ] || head -c 1048576 /dev/zero >"$STATE/reserve" 2>/dev/null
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
run_job() {
    wait_for_job
    require_lock
    mkdir -p "$RUN/steps" || exit
    _output=$RUN/steps/$FC_STEP.output
    # shellcheck disable=SC2016
    printf '%s' "$1" | setsid sh -c 'sh -s 8>&-; exit $?' >"$_output" 2>&1 &
    exec 8>&-
    wait $!
    _status=$?
    tail -c 4000 "$_output"
    return "$_status"
}

create_run() {
    make_state
    mkdir -p "$RUN" && printf '%s\n' "$1" >"$RUN/plan.json.new" && sync "$RUN/plan.json.new" &&
        log pending - "$2" && mv "$RUN/plan.json.new" "$RUN/plan.json" && sync "$RUN" "$STATE/runs"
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
