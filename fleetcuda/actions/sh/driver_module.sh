# shellcheck shell=sh disable=SC2154
# What the actions on the driver share.

is_running() { [ "$(pct status "$1" 2>/dev/null)" = "status: running" ]; }

loaded_module() { cat /sys/module/nvidia/version 2>/dev/null; }

# module_on_disk [KERNEL]: prints its version. Debian names the file after its package.
module_on_disk() {
    find -L "/lib/modules/${1:-$(uname -r)}/" \( -name build -o -name source \) -prune -o -type f -print 2>/dev/null |
        grep -E '/nvidia(-current|-tesla|-open|-[0-9]+)*\.ko(\.[a-z]+)?$' | sort | tail -n 1 |
        while IFS= read -r file; do modinfo "$file" | sed -n 's/^version: *//p'; done
}
