# shellcheck shell=sh disable=SC2154,SC2086,SC2046,SC2016 # package names hold no blanks and no globs
# Moves the driver's packages with apt. It needs no other file, since a node also sends it into its containers.
#
# $KEPT gets the new packages and the old ones before anything changes, so that neither direction needs the network.

export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 NEEDRESTART_MODE=l APT_LISTCHANGES_FRONTEND=none LC_ALL=C
KEPT=/var/cache/fleetcuda/$FC_RUN-$FC_STEP

say() { (IFS='	' && printf '%s\n' "$*"); }

# Says what shows who has installed the driver.
describe_installation() {
    [ -z "$(ls /run/nvidia/driver 2>/dev/null)" ] || say operator /run/nvidia/driver
    for sign in /var/lib/nvidia/log /usr/bin/nvidia-uninstall; do [ ! -e $sign ] || say runfile $sign; done
    for library in $(ldconfig -p | sed -n 's/^.libcuda\.so\.1 (libc6,[^,)]*64.* => //p' | grep -v -e /compat/ -e /stubs/); do
        file=$(readlink -f "$library")
        if package=$(dpkg-query -S "$file" 2>/dev/null || dpkg-query -S "${file#/usr}" 2>/dev/null); then
            say library "$file" apt "${package%%:*}"
        elif package=$(rpm -qf --qf '%{NAME}' "$file" 2>/dev/null); then
            say library "$file" dnf "$package"
        else
            say library "$file" "" ""
        fi
    done
    driver_packages | while read -r name version; do say package "$name" "$version"; done
}

# Prints NAME VERSION for each package that has a driver's version, or that holds a module built for one kernel.
driver_packages() {
    dpkg-query -W -f '${db:Status-Status} ${binary:Package} ${Version}\n' 2>/dev/null | awk '
        $1 ~ /not-installed|config-files/ || $2 !~ /nvidia|cuda|libnv/ { next }
        $3 ~ /^([0-9]+:)?[3-9][0-9][0-9]\.[0-9]+(\.[0-9]+)?([-+~]|$)/ || $2 ~ /^linux-modules-/ { sub(/:(amd|arm)64$/, "", $2); print $2, $3 }'
}

driver_names() { driver_packages | cut -d ' ' -f 1; }

# counterparts WANTED: prints NAME=VERSION for each installed package that is to be had for that version or branch.
# Some names hold the branch.
counterparts() {
    names=$(driver_packages | awk -v branch="${1%%.*}" '{ print $1; if (sub(/-[3-9][0-9][0-9]/, "-" branch, $1) && !seen[$1]++) print $1 }')
    [ -z "$names" ] || apt-cache madison $names | awk -F ' *[|] *' -v wanted="$1" '
        { sub(/^ */, "", $1); own = $2; sub(/^[0-9]+:/, "", own); sub(/[-+~].*/, "", own) }
        $3 !~ /Sources/ && (own == wanted || wanted !~ /\./ && index(own, wanted ".") == 1) && !seen[$1]++ { print $1 "=" $2 }'
}

apt_change() {
    apt-get "$@" --no-install-recommends --allow-downgrades --allow-change-held-packages -o Dpkg::Use-Pty=0 \
        -o DPkg::Lock::Timeout=30 -o Dpkg::Options::=--force-confold -o Dir::Log::Planner=
}

# describe_change WANTED
describe_change() {
    describe_installation
    pins=$(counterparts "$1")
    [ -z "$pins" ] || apt_change --simulate install $pins 2>&1 | tr '\t' ' ' | sed 's/^/simulation	/'
}

# fetch NEW OLD: each lists NAME=VERSION.
fetch() {
    rm -rf "$KEPT" && mkdir -p "$KEPT/new" "$KEPT/old" && cd "$KEPT/new" && apt-get download --quiet $1 && cd ../old || return
    for pin in $2; do
        cp "/var/cache/apt/archives/${pin%%=*}_$(echo "${pin#*=}" | sed 's/:/%3a/')"_*.deb . 2>/dev/null ||
            apt-get download --quiet "$pin" 2>/dev/null ||
            { echo "the installed $pin can no longer be fetched, so there would be no way back" && return 1; }
    done
    driver_names >"$KEPT/names" || return
    for mark in auto hold; do apt-mark show$mark | grep -xFf "$KEPT/names" >"$KEPT/$mark"; done
    return 0
}

# install_kept new|old NAME-...: the names are those of packages to remove.
install_kept() {
    folder=$KEPT/$1
    shift
    said=$(apt_change install --yes --quiet "$folder"/*.deb "$@" 2>&1)
    status=$?
    for mark in auto hold; do driver_names | grep -xFf "$KEPT/$mark" | xargs -r apt-mark $mark >/dev/null; done
    # A driver that was held stays so under its new names.
    [ ! -s "$KEPT/hold" ] || driver_names | grep -vxFf "$KEPT/names" | xargs -r apt-mark hold >/dev/null
    [ "$status" = 0 ] || printf '%s\n%s\n' "$said" "$(printf '%s\n' "$said" | grep -m 1 -E '^(Error!|dpkg: error|E: )')"
    return "$status"
}
