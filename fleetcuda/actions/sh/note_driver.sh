# shellcheck shell=sh disable=SC2154
# Notes what runs on the driver. Its undo is that of load_driver.sh, which so happens wherever a move fails.

act() {
    for holder in $A_HOLDERS; do ! tell is-active "$holder" >/dev/null 2>&1 || echo "$holder"; done >"$WERE_UP"
    : >"$RUN/unsettled"
}

# After a note there is nothing to finish, but after an undo there is.
carry_on() { [ -f "$WERE_UP" ] || finish_switch; }
