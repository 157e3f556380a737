# shellcheck shell=sh disable=SC2154
# Who is at work on the GPUs, and how much of their memory is in use.

smi=$(PATH=$FC_CALLER_PATH:$PATH && command -v nvidia-smi) && [ -e /proc/driver/nvidia ] || exit 0
trusted "$smi" || { emit unknown "others can change $smi"; exit 0; }
ask() { ask_smi 20 "$real" "$1" && [ "$status" = 0 ] && printf '%s\n' "$answer"; }

# Prints `shares` if the process sees one of the container's folders, as through a mount point that both have.
# shellcheck disable=SC3013 # every sh has -ef
compare_folders() {
    printf '%s\n' "$A_FOLDERS" | while IFS= read -r folder; do
        if [ -n "$folder" ] && [ "${inside%/*}/root$folder" -ef "/proc/$1/root$folder" ]; then emit shares "$1"; fi
    done
}

if ! smi_is_stuck 20 && processes=$(ask --query-compute-apps=pid,used_memory,process_name) && memory=$(ask --query-gpu=memory.used,name); then
    [ -z "$A_CGROUP" ] || inside=$(grep -lsE "$A_CGROUP" /proc/[0-9]*/cgroup | head -n 1)
    printf '%s\n' "$processes" | tr '\t' ' ' | while IFS=', ' read -r pid mib name; do
        case $pid in '' | *[!0-9]*) continue ;; esac
        emit process "$pid" "$mib" "$name" "$(paste -sd / "/proc/$pid/cgroup" 2>/dev/null)"
        [ -z "${inside:-}" ] || compare_folders "$pid"
    done
    # Where the CPU shares the GPU's memory, the file cache counts as used.
    printf '%s\n' "$memory" | sed -E "/GH200|GB[0-9]+/d; s/,.*//; s/^/memory$TAB/"
elif [ "$FC_UID" = 0 ] && [ -z "$waiting" ] && ! ask -L >/dev/null && [ "$status" = 18 ]; then
    # After an upgrade nvidia-smi does not match the module. Whoever has a GPU open may be at work.
    emit mismatch yes
    for pid in $(gpu_holders); do
        read -r name 2>/dev/null <"/proc/$pid/comm" || continue
        emit process "$pid" 0 "$name" "$(paste -sd / "/proc/$pid/cgroup" 2>/dev/null)"
    done
else
    emit unknown "nvidia-smi does not answer"
fi
