# shellcheck shell=sh disable=SC2154,SC2086
# Has Proxmox pass $A_DEVICES to a container by devN keys, in place of any lines that mount them, and restarts it.
#
# Proxmox's file system knows no owners, modes or links, so the config is copied and written back in place.

CONFIG=/etc/pve/lxc/$A_CONTAINER.conf

# What follows the first heading belongs to snapshots.
live_config() { sed '/^\[/,$d' "$CONFIG"; }
is_passed() { live_config | grep -qE "^dev[0-9]+: *(.*,)?(path=)?$1(,|\$)"; }
numbers() { within_place "$1" stat -L -c '%F %t %T' "$2" 2>/dev/null </dev/null; }

inspect() {
    needs_root && return
    is_running "$A_CONTAINER" || emit refuse "container $A_CONTAINER is not running"
    ! live_config | grep -q '^lock:' || emit refuse "Proxmox has locked container $A_CONTAINER"
    faults=$(for device in $A_DEVICES; do
        is_passed "$device" && [ -c "$device" ] && [ "$(numbers here "$device")" = "$(numbers "$A_CONTAINER" "$device")" ] ||
            emit before "$A_CONTAINER has no working devN key for $device"
    done)
    if [ -n "$faults" ]; then lines "$faults"; else emit holds; fi
}

paths() { cat "$CONFIG" >"$STEP/config"; }

# Proxmox may keep a new key pending until the restart, so all keys are chosen before any is set.
new_keys() {
    number=0
    for device in $A_DEVICES; do
        is_passed "$device" && continue
        while grep -q "^dev$number:" "$CONFIG"; do number=$((number + 1)); done
        echo "--dev$number $device,mode=0666"
        number=$((number + 1))
    done
}

act() {
    sh -c "$A_MAKE_DEVICES" >/dev/null
    for device in $A_DEVICES; do [ -c "$device" ] || die "the node cannot make $device"; done
    for device in $A_DEVICES; do
        awk -v device="$device" '/^\[/ { past = 1 } past || !($0 ~ "^lxc\\.mount\\.entry *[:=] *" device " ")' "$CONFIG" >"$STEP/edited" &&
            cat "$STEP/edited" >"$CONFIG" || return
    done
    keys=$(new_keys)
    [ -z "$keys" ] || pct set "$A_CONTAINER" $keys || return
    : >"$STEP/restarted" && pct reboot "$A_CONTAINER" </dev/null && await_container "$A_CONTAINER"
}

unact() {
    if ! cmp -s "$STEP/config" "$CONFIG"; then
        cat "$CONFIG" >"$RUN/overwritten-$FC_STEP.conf" && cat "$STEP/config" >"$CONFIG" || return
    fi
    [ -e "$STEP/restarted" ] || return 0
    if is_running "$A_CONTAINER"; then
        pct reboot "$A_CONTAINER"
    else
        [ -e "$STEP/acted" ] || pct start "$A_CONTAINER"
    fi </dev/null
}

state() { printf '%s\t%s\n' "$CONFIG" "$(cksum <"$CONFIG")"; }
