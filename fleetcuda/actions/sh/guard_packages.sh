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

paths() { printf '%s\n' "$GUARD" "$GUARD.fleetcuda-new" "$CONFIG"; }

act() {
    pip_find || die "$A_PREFIX has no pip, and there is no pip wheel to borrow"
    pins | replace_file "$GUARD" keep && pip_run config --site set install.constraint "$GUARD"
}

unact() { :; }
