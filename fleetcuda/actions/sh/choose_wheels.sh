# shellcheck shell=sh disable=SC2154,SC2086,SC2034,SC2329 # pins hold no blanks
# Finds the first of $A_CHOICES that the environment's own indexes have, as wheels. It is installed with $A_BESIDE.

# Prints the bytes of all the wheels whose addresses it reads, or fails.
WEIGH='
import os, sys, urllib.request
def size(address):
    if "://" not in address:
        return os.path.getsize(address)
    with urllib.request.urlopen(urllib.request.Request(address, method="HEAD"), timeout=20) as answer:
        return int(answer.headers["Content-Length"])
print(sum(map(size, sys.stdin.read().split())))'

# torchvision and its like have a build for each of torch's, with the same tag after the plus sign.
with_torchs_tag() {
    {
        for info in "$SITE"/torch*.dist-info; do info=${info##*/} && echo "had ${info%.dist-info}"; done | tr - ' '
        sed 's/^/gets /; s/==/ /'
    } | awk '
        { if ($1 == "had") had[$2] = $3; else gets[$2] = $3; version[$2] = $3 }
        END {
            tag = version["torch"]; sub(/^[^+]*/, "", tag)
            for (name in version) {
                if (name ~ /^torch(vision|audio)$/ && (name in gets || "torch" in gets)) sub(/(\+.*)?$/, tag, version[name])
                if (version[name] != had[name]) print name "===" version[name]
            }
        }' | sort
}

# try REQUIREMENT: sets $pins to all that would be installed for it.
try() {
    choice=$1
    with_requirements() { "$@" --only-binary :all: "$choice" $A_BESIDE; }
    pins=$("${INSTALLER}_resolve" 2>&1) && [ -n "$pins" ] && pins=$(lines "$pins" | with_torchs_tag) && [ -n "$pins" ] &&
        addresses=$("${INSTALLER}_locate" $pins 2>/dev/null) && [ "$(lines "$addresses" | wc -l)" = "$(lines "$pins" | wc -l)" ]
}

choose() {
    find_installer
    [ "$INSTALLER" != uv ] || [ -e "$A_PREFIX/.lock" ] || uv_lock=$A_PREFIX/.lock
    stage=$(as_user mktemp -d /var/tmp/fleetcuda.XXXXXX) || return
    export TMPDIR="$stage" PIP_RETRIES=1
    set -f
    for candidate in $A_CHOICES; do
        set +f
        if ! try "$candidate"; then
            # Each further choice would wait for it as long.
            case $pins in *Retrying* | *"Failed to fetch"*) emit refuse "an index of $A_PREFIX does not answer" && break ;; esac
            continue
        fi
        for pin in $pins; do emit pin "$pin"; done
        emit bytes "$(lines "$addresses" | as_user "$PYTHON" -I -c "$WEIGH" 2>/dev/null)"
        break
    done
    as_user rm -rf "$stage" ${uv_lock:+"$uv_lock"}
}

inspect() {
    inspect_environment || return 0
    check_room
    [ -z "$A_CHOICES" ] || choose
}

resolve() { with_requirements printf '%s\n'; }
