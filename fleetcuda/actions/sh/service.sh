# shellcheck shell=sh disable=SC2154
# What the actions on a service share.

inspect_service() {
    [ "$(systemctl show -p LoadState --value "$A_SERVICE" 2>/dev/null)" = loaded ] ||
        emit refuse "there is no service $A_SERVICE"
    # Only polkit could let an ordinary user stop or restart it.
    [ "$FC_UID" = 0 ] || command -v pkcheck >/dev/null || emit needs_root "service $A_SERVICE"
    emit before "$A_SERVICE is $(systemctl is-active "$A_SERVICE")"
}

inspect() { inspect_service; }

paths() {
    case $(systemctl is-active "$A_SERVICE") in
    active) ;;
    failed | activating) : >"$STEP/had-crashed" ;;
    *) : >"$STEP/was-stopped" ;;
    esac
}

# Back on the old toolchain it need not be healthy, only as it was. One that had crashed must not pass for one at rest.
unact() {
    systemctl reset-failed "$A_SERVICE"
    if [ -e "$STEP/was-stopped" ]; then systemctl stop "$A_SERVICE"; else systemctl restart "$A_SERVICE" || [ -e "$STEP/had-crashed" ]; fi
}
