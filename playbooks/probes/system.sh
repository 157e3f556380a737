# shellcheck shell=sh disable=SC2154
# The operating system, kernel and C library, and the machine's size.

for file in /etc/os-release /usr/lib/os-release; do
    [ -r "$file" ] || continue
    while IFS= read -r line || [ -n "$line" ]; do
        value=${line#*=} value=${value#[\"\']}
        case $line in ID=* | ID_LIKE=* | PRETTY_NAME=*) emit os "${line%%=*}" "${value%%[\"\']*}" ;; esac
    done <"$file"
    break
done
if account "$FC_UID"; then emit user "$user"; fi
kernel=$(uname -rm)
emit kernel "${kernel% *}" "${kernel##* }"
if glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null); then emit glibc "${glibc#glibc }"; fi

# In a container, or under a limit, less is there than the kernel reports.
cores=$(nproc 2>/dev/null) || cores=$(getconf _NPROCESSORS_ONLN)
emit cores "$cores"
if read -r _ kib _ </proc/meminfo; then emit memory "${kib}K"; fi
for file in /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes; do
    if read -r bytes 2>/dev/null <"$file"; then emit memory "$bytes"; fi
done
