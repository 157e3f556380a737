# shellcheck shell=sh disable=SC2154
# Starts Fabric Manager, now and at each boot. Its unit is active only once the NVSwitches are set up.

UNIT=nvidia-fabricmanager.service

inspect() {
    needs_root && return
    if systemctl is-active --quiet $UNIT && systemctl is-enabled --quiet $UNIT; then emit holds; else emit before "$UNIT does not run"; fi
} 2>/dev/null

paths() { for state in is-active is-enabled; do ! systemctl $state --quiet $UNIT || : >"$STEP/$state"; done; }

# With no reload of systemd, which would take the GPUs from some containers.
act() {
    systemctl enable --no-reload --quiet $UNIT || return
    systemctl reset-failed $UNIT 2>/dev/null
    systemctl start $UNIT && sleep 3 && systemctl is-active --quiet $UNIT && return
    die "Fabric Manager does not start: $(journalctl --quiet --output cat --lines 20 --identifier nv-fabricmanager | tail -n 1)"
}

unact() {
    [ -e "$STEP/is-active" ] || systemctl stop $UNIT || return
    [ -e "$STEP/is-enabled" ] || systemctl disable --no-reload --quiet $UNIT
}
