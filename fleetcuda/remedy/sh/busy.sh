# shellcheck shell=sh disable=SC2154
# Are the GPUs at work? An empty process list does not mean idle, so memory in use counts too.

smi=$(PATH=$FC_CALLER_PATH:$PATH && command -v nvidia-smi) && [ -e /proc/driver/nvidia ] || exit 0
trusted "$smi" || { emit unknown "others can change $smi"; exit 0; }
ask() { ask_smi 20 "$real" "$1" && [ "$status" = 0 ] && printf '%s\n' "$answer"; }
if ! smi_is_stuck 20 && processes=$(ask --query-compute-apps=pid,process_name) && memory=$(ask --query-gpu=memory.used); then
    printf '%s\n' "$processes" | sed -n "s/^[0-9][0-9]*, /process$TAB/p"
    printf '%s\n' "$memory" | sed "s/^/memory$TAB/"
else
    emit unknown "nvidia-smi does not answer"
fi
