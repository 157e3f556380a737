# shellcheck shell=sh disable=SC2154
# GPUs as the PCI bus and the driver see them.

# A container sees its node's bus, whether or not it was given a GPU.
if [ -e /dev/nvidiactl ] || ! { [ -e /run/systemd/container ] || [ -e /.dockerenv ] ||
    grep -qas container= /proc/1/environ; }; then
    grep -ls 0x10de /sys/bus/pci/devices/*/vendor | while read -r file; do
        device=${file%/*}
        read -r class <"$device/class"
        read -r id <"$device/device"
        case $class in 0x03*) ;; *) continue ;; esac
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
stuck=$(grep -hs '(nvidia-smi) D ' /proc/[0-9]*/stat | awk -v patience="$FC_SECONDS" '
    BEGIN { getline uptime <"/proc/uptime" }
    uptime - $22 / 100 >= patience { print $1; exit }')
if [ -n "$stuck" ]; then
    emit gap "an earlier nvidia-smi is stuck in the driver, so no other was started"
    exit 0
fi

query() { "$real" --query-gpu="index,driver_version,memory.total,pci.device_id,$1" --format=csv,noheader,nounits 2>&1; }
kind=gpu
answer=$(query compute_cap,name)
status=$?
if [ "$status" = 2 ]; then
    kind=old-gpu # drivers before 510 do not know compute_cap
    answer=$(query name)
    status=$?
fi
[ "$status" = 0 ] || kind="smi-failed"
printf '%s\n' "$answer" | while read -r line; do emit "$kind" "$line"; done
