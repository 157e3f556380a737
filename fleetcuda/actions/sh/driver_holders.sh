# shellcheck shell=sh disable=SC2154,SC2086,SC2015,SC2034
# Finds what has the driver open, and stops and starts it.
#
# A holder is service:NAME, ID/service:NAME in a Proxmox container, docker:NAME, podman:NAME, or process:PID:NAME.
# Only those in $A_HOLDERS are ever stopped, and none of them is a process. $STOPPED lists those to start again.

STOPPED=$RUN/stopped-holders
# Those that were up before a move began. A package's scripts, or the new driver, may end them.
WERE_UP=$RUN/holders-that-were-up

engine_user='' engine_seconds=600

# That holds for a unit from systemd-run, and for a container that was started with --rm.
is_gone_once_stopped() {
    case $1 in
    *service:*) tell 'show -p Transient' "$1" | grep -q =yes ;;
    *) runtime=${1%%:*} && engine container inspect --format '{{.HostConfig.AutoRemove}}' "${1#*:}" | grep -q true ;;
    esac
} 2>/dev/null

holders() {
    for pid in $(gpu_holders); do
        cgroup=$(tail -n 1 "/proc/$pid/cgroup") || continue
        container=$(echo "$cgroup" | sed -n -E 's#.*/lxc(/|\.payload[./])([0-9]+).*#\2/#p')
        service=$(echo "$cgroup" | sed -n -E 's#.*/system\.slice/(.*/)?([^/]+)\.service(/.*)?$#\2#p')
        id=$(echo "$cgroup" | grep -oE '[0-9a-f]{64}' | tail -n 1)
        case $service in ssh* | cron* | atd | slurm* | *getty* | kubelet | containerd | docker | pve-container*) service= ;; esac
        case $cgroup in *libpod*) runtime=podman ;; *) runtime=docker ;; esac
        if [ -n "$id" ] && [ -z "$container" ] && name=$(engine container inspect --format '{{.Name}}' "$id"); then
            holder=$runtime:${name#/}
        else
            holder=${service:+${container}service:$service}
        fi
        if [ -n "$holder" ] && ! is_gone_once_stopped "$holder"; then
            echo "$holder"
        else
            echo "process:$pid:$(tr -c 'A-Za-z0-9_.\n-' _ <"/proc/$pid/comm")"
        fi
    done 2>/dev/null | sort -u
}

# strangers [HOLDER...]: prints the first few holders that are not among these, and that the plan does not stop.
strangers() { holders | grep -vxF -e "$(printf '%s\n' none $A_HOLDERS "$@")" | head -n 3 | paste -sd ' ' -; }

# tell VERB HOLDER
tell() {
    case $2 in
    service:*) systemctl $1 -- "${2#*:}.service" ;;
    */service:*) pct exec "${2%%/*}" -- systemctl $1 -- "${2#*:}.service" ;;
    *)
        runtime=${2%%:*}
        [ "$1" = is-active ] || { engine "$1" "${2#*:}"; return; }
        engine container inspect --format '{{.State.Running}}' "${2#*:}" | grep -q true
        ;;
    esac </dev/null
}

# Fails with $why set. NVIDIA's own daemons stop last, and start first.
stop_holders() {
    for holder in $A_HOLDERS; do
        if ! grep -qsxF "$holder" "$STOPPED"; then
            tell is-active "$holder" >/dev/null 2>&1 || continue
            echo "$holder" >>"$STOPPED"
        fi
        tell stop "$holder" >/dev/null || { why="$holder does not stop" && return 1; }
    done
}

# A spec names the files of one version.
renew_cdi_specs() {
    for file in /etc/cdi/* /var/run/cdi/*; do
        is_nvidia_spec "$file" && [ -n "$(gone_from_spec "$file")" ] || continue
        find_toolkit >/dev/null || die "$file is stale, and there is no nvidia-ctk that root can trust"
        spec=$("$CTK" cdi generate --format "${file##*.}") && lines "$spec" | replace_file "$file" keep || exit
    done
}

# await_guest HOLDER: waits for the verdict of a container's own health check, if it has one.
await_guest() {
    runtime=${1%%:*} deadline=$(($(date +%s) + 600))
    while health=$(engine container inspect --format '{{.State.Health.Status}}' "${1#*:}" 2>/dev/null) && [ "$health" = starting ]; do
        # Podman's checks need a timer of systemd's.
        [ "$runtime" != podman ] || engine healthcheck run "${1#*:}" >/dev/null 2>&1
        [ "$(date +%s)" -lt "$deadline" ] && tell is-active "$1" && sleep 2 || return
    done
    [ "$health" != unhealthy ]
}

start_holders() {
    (renew_cdi_specs)
    renewed=$?
    stopped=$(tac "$STOPPED" 2>/dev/null)
    for holder in $stopped; do
        case $holder in *service:*) tell reset-failed "$holder" 2>/dev/null ;; esac
        tell start "$holder" >/dev/null
    done
    [ "$renewed" = 0 ] || exit
    [ -n "$stopped" ] || return 0
    sleep 3
    for holder in $stopped; do
        tell is-active "$holder" >/dev/null || die "$holder is not up again"
        case $holder in *service:*) ;; *) await_guest "$holder" || die "$holder is up again, and not healthy" ;; esac
    done
    rm "$STOPPED"
}
