# shellcheck shell=sh disable=SC2154,SC2034
# Restarts Docker's daemon. The containers that ran before must run afterwards, and a new one must get a GPU.

runtime=docker

inspect() {
    systemctl cat docker.service >/dev/null 2>&1 || emit refuse "Docker does not run as docker.service"
    [ "$FC_UID" = 0 ] || emit needs_root "service docker"
    why_no_restart | while IFS= read -r why; do emit refuse "$why"; done
    for name in $(engine ps --format '{{.Names}}' 2>/dev/null); do emit running "$name"; done
}

# shellcheck disable=SC2046 # ids hold no blanks
why_no_restart() {
    [ "$(engine info --format '{{.LiveRestoreEnabled}}')" != true ] || return 0
    engine container inspect --format '{{if .HostConfig.AutoRemove}}{{.Name}}{{end}}' $(engine ps --quiet) |
        sed -n 's|^/\(.*\)|a restart of Docker would remove \1, which was started with --rm|p'
} 2>/dev/null

await_undo() { why=$(why_no_restart) && [ -z "$why" ] || { echo "$why" && false; }; }

# Docker itself starts again only those with a restart policy. The list outlives a daemon that does not come back.
restart_docker() {
    [ -e "$RUN/awaited-containers" ] || engine ps --quiet >"$RUN/awaited-containers" 2>/dev/null
    systemctl reset-failed docker.service docker.socket 2>/dev/null
    systemctl restart docker.service || die "Docker does not start: see journalctl -u docker"
    while IFS= read -r id; do
        engine start "$id" >/dev/null 2>&1 || die "the container $id was running, and does not start again"
    done <"$RUN/awaited-containers"
    rm "$RUN/awaited-containers"
}

act() {
    restart_docker && gpu_container_runs --runtime nvidia --env NVIDIA_VISIBLE_DEVICES=all && gpu_container_runs --gpus all
}

unact() { restart_docker; }
