# shellcheck shell=sh disable=SC2154
# GPUs as the PCI bus and the driver see them.

# A container sees its node's bus, whether or not it was given a GPU.
if [ -e /dev/nvidiactl ] || ! { [ -e /run/systemd/container ] || [ -e /.dockerenv ] ||
    grep -qas container= /proc/1/environ; }; then
    # shellcheck disable=SC2013 # an address holds no blanks
    for file in $(grep -ls 0x10de /sys/bus/pci/devices/*/vendor); do
        device=${file%/*}
        read -r class <"$device/class"
        read -r id <"$device/device"
        case $class in 0x03*) ;; *) continue ;; esac
        [ ! -e "$device/physfn" ] || continue
        real_folder "$device/driver"
        emit pci "${device##*/}" "$id" "${real##*/}"
    done
fi
if read -r line 2>/dev/null </proc/driver/nvidia/version; then emit module "$line"; fi

smi=$(PATH=$FC_CALLER_PATH:$PATH:/usr/lib/wsl/lib && command -v nvidia-smi) || exit 0
if ! trusted "$smi"; then
    emit smi-skipped "$smi was not run: others can change it, or a folder above it"
    exit 0
fi

# One that is stuck in the driver cannot be killed, and each further one would stick too.
# One that merely watches the GPUs waits there as well, but wakes up.
waiting=$(grep -hs '(nvidia-smi) D ' /proc/[0-9]*/stat)
[ -z "$waiting" ] || waiting=$(printf '%s\n' "$waiting" | awk -v patience="$FC_SECONDS" '
    BEGIN { getline uptime <"/proc/uptime" }
    uptime - $22 / 100 >= patience { print $1; exit }')
wakings() { grep -s ctxt_switches "/proc/$waiting/status"; }
if [ -n "$waiting" ] && before=$(wakings) && sleep 1 && [ "$(wakings)" = "$before" ]; then
    emit smi-stuck "$waiting"
    emit gap "an earlier nvidia-smi is stuck in the driver, so no other was started"
    exit 0
fi

# It gets less time than this probe, so that a hang is a fact and not the loss of all facts. It may be
# past killing, so it holds no pipe but the one to a reader that gives up.
patience=$((FC_SECONDS * 3 / 4))
within() { if command -v timeout >/dev/null; then timeout -s KILL "$patience" "$@"; else "$@"; fi; }
query() {
    answer=$( (
        {
            within "$real" --query-gpu="index,driver_version,memory.total,pci.device_id,$1,utilization.gpu" \
                --format=csv,noheader,nounits
            echo "${NL}status $?"
        } 2>&1 &
    ) | within cat)
    case $answer in *"${NL}status "*) status=${answer##*status } ;; *) status=137 ;; esac
    answer=${answer%"${NL}status "*}
}
kind=gpu
query compute_cap,name
if [ "$status" = 2 ]; then
    kind=old-gpu # drivers before 510 do not know compute_cap
    query name
fi
if [ "$status" = 137 ]; then
    emit smi-hung "$patience"
    exit 0
fi
[ "$status" = 0 ] || kind="smi-failed"
emit smi-status "$status"
printf '%s\n' "${answer%"$NL"}" | while read -r line; do emit "$kind" "$line"; done
