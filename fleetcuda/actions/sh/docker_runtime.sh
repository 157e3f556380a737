# shellcheck shell=sh disable=SC2154
# Names NVIDIA's runtime in the configuration of Docker's daemon.

CONFIG=/etc/docker/daemon.json

inspect() {
    find_toolkit || return 0
    if grep -qs '"nvidia" *: *{' "$CONFIG"; then emit holds; else emit before "$CONFIG has no runtime nvidia"; fi
}

paths() { printf '%s\n' "$CONFIG"; }
act() { find_toolkit >/dev/null && "$CTK" runtime configure --runtime=docker; }
