# shellcheck shell=sh disable=SC2154
# What the actions on the driver share.

is_running() { [ "$(pct status "$1" 2>/dev/null)" = "status: running" ]; }

# within_place PLACE COMMAND...: runs it with a clean environment, `here` or in the Proxmox container of that id.
within_place() {
    _place=$1
    shift
    set -- env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin "$@"
    if [ "$_place" = here ]; then "$@"; else pct exec "$_place" -- "$@"; fi
}

# on PLACE FUNCTION ARGUMENT...: calls a function of package_managers/driver.sh.
on() {
    _place=$1 _module=
    shift
    [ "$_place" != here ] || _module=${A_MODULE:-}
    within_place "$_place" FC_RUN="$FC_RUN" FC_STEP="$FC_STEP" FC_MODULE="$_module" sh -c "$A_BACK_ENDS$NL"'"$@"' sh "$@"
}

needs_root() { [ "$FC_UID" != 0 ] && emit needs_root "the driver"; }

running_kernel() { cat /proc/sys/kernel/osrelease; }
loaded_module() { cat /sys/module/nvidia/version 2>/dev/null; }

# module_on_disk [KERNEL]: prints its version. Debian names the file after its package, and depmod prefers updates/.
module_on_disk() {
    find -L "/lib/modules/${1:-$(running_kernel)}/" \( -name build -o -name source \) -prune -o -type f -print 2>/dev/null |
        grep -E '/nvidia(-current|-tesla|-open|-[0-9]+)*\.ko(\.[a-z]+)?$' | sed 's|.*/updates/|~&|' | sort | tail -n 1 |
        while IFS= read -r file; do modinfo "${file#\~}" | sed -n 's/^version: *//p'; done
}

# Under Secure Boot the kernel loads only what an enrolled key has signed.
describe_secure_boot() {
    [ "$(od -An -tu1 -j4 /sys/firmware/efi/efivars/SecureBoot-* 2>/dev/null | tr -d ' ')" = 1 ] || return 0
    for key in /var/lib/shim-signed/mok/MOK.der /var/lib/dkms/mok.pub; do
        if [ -f $key ] && mokutil --test-key $key 2>&1 | grep -q 'already enrolled\|already in db\|built-in'; then
            emit secure-boot enrolled && return
        fi
    done
    emit secure-boot "not enrolled"
}

# await_container ID: waits until its systemd, if it has one, has started its services.
await_container() {
    # shellcheck disable=SC2016
    within_place "$1" timeout 120 sh -c 'case $(readlink -f /sbin/init) in *systemd) ;; *) exit ;; esac
        until [ -S /run/systemd/private ]; do sleep 0.2; done; systemctl is-system-running --wait' </dev/null >/dev/null 2>&1
    is_running "$1"
}

gpus_at_work() { timeout 60 nvidia-smi --query-compute-apps=gpu_uuid --format=csv,noheader 2>/dev/null | sort -u | grep -c ^GPU; }
