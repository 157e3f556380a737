# shellcheck shell=sh disable=SC2154,SC2034
# Writes a CDI spec for the driver that is installed now. The proof is a container that gets its GPUs through it.

# Sets $runtime, and the arguments that ask it for GPUs through CDI.
with_cdi() {
    if runtime=podman && command -v podman >/dev/null; then
        "$@" --device nvidia.com/gpu=all
    elif runtime=docker && system_docker_is_up && engine info --format '{{.CDISpecDirs}}' 2>/dev/null | grep -q cdi; then
        "$@" --device nvidia.com/gpu=all
    elif system_docker_is_up && engine info --format '{{.Runtimes}}' | grep -q nvidia; then
        "$@" --runtime nvidia --env NVIDIA_VISIBLE_DEVICES=nvidia.com/gpu=all
    else
        return 1
    fi
}

inspect() {
    find_toolkit || return 0
    with_cdi : || emit refuse "no engine here reads CDI specs, so no container could prove a new one"
    if [ ! -f "$A_FILE" ]; then
        emit before "no $A_FILE"
    elif gone=$(gone_from_spec "$A_FILE" | head -n 1) && [ -n "$gone" ]; then
        emit before "$A_FILE names $gone, which is gone"
    else
        emit holds
    fi
}

paths() { printf '%s\n' "$A_FILE" "$A_FILE.fleetcuda-new"; }

act() {
    find_toolkit >/dev/null && spec=$(timeout "$FC_TIMEOUT" "$CTK" cdi generate --format "${A_FILE##*.}") || return
    lines "$spec" | replace_file "$A_FILE" 644 && with_cdi gpu_container_runs
}
