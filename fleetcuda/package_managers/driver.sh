# shellcheck shell=sh disable=SC2154,SC2086,SC2016 # package names hold no blanks and no globs
# Tells who has installed the driver, and hands its changes to the back end for that means: apt, dnf or runfile.
# With those three files it needs no other, since a node also sends them into its containers.
#
# A back end defines these functions, with its own name in front. A pin is NAME=VERSION.
#   packages            prints NAME VERSION for each package of the driver
#   offers WANTED NAME...  prints NAME VERSION for those that are to be had for that version or branch, the newest first
#   simulate PIN...     says what their install would do
#   fetch NEW OLD       puts both lists of pins into $KEPT, so that neither direction needs the network
#   install new|old NAME...  installs what was fetched, and removes these packages
#   held, hold NAME..., release NAME...  for the packages that upgrades leave alone

export LC_ALL=C
KEPT=/var/cache/fleetcuda/$FC_RUN-$FC_STEP

say() { (IFS='	' && printf '%s\n' "$*"); }

libcuda_files() {
    ldconfig -p | sed -n 's/^.libcuda\.so\.1 (libc6,[^,)]*64.* => //p' | grep -v -e /compat/ -e /stubs/ |
        xargs -r readlink -f | sort -u
}

# Reads NAME VERSION, and passes on the packages that have a driver's version, or that hold a module for one kernel.
of_the_driver() {
    awk '$1 ~ /nvidia|cuda|libnv/ && ($2 ~ /^([0-9]+:)?[3-9][0-9][0-9]\.[0-9]+(\.[0-9]+)?([-+~]|$)/ || $1 ~ /^linux-modules-/)'
}

# Says what shows who has installed the driver, and sets $means to the back end that it points to.
describe_installation() {
    means=runfile
    [ -z "$(ls /run/nvidia/driver 2>/dev/null)" ] || say operator /run/nvidia/driver
    for sign in /var/lib/nvidia/log /usr/bin/nvidia-uninstall; do [ ! -e $sign ] || say runfile $sign; done
    for file in $(libcuda_files); do
        if package=$(dpkg-query -S "$file" 2>/dev/null || dpkg-query -S "${file#/usr}" 2>/dev/null); then
            say library "$file" apt "${package%%:*}"
        elif package=$(rpm -qf --qf '%{NAME}' "$file" 2>/dev/null); then
            say library "$file" dnf "$package"
        else
            say library "$file" "" ""
        fi
    done
    for manager in apt dnf; do
        packages=$("${manager}_packages" 2>/dev/null | tr ' ' '\t' | sed 's/^/package	/' | grep .) || continue
        printf '%s\n' "$packages" && say manager $manager && means=$manager
    done
}

# Reads names, and prints a line for each with the names that it may have in the branch $1, the likeliest first.
names_in_branch() {
    awk -v branch="$1" '{
        arch = match($1, /:i386$|\.i686$/) ? substr($1, RSTART) : ""
        renamed = plain = substr($1, 1, length($1) - length(arch))
        sub(/-[3-9][0-9][0-9]/, "-" branch, renamed); sub(/-[3-9][0-9][0-9]/, "", plain)
        joined = plain; if (!sub(/fabric-manager/, "fabricmanager", joined)) sub(/fabricmanager/, "fabric-manager", joined)
        print renamed arch, plain arch, plain "-" branch arch, joined arch }'
}

# describe_change WANTED [NAME...]: simulates a move of these packages, or of all that the driver has.
describe_change() {
    wanted=$1
    shift
    describe_installation
    [ $means != runfile ] || { say machine "$(uname -m)" && return; }
    names=$({ if [ $# = 0 ]; then "${means}_packages"; else printf '%s\n' "$@"; fi; } | names_in_branch "${wanted%%.*}")
    pins=$({ "${means}_offers" "$wanted" $names; echo; printf '%s\n' "$names"; } | awk '
        !NF { are_names = 1 }
        !are_names && !($1 in offer) { offer[$1] = $2 }
        are_names { for (i = 1; i <= NF; i++) if ($i in offer) { print $i "=" offer[$i]; next } }' | sort -u)
    for pin in $pins; do say offered "${pin%%=*}" "${pin#*=}"; done
    [ -z "$pins" ] || "${means}_simulate" $pins 2>&1 | tr '\t' ' ' | sed 's/^/simulation	/'
    [ $means != dnf ] || dnf_everything | tr ' ' '\t' | sed 's/^/installed	/'
}

names_of() { "${1}_packages" | cut -d ' ' -f 1; }

# fetch MEANS NEW OLD
fetch() {
    rm -rf "$KEPT/new" "$KEPT/old" && mkdir -p "$KEPT/new" "$KEPT/old" && names_of "$1" >"$KEPT/names" || return
    "${1}_held" | grep -xFf "$KEPT/names" >"$KEPT/held"
    "${1}_fetch" "$2" "$3"
}

no_way_back() { echo "the installed $1 can no longer be fetched, so there would be no way back" && false; }

# install_kept MEANS new|old NAME...: on a failure, its last line is the first error.
install_kept() {
    means=$1
    shift
    said=$("${means}_install" "$@" 2>&1)
    status=$?
    # A driver that was held stays so, also under new names.
    if [ -s "$KEPT/held" ]; then
        # shellcheck disable=SC2046
        "${means}_hold" $(names_of $means | grep -xFf "$KEPT/held"; names_of $means | grep -vxFf "$KEPT/names")
    fi >/dev/null
    [ "$status" = 0 ] && return
    printf '%s\n' "$said"
    printf '%s\n' "$said" | grep -m 1 -E '^(Error|ERROR|dpkg: error|E: )'
    return "$status"
}
