# shellcheck shell=sh disable=SC2154,SC2086,SC2015
# Has the kernel run the module that is on the disk: by a reload, or where that fails and it is allowed, by a reboot.
#
# A holder is service:NAME, ID/service:NAME in a Proxmox container, docker:NAME, podman:NAME, or process:PID:NAME.
# Only those in $A_HOLDERS are ever stopped, and none of them is a process. $STOPPED lists those to start again.

STOPPED=$RUN/stopped-holders

# shellcheck disable=SC2034
engine_user='' engine_seconds=600

# That holds for a unit from systemd-run, and for a container that was started with --rm.
is_gone_once_stopped() {
    case $1 in
    *service:*) tell 'show -p Transient' "$1" | grep -q =yes ;;
    *) runtime=${1%%:*} && engine container inspect --format '{{.HostConfig.AutoRemove}}' "${1#*:}" | grep -q true ;;
    esac
} 2>/dev/null

holders() {
    for pid in $(gpu_holders); do
        cgroup=$(tail -n 1 "/proc/$pid/cgroup") || continue
        container=$(echo "$cgroup" | sed -n -E 's#.*/lxc(/|\.payload[./])([0-9]+).*#\2/#p')
        service=$(echo "$cgroup" | sed -n -E 's#.*/system\.slice/(.*/)?([^/]+)\.service(/.*)?$#\2#p')
        id=$(echo "$cgroup" | grep -oE '[0-9a-f]{64}' | tail -n 1)
        case $service in ssh* | cron* | atd | slurm* | *getty* | kubelet | containerd | docker | pve-container*) service= ;; esac
        case $cgroup in *libpod*) runtime=podman ;; *) runtime=docker ;; esac
        if [ -n "$id" ] && [ -z "$container" ] && name=$(engine container inspect --format '{{.Name}}' "$id"); then
            holder=$runtime:${name#/}
        else
            holder=${service:+${container}service:$service}
        fi
        if [ -n "$holder" ] && ! is_gone_once_stopped "$holder"; then
            echo "$holder"
        else
            echo "process:$pid:$(tr -c 'A-Za-z0-9_.\n-' _ <"/proc/$pid/comm")"
        fi
    done 2>/dev/null | sort -u
}

inspect() {
    [ "$FC_UID" = 0 ] || emit needs_root "the driver"
    emit loaded "$(loaded_module)"
    for holder in $(holders); do emit holder "$holder"; done
    for guest in $A_GUESTS; do
        ! is_gone_once_stopped "$guest" || emit refuse "$guest was started with --rm, so it would not outlive a reload"
    done
}

# Prints the first few holders that the plan does not list.
strangers() { holders | grep -vxF -e "$(printf '%s\n' none $A_HOLDERS)" | head -n 3 | paste -sd ' ' -; }

# tell VERB HOLDER
tell() {
    case $2 in
    service:*) systemctl $1 -- "${2#*:}.service" ;;
    */service:*) pct exec "${2%%/*}" -- systemctl $1 -- "${2#*:}.service" ;;
    *)
        runtime=${2%%:*}
        [ "$1" = is-active ] || { engine "$1" "${2#*:}"; return; }
        engine container inspect --format '{{.State.Running}}' "${2#*:}" | grep -q true
        ;;
    esac </dev/null
}

# unload MODULE: those that depend on it go first, and are noted for loading again.
unload() {
    for dependant in "/sys/module/$1/holders"/*; do [ ! -e "$dependant" ] || unload "${dependant##*/}" || return; done
    [ ! -e "/sys/module/$1" ] || { echo "$1" >>"$STEP/modules" && rmmod "$1"; }
}

uvm_major() { sed -n 's/^ *\([0-9]*\) nvidia-uvm$/\1/p' /proc/devices; }

load_modules() {
    modprobe nvidia || return
    [ ! -f "$STEP/modules" ] || sort -u "$STEP/modules" | while read -r module; do modprobe "$module" || exit; done || return
    # These make the device files.
    timeout 120 nvidia-smi -L >/dev/null
    ! command -v nvidia-modprobe >/dev/null || nvidia-modprobe -u -c 0
}

# Fails with $why set if the module could not be unloaded. NVIDIA's own daemons stop last, and start first.
reload() {
    for holder in $A_HOLDERS; do
        tell is-active "$holder" >/dev/null 2>&1 || continue
        echo "$holder" >>"$STOPPED"
        tell stop "$holder" >/dev/null || { why="$holder does not stop" && return 1; }
    done
    why=$(holders | head -n 3 | paste -sd ' ' -)
    [ -z "$why" ] || { why="the plan does not stop $why, which has the driver open" && return 1; }
    major=$(uvm_major)
    why=$(unload nvidia 2>&1) || { load_modules; why="the module is in use: $why" && return 1; }
    said=$(load_modules 2>&1) || die "the module $1 does not load: $said"
    # A container's device files keep the old number.
    [ "$major" = "$(uvm_major)" ] || for container in $A_CONTAINERS; do ! is_running "$container" || pct reboot "$container" || exit; done
}

start_holders() {
    for file in /etc/cdi/* /var/run/cdi/*; do
        is_nvidia_spec "$file" && [ -n "$(gone_from_spec "$file")" ] || continue
        spec=$(nvidia-ctk cdi generate --format "${file##*.}") && lines "$spec" | replace_file "$file" keep || exit
    done
    [ -s "$STOPPED" ] || return 0
    stopped=$(tac "$STOPPED")
    for holder in $stopped; do tell start "$holder" >/dev/null; done
    sleep 3
    for holder in $stopped; do tell is-active "$holder" >/dev/null || die "$holder is not up again"; done
    rm "$STOPPED"
}

# The reboot waits for this job's end, so that the journal has the step first.
reboot_soon() {
    for container in $A_CONTAINERS; do ! is_running "$container" || echo "$container"; done >"$RUN/awaited-guests"
    cp /proc/sys/kernel/random/boot_id "$RUN/rebooting" && sync && log rebooting "$FC_STEP" "" &&
        systemd-run --quiet --no-block --collect sh -c "flock '$STATE/job' sleep 2; systemctl reboot" && emit rebooting "$why"
}

# switch_to VERSION
switch_to() {
    if [ "$(loaded_module)" = "$1" ] || reload "$1"; then
        start_holders
    elif [ -n "${FC_MAY_REBOOT:-}" ]; then
        reboot_soon
    else
        (start_holders)
        die "$why. ${FC_WHY_NO_REBOOT:---reboot allows a reboot instead}"
    fi
}

act() {
    on_disk=$(module_on_disk)
    [ "$on_disk" = "$A_VERSION" ] || die "the module on the disk is ${on_disk:-absent}, and not $A_VERSION"
    switch_to "$A_VERSION"
}

carry_on() { start_holders; }

# A rollback must not put the old packages under a module that it then cannot unload.
await_undo() {
    [ "$(loaded_module)" != "$A_WAS" ] && [ -z "${FC_MAY_REBOOT:-}" ] && grep -q "${TAB}verified$TAB$FC_STEP$TAB" "$RUN/log" || return 0
    why=$(strangers)
    [ -z "$why" ] || { echo "$why has the driver open, and was not in the plan: stop it first, or add --reboot" && false; }
}

# The packages have been put back by now.
unact() {
    [ "$(loaded_module)" = "$A_WAS" ] || [ "$(module_on_disk)" = "$A_WAS" ] || die "the module $A_WAS is no longer on the disk"
    switch_to "$A_WAS"
}
