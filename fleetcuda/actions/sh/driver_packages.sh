# shellcheck shell=sh disable=SC2154,SC2086
# Moves the driver's packages on this machine and in those of its Proxmox containers that $A_PLACES lists.
# `each_change FUNCTION` calls FUNCTION PLACE NEW OLD ADDED, with what the controller has read in the simulation.

# on PLACE FUNCTION ARGUMENT...: calls a function of driver_apt.sh, here or in that container.
on() {
    _place=$1
    shift
    set -- FC_RUN="$FC_RUN" FC_STEP="$FC_STEP" PATH=/usr/sbin:/usr/bin:/sbin:/bin sh -c "$A_BACK_END$NL"'"$@"' sh "$@"
    if [ "$_place" = here ]; then env -i "$@"; else pct exec "$_place" -- env -i "$@"; fi </dev/null
}

inspect() {
    [ "$FC_UID" = 0 ] || { emit needs_root "the driver" && return; }
    for place in $A_PLACES; do
        if [ "$place" != here ] && ! is_running "$place"; then emit stopped "$place" && continue; fi
        on "$place" describe_change "$A_VERSION" | sed "s/$TAB/$TAB$place$TAB/"
    done
    emit on-disk "$(module_on_disk)"
    why_modules_would_be_refused | while IFS= read -r why; do emit unsigned "$why"; done
}

# Under Secure Boot the kernel loads only what an enrolled key has signed.
why_modules_would_be_refused() {
    [ "$(od -An -tu1 -j4 /sys/firmware/efi/efivars/SecureBoot-* 2>/dev/null | tr -d ' ')" = 1 ] || return 0
    for key in /var/lib/shim-signed/mok/MOK.der /var/lib/dkms/mok.pub; do
        if [ -f $key ] && mokutil --test-key $key 2>&1 | grep -q 'already \(enrolled\|in\)'; then return; fi
    done
    echo "Secure Boot is on, and the key with which DKMS signs is not enrolled (see mokutil --import)"
}

fetch_for() {
    on "$1" fetch "$2" "$3" >&2 && printf '%s %s\n' "$1" "$4" >>"$STEP/places" || return
    [ "$1" != here ] || echo "/var/cache/fleetcuda/$FC_RUN-$FC_STEP" >>"$RUN/aside"
}

install_for() { : >"$STEP/began-$1" && on "$1" install_kept new; }

paths() { each_change fetch_for; }
act() { each_change install_for; }

await_undo() {
    [ -f "$STEP/places" ] || return 0
    while read -r place _; do
        [ "$place" = here ] || is_running "$place" || { echo "container $place moved with it, and is stopped: start it first" && return 1; }
    done <"$STEP/places"
}

# The machine itself comes first, since a container that cannot be reached must not keep it on the new driver.
unact() {
    [ -f "$STEP/places" ] || return 0
    while read -r place added; do
        [ ! -e "$STEP/began-$place" ] || on "$place" install_kept old $added || return
    done <"$STEP/places"
}

state() { on here driver_packages | sed "s/ /$TAB/"; }
