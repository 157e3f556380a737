# shellcheck shell=sh disable=SC2154,SC2034
# The containers of Docker and Podman, and NVIDIA's container toolkit. A container's command, labels and variables hold
# secrets, so only the listed fields leave the target.

# `inspect` prints one value on a line. Each wanted one becomes a record with its path, and its value as JSON.
pick_fields() {
    FC_PREFIX="field$TAB$runtime$TAB$engine_user$TAB" awk '
        function put(name, text) { print ENVIRON["FC_PREFIX"] number "\t" name "\t" text }
        { sub(/^[ \t]*/, ""); sub(/,$/, ""); key = "" }
        match($0, /^"[^"]*": /) { key = substr($0, 2, RLENGTH - 4); $0 = substr($0, RLENGTH + 1) }
        /^[[{]$/ { if (++depth == 2) number++; path[depth] = path[depth - 1] (key == "" ? "" : "." key); next }
        /^[]}]$/ { depth--; next }
        { name = path[depth] (key == "" ? "" : "." key) }
        name ~ /^\.(Id|Name|Created|Image|RestartCount|Config\.Image|Mounts\.Destination|State\.(Status|Pid|ExitCode|OOMKilled|StartedAt|FinishedAt|Health(check)?\.Status))$/ ||
            name ~ /^\.HostConfig\.(Runtime|Privileged|PidMode|RestartPolicy\.Name|DeviceRequests\.(Driver|Capabilities|DeviceIDs))$/ ||
            name ~ /^\.Config\.Labels\.(com\.docker\.compose\.(project|service|container-number|oneoff)|io\.kubernetes\.pod\.name)$/ ||
            name == ".HostConfig.Devices.PathOnHost" && /nvidia/ { put(name, $0) }
        name == ".State.Error" && $0 != "\"\"" { put(name, "true") }
        name == ".Config.Env" && match($0, /^"[A-Za-z_]+=/) {
            variable = substr($0, 2, RLENGTH - 2)
            if (index(" " ENVIRON["FC_VARIABLES"] " ", " " variable " ") || variable ~ /^(NVIDIA_(VISIBLE_DEVICES|REQUIRE_CUDA|DISABLE_REQUIRE)|CUDA_VERSION)$/) put(name, $0)
        }
        name == ".Config.CreateCommand" && /^"(--device=)?nvidia\.com\/gpu=|^"--gpus/ { put("cdi", "true") }
        name ~ /^\.(Path|Args)$/ && /[" \/](vllm|sglang|llama-server|tritonserver|text-generation-launcher|torchrun)[" .]/ { put("server", "true") }'
}

# A daemon can hang at any request, so each gets a third of the time.
ask() {
    answer=$(engine "$@" 2>/dev/null) && return
    status=$?
    # A container may have gone since it was listed.
    case $status:$1:$answer in 1:container:?* | 125:container:?*) return 0 ;; 137:*) ;; *) answer=$(engine ps -q 2>&1 | tail -n 1) ;; esac
    emit failure "$runtime" "$engine_user" "$status" "$(printf %.300s "$answer" | tr '\t\n' '  ')"
    return 1
}

# shellcheck disable=SC2086 # ids hold no blanks
describe_engine() {
    emit engine "$runtime" "$engine_user"
    ask ps --all --quiet || return
    [ -z "$answer" ] || { ask container inspect $answer && printf '%s\n' "$answer" | pick_fields; } || return
    # shellcheck disable=SC2016
    [ "$runtime" != docker ] || { ask info --format '{{range $name, $_ := .Runtimes}}{{$name}} {{end}}' && emit runtimes docker "$engine_user" "$answer"; }
}

# Engines answer side by side, so that one that hangs costs no other. Each prints in one piece.
start_describing() {
    { described=$(describe_engine); printf '%s\n' "$described" | while IFS= read -r line; do printf '%s\n' "$line"; done; } &
    false
}

cd / || exit
engine_seconds=$(((FC_SECONDS + 2) / 3))
emit now "$(date +%s)"
for each in $FC_RUNTIMES; do each_engine "$each" start_describing; done
# A Docker that is off matters if it has containers with GPUs.
case $FC_RUNTIMES in *docker*)
    if command -v dockerd >/dev/null && ! system_docker_is_up &&
        grep -qsE '"gpu"|nvidia' /var/lib/docker/containers/*/hostconfig.json; then
        emit engine docker "" && emit failure docker "" off ""
    fi
    ;;
esac
if [ "$FC_UID" != 0 ] && [ -d /run/libpod ]; then emit note "root's Podman containers were not judged: set sudo = true"; fi

for program in nvidia-ctk nvidia-container-runtime-hook nvidia-container-runtime; do
    if command -v "$program" >/dev/null; then emit program "$program"; fi
done
for file in /usr/share/containers/oci/hooks.d/*nvidia* /etc/containers/oci/hooks.d/*nvidia*; do
    [ ! -e "$file" ] || emit program podman-hook
done
if grep -qsE '^[[:space:]]*no-cgroups[[:space:]]*=[[:space:]]*true' /etc/nvidia-container-runtime/config.toml; then emit no-cgroups true; fi
if read -r _ outer _ </proc/self/uid_map && [ "$outer" != 0 ]; then emit user-namespace true; fi

for file in /etc/cdi/* /var/run/cdi/*; do
    is_nvidia_spec "$file" || continue
    emit spec "$file"
    gone_from_spec "$file" | while IFS= read -r path; do emit gone "$file" "$path"; done
done

if [ -d /run/systemd/system ]; then containers_at_risk | sed "s/^/at-risk$TAB/"; fi
wait
