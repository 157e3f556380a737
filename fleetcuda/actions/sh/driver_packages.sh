# shellcheck shell=sh disable=SC2154,SC2086
# Moves the driver's packages on this machine and in those of its Proxmox containers that $A_PLACES lists.
# `each_change FUNCTION` calls FUNCTION PLACE MEANS NEW OLD ADDED, with what the controller has read in the simulation.

KEPT=/var/cache/fleetcuda/$FC_RUN-$FC_STEP

inspect() {
    needs_root && return
    for place in $A_PLACES; do
        if [ "$place" != here ] && ! is_running "$place"; then emit stopped "$place" && continue; fi
        on "$place" describe_change "$A_VERSION" $A_ONLY </dev/null | sed "s/$TAB/$TAB$place$TAB/"
    done
    for kernel in $(running_kernel) $A_KERNELS; do
        emit on-disk "$kernel" "$(module_on_disk "$kernel")"
        if command -v dkms >/dev/null && [ ! -e "/lib/modules/$kernel/build" ]; then emit no-headers "$kernel"; fi
    done
    describe_secure_boot
}

# receive NAME SHA256: reads a runfile on standard input. It serves this machine and all its containers.
receive() {
    (umask 077 && mkdir -p "$KEPT") && echo "$KEPT" >>"$RUN/aside" && cat >"$KEPT/$1" || return
    [ "$(sha256sum <"$KEPT/$1")" = "$2  -" ] || die "$1 did not arrive whole"
    [ -z "$A_MODULE" ] || sh "$KEPT/$1" --advanced-options | grep -q -e --allow-installation-with-running-driver ||
        die "$1 is too old to install beside a loaded module"
}

fetch_for() {
    if [ "$1" = here ]; then echo "$KEPT" >>"$RUN/aside"; else echo "$1 $KEPT" >>"$RUN/aside-in-containers"; fi
    on "$1" fetch "$2" "$3" "$4" </dev/null >&2 && printf '%s\t%s\t%s\t%s\n' "$1" "$2" "${4:--}" "$5" >>"$STEP/places"
}

# install_in PLACE MEANS PINS new|old NAME...
install_in() {
    place=$1 means=$2 input=/dev/null
    case $3 in runfile=*) input=$KEPT/NVIDIA-Linux-$(uname -m)-${3#*=}.run ;; esac
    shift 3
    on "$place" install_kept "$means" "$@" <"$input"
}

install_for() { : >"$STEP/began-$1" && install_in "$1" "$2" "$3" new; }

paths() { each_change fetch_for; }
act() { each_change install_for; }

await_undo() {
    [ -f "$STEP/places" ] || return 0
    while read -r place _; do
        [ "$place" = here ] || is_running "$place" || { echo "container $place moved with it, and is stopped: start it first" && return 1; }
    done <"$STEP/places"
}

# One place that fails must not keep the others on the new driver.
unact() {
    [ -f "$STEP/places" ] || return 0
    stuck=
    while IFS=$TAB read -r place means old added; do
        [ -e "$STEP/began-$place" ] || continue
        words=$(install_in "$place" "$means" "$old" old $added 2>&1) || stuck="$stuck$NL$words${NL}$place is not put back: ${words##*"$NL"}"
    done <"$STEP/places"
    [ -z "$stuck" ] || die "$stuck"
}

state() { on here describe_installation </dev/null | sed -n "s/^package$TAB//p; s/^library$TAB//p"; }
