# shellcheck shell=sh
# What can go wrong with the GPUs that NVIDIA's container toolkit hands out.

# is_nvidia_spec FILE: the engines read only files with these endings, so a backup beside them is no spec.
is_nvidia_spec() {
    case $1 in *.yaml | *.json) grep -qsE 'kind"?: *"?nvidia\.com/gpu' "$1" ;; *) return 1 ;; esac
}

# gone_from_spec FILE: prints the files that a CDI spec names, in YAML or JSON, and that do not exist.
gone_from_spec() {
    tr ',{}' '[\n*]' <"$1" | sed -n -E 's/^[- ]*"?(hostPath|path)"?: *"?(\/[^"]*)"? *$/\2/p' | sort -u | while IFS= read -r _path; do
        [ -e "$_path" ] || hidden "$_path" || printf '%s\n' "$_path"
    done
}

# NVIDIA's older hook gives a container its devices behind systemd's back. At a reload systemd applies its own list of
# the container's devices again, and a GPU that is not on it is lost until the container is started anew.
#
# Prints the scope of each container that has a GPU which systemd does not know of. Only root can see their devices.
containers_at_risk() {
    grep -HsoE '(docker|libpod|crio|cri-containerd)-[0-9a-f]+\.scope' /proc/[0-9]*/cgroup | awk -F : '!seen[$2]++' |
        while IFS=: read -r _file _scope; do
            [ -e "${_file%/*}/root/dev/nvidiactl" ] || continue
            systemctl show -p DevicePolicy,DeviceAllow --value -- "$_scope" | allows_gpus || echo "$_scope"
        done
}

# systemd passes over a device whose name in /dev/char does not exist.
allows_gpus() {
    while read -r _device _access; do
        case $_device:$_access in
        auto: | 'char-*:'*w* | char-195:*w* | char-nvidia*:*w* | /dev/nvidiactl:*w*) return 0 ;;
        /dev/char/195:255:*w*) [ ! -e "$_device" ] || return 0 ;;
        esac
    done
    return 1
}
