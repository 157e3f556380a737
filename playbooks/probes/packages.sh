# shellcheck shell=sh
# CUDA's system packages.

set -- 'cuda*' 'libnvvm*' 'libcurand*' 'libcublas*' 'libcusparse*' 'libcusolver*' 'nvidia-cuda-*'
if [ -s /var/lib/dpkg/status ]; then
    emit manager apt
    # shellcheck disable=SC2016
    dpkg-query -W -f '${db:Status-Status}\t${Package}\t${Version}\n' "$@" 2>/dev/null |
        sed -n "s/^installed$TAB/package$TAB/p"
elif command -v rpm >/dev/null; then
    emit manager dnf
    rpm -qa --nodigest --nosignature --qf 'package\t%{NAME}\t%{VERSION}\n' "$@"
fi
