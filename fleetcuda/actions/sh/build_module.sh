# shellcheck shell=sh disable=SC2154
# Has DKMS build the driver for one kernel.

registered() { dkms status 2>/dev/null | sed -n -E 's/^(nvidia[a-z0-9-]*)(\/|, )([0-9.]+)[,:].*/\1\/\3/p' | grep -m 1 -F "/$A_VERSION"; }

inspect() {
    needs_root && return
    on here describe_installation </dev/null | sed "s/$TAB/${TAB}here$TAB/"
    describe_secure_boot
    [ -n "$(registered)" ] || emit refuse "DKMS does not know driver $A_VERSION, so it must be installed again for $A_KERNEL"
    if [ "$(module_on_disk "$A_KERNEL")" = "$A_VERSION" ]; then emit holds; else emit before "kernel $A_KERNEL has no nvidia.ko $A_VERSION"; fi
}

paths() { registered >"$STEP/module"; }
act() { timeout "$FC_TIMEOUT" dkms install "$(cat "$STEP/module")" -k "$A_KERNEL"; }
unact() { [ "$(module_on_disk "$A_KERNEL")" != "$A_VERSION" ] || dkms uninstall "$(cat "$STEP/module")" -k "$A_KERNEL"; }
state() { printf '%s\t%s\n' "the module for $A_KERNEL" "$(module_on_disk "$A_KERNEL")"; }
