# shellcheck shell=sh disable=SC2154
# Has systemd read its units again, unless that would take the GPUs from a running container.
#
# NVIDIA's older hook gives a container its devices behind systemd's back. At a reload systemd applies its own list of
# the container's devices again, and a GPU that is not on it is lost until the container is started anew.

# Prints the scope of the first container that has a GPU which systemd does not know of.
container_at_risk() {
    systemctl list-units --plain --no-legend --type=scope 'docker-*' 'libpod-*' 'crio-*' 'cri-containerd-*' |
        while read -r scope _; do
            [ "$(systemctl show -p DevicePolicy --value -- "$scope")" != auto ] || continue
            file=$(grep -lsF "/$scope" /proc/[0-9]*/cgroup | head -n 1)
            [ -n "$file" ] && [ -e "${file%/*}/root/dev/nvidiactl" ] || continue
            systemctl show -p DeviceAllow --value -- "$scope" | allows_gpus || { echo "$scope" && break; }
        done
}

# systemd passes over a device whose name in /dev/char does not exist.
allows_gpus() {
    while read -r device access; do
        case $access in *w*) ;; *) continue ;; esac
        case $device in
        'char-*' | char-195 | char-nvidia* | /dev/nvidiactl) return 0 ;;
        /dev/char/195:255) [ ! -e "$device" ] || return 0 ;;
        esac
    done
    return 1
}

# Prints why there must be no reload, if this step needs one.
why_no_reload() {
    [ -n "${A_RELOAD:-}" ] && scope=$(container_at_risk) && [ -n "$scope" ] || return 0
    echo "\`$A_RELOAD\` would take the GPUs from the container in $scope: stop it first, or give it its GPUs through CDI"
}

await_undo() { why=$(why_no_reload) && [ -z "$why" ] || { echo "$why" && false; }; }
settle() { ${A_RELOAD:-:}; }
