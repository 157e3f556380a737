# shellcheck shell=sh disable=SC2154
# CUDA's system packages.

describe_deb() { [ "$1" != installed ] || emit package "$2" "$3"; }

set -- 'cuda*' 'libnvvm*' 'libcurand*' 'libcublas*' 'libcusparse*' 'libcusolver*' 'nvidia-cuda-*'
find_package_manager
[ -z "$manager" ] || emit manager "$manager"
if [ "$manager" = apt ]; then
    # shellcheck disable=SC2016
    each_record describe_deb "$(dpkg-query -W -f '${db:Status-Status}\t${Package}\t${Version}\n' "$@" 2>/dev/null)"
elif [ "$manager" = dnf ]; then
    rpm -qa --nodigest --nosignature --qf 'package\t%{NAME}\t%{VERSION}\n' "$@"
fi
