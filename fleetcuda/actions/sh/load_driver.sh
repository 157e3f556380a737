# shellcheck shell=sh disable=SC2154,SC2086,SC2015
# Has the kernel run the module that is on the disk: by a reload, or where that fails and it is allowed, by a reboot.

inspect() {
    needs_root && return
    emit loaded "$(loaded_module)"
    [ ! -e "$RUN/unsettled" ] || emit unsettled yes
    on here describe_installation </dev/null | sed "s/$TAB/${TAB}here$TAB/"
    describe_secure_boot
    for instance in /proc/driver/nvidia/capabilities/gpu*/mig/gi*; do [ ! -e "$instance" ] || emit mig "$instance"; done
    running_guests | sed "s/^/guest$TAB/"
    for module in /sys/module/nvidia_*; do [ ! -d "$module" ] || emit module "${module##*/}"; done
    for holder in $(holders); do emit holder "$holder"; done
    for guest in $A_GUESTS; do
        ! is_gone_once_stopped "$guest" || emit refuse "$guest was started with --rm, so it would not outlive a reload"
    done
    for place in here $A_CONTAINERS; do
        within_place "$place" python3 -I -c 'import ctypes; ctypes.CDLL("libcuda.so.1").cuLaunchKernel' </dev/null >/dev/null 2>&1 &&
            emit runs-kernels "$place"
    done
}

# unload MODULE: those that depend on it go first, and are noted for loading again.
unload() {
    for dependant in "/sys/module/$1/holders"/*; do [ ! -e "$dependant" ] || unload "${dependant##*/}" || return; done
    [ ! -e "/sys/module/$1" ] || { echo "$1" >>"$STEP/modules" && rmmod "$1"; }
}

uvm_major() { sed -n 's/^ *\([0-9]*\) nvidia-uvm$/\1/p' /proc/devices; }

load_modules() {
    modprobe nvidia || return
    for module in $({ cat "$STEP/modules" 2>/dev/null; printf '%s\n' $A_MODULES; } | sort -u); do modprobe "$module" || return; done
    # These make the device files.
    timeout 120 nvidia-smi -L >/dev/null
    ! command -v nvidia-modprobe >/dev/null || nvidia-modprobe -u -c 0 ||
        { echo "nvidia-modprobe could not load nvidia-uvm, or make its device" && return 1; }
}

# Fails with $why set if the module could not be unloaded.
reload() {
    # Nothing is stopped for a reload that cannot work. For a reboot it is, so that it is also started again.
    why=$(strangers)
    [ -z "$why" ] || [ -n "${FC_MAY_REBOOT:-}" ] || { why="the plan does not stop $why, which has the driver open" && return 1; }
    stop_holders || return
    why=$(holders | head -n 3 | paste -sd ' ' -)
    [ -z "$why" ] || { why="the plan does not stop $why, which has the driver open" && return 1; }
    major=$(uvm_major)
    why=$(unload nvidia 2>&1) || { load_modules; why="the module is in use: $why" && return 1; }
    [ -n "$1" ] || return 0
    said=$(load_modules 2>&1) || die "the module $1 does not load: $said"
    # A container's device files keep the old number, and what NVIDIA's hook has mounted keeps the old version.
    if [ "$major" = "$(uvm_major)" ]; then stale=$A_HOOKED; else stale=$A_CONTAINERS; fi
    for container in $stale; do
        ! is_running "$container" || { pct reboot "$container" </dev/null && await_container "$container"; } || exit
    done
}

# Prints TOOL <tab> ID for each container and virtual machine of Proxmox's that runs.
running_guests() {
    pct list | awk '$2 == "running" { print "pct\t" $1 }'
    qm list | awk '$3 == "running" { print "qm\t" $1 }'
} 2>/dev/null </dev/null

# why_no_reboot VERSION. An undo may end any process, since whoever asked for it has just given --reboot.
why_no_reboot() {
    for kernel in $A_KERNELS; do
        [ "$(module_on_disk "$kernel")" = "$1" ] || echo "A reboot would start kernel $kernel, which has no module $1"
    done
    [ "$1" = "$A_WAS" ] || strangers $A_PROCESSES | sed -n 's/..*/The plan did not list &, so no reboot may end it/p'
}

# The reboot waits for this job's end, so that the journal has the step first.
reboot_soon() {
    running_guests >"$RUN/awaited-guests"
    cp /proc/sys/kernel/random/boot_id "$RUN/rebooting" && sync && log rebooting "$FC_STEP" "" &&
        systemd-run --quiet --no-block --collect sh -c "flock '$STATE/job' sleep 2; systemctl reboot" && emit rebooting "$why"
}

# switch_to VERSION: no version means no module.
switch_to() {
    if [ -n "${FC_MAY_REBOOT:-}" ] && obstacle=$(why_no_reboot "$1" | grep -m 1 .); then
        FC_MAY_REBOOT='' FC_WHY_NO_REBOOT=$obstacle
    fi
    if [ "$(loaded_module)" = "$1" ] || reload "$1"; then
        finish_switch
    elif [ -n "${FC_MAY_REBOOT:-}" ] && [ -n "$1" ]; then
        reboot_soon
    else
        (start_holders)
        die "$why. ${FC_WHY_NO_REBOOT:---reboot allows a reboot instead}"
    fi
}

act() {
    on_disk=$(module_on_disk)
    [ "$on_disk" = "$A_VERSION" ] || die "the module on the disk is ${on_disk:-absent}, and not $A_VERSION"
    [ ! -f "$WERE_UP" ] || cat "$WERE_UP" >"$STOPPED"
    switch_to "$A_VERSION"
}

carry_on() { finish_switch; }

finish_switch() {
    start_holders
    rm -f "$RUN/unsettled"
    [ -f "$RUN/awaited-guests" ] || return 0
    down=$(grep -vxF -e "$(echo none; running_guests)" "$RUN/awaited-guests" | cut -f 2 | paste -sd ' ' -)
    rm "$RUN/awaited-guests"
    [ -z "$down" ] || die "$down ran before the reboot, and does not start"
}

# A rollback must not put the old packages under a module that it then cannot unload.
await_undo() {
    [ "$(loaded_module)" != "$A_WAS" ] && [ -z "${FC_MAY_REBOOT:-}" ] && grep -q "${TAB}verified$TAB$FC_STEP$TAB" "$RUN/log" || return 0
    why=$(strangers)
    [ -z "$why" ] || { echo "$why has the driver open, and was not in the plan: stop it first, or add --reboot" && false; }
}

# The packages have been put back by now.
unact() {
    if [ -n "$A_WAY_BACK" ] || [ "$(loaded_module)" != "$A_WAS" ]; then
        [ -z "$A_WAS" ] || [ "$(module_on_disk)" = "$A_WAS" ] || die "the module $A_WAS is no longer on the disk"
    fi
    # After a run that was proven, what is down is so by someone's choice.
    grep -q "${TAB}done$TAB" "$RUN/log" || [ ! -f "$WERE_UP" ] || cat "$WERE_UP" >"$STOPPED"
    rm -f "$WERE_UP"
    switch_to "$A_WAS"
}
