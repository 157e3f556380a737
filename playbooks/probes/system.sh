# shellcheck shell=sh disable=SC2154
# The operating system, kernel and C library.

for file in /etc/os-release /usr/lib/os-release; do
    [ -r "$file" ] || continue
    sed -n -E "s/^(ID|ID_LIKE|PRETTY_NAME)=[\"']?([^\"']*).*/os$TAB\\1$TAB\\2/p" "$file"
    break
done
if account "$FC_UID"; then emit user "$user"; fi
emit kernel "$(uname -r)" "$(uname -m)"
if glibc=$(getconf GNU_LIBC_VERSION 2>/dev/null); then emit glibc "${glibc#glibc }"; fi
