# shellcheck shell=sh disable=SC2154
# Stops a service.

inspect() {
    inspect_service
    # systemd would stop these too, and not start them again.
    for unit in $(systemctl show -p RequiredBy -p BoundBy -p ConsistsOf --value "$A_SERVICE"); do
        if systemctl is-active --quiet -- "$unit"; then emit refuse "$unit would stop with $A_SERVICE"; fi
    done
}

# Many servers end with an error status when they are told to stop, which is no crash.
act() {
    systemctl stop "$A_SERVICE" || return
    systemctl reset-failed "$A_SERVICE" 2>/dev/null
    ! systemctl is-active --quiet "$A_SERVICE"
}
