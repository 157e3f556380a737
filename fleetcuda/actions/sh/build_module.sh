# shellcheck shell=sh disable=SC2154
# Has DKMS build the driver for one kernel.

registered() { dkms status 2>/dev/null | sed -n -E 's/^(nvidia[a-z0-9-]*)(\/|, )([0-9.]+)[,:].*/\1\/\3/p' | sort -uV | tail -n 1; }

inspect() {
    [ "$FC_UID" = 0 ] || emit needs_root "the driver"
    [ -n "$(registered)" ] || emit refuse "DKMS does not know the driver, so it must be installed again for $A_KERNEL"
    if [ -n "$(module_on_disk "$A_KERNEL")" ]; then emit holds; else emit before "kernel $A_KERNEL has no nvidia.ko"; fi
}

paths() { registered >"$STEP/module"; }
act() { timeout "$FC_TIMEOUT" dkms install "$(cat "$STEP/module")" -k "$A_KERNEL"; }
unact() { [ -z "$(module_on_disk "$A_KERNEL")" ] || dkms uninstall "$(cat "$STEP/module")" -k "$A_KERNEL"; }
state() { printf '%s\t%s\n' "the module for $A_KERNEL" "$(module_on_disk "$A_KERNEL")"; }
