# shellcheck shell=sh disable=SC2154
# Pins torch and CUDA's wheels in a file of constraints, which the environment's own pip.conf names.

CONFIG=$A_PREFIX/pip.conf

inspect() {
    inspect_environment || return 0
    if grep -qsE '^constraints? *=' "$CONFIG" && ! grep -qF "$GUARD" "$CONFIG"; then
        emit refuse "$CONFIG names other constraints; add the pins to those"
    elif [ -L "$CONFIG" ] || [ -L "$GUARD" ]; then
        emit refuse "$CONFIG or $GUARD is a link"
    elif [ -f "$GUARD" ] && grep -qsF "$GUARD" "$CONFIG" && [ "$(as_user cat "$GUARD")" = "$(pins)" ]; then
        emit holds
    fi
}

paths() { printf '%s\n' "$GUARD" "$GUARD.fleetcuda-new" "$CONFIG" "$CONFIG.fleetcuda-new"; }

# Adds the setting under [install], and keeps every other line.
act() {
    pins | replace_file "$GUARD" keep || return
    ! grep -qsF "$GUARD" "$CONFIG" || return 0
    { [ ! -f "$CONFIG" ] || as_user cat "$CONFIG"; } | FC_LINE="constraint = $GUARD" awk '
        { print } /^\[install\]/ { print ENVIRON["FC_LINE"]; is_placed = 1 }
        END { if (!is_placed) print "[install]\n" ENVIRON["FC_LINE"] }' >"$STEP/content" && replace_file "$CONFIG" keep <"$STEP/content"
}

unact() { :; }
