# shellcheck shell=sh disable=SC2154
# Deletes one run's backups and what it moved aside. Its plan and its log stay.

wait_for_job
require_lock
log pruned - "" || exit
if [ -f "$RUN/aside" ]; then
    while IFS= read -r path; do
        owner_above "$path" && account "$owner" && as_user rm -rf -- "$path"
    done <"$RUN/aside"
fi
if [ -f "$RUN/aside-in-containers" ]; then
    while read -r container path; do pct exec "$container" -- rm -rf -- "$path" </dev/null 2>/dev/null; done <"$RUN/aside-in-containers"
fi
emit kilobytes "$(du -sk "$RUN" | cut -f 1)"
rm -rf "$RUN/steps" "$RUN"/aside* "$RUN"/overwritten-*
