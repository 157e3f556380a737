# shellcheck shell=sh disable=SC2154,SC2086,SC2016 # package names hold no blanks and no globs
# Moves the driver with apt. driver.sh says what each function does.

export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 NEEDRESTART_MODE=l APT_LISTCHANGES_FRONTEND=none

apt_packages() {
    dpkg-query -W -f '${db:Status-Status} ${binary:Package} ${Version}\n' |
        awk '$1 !~ /not-installed|config-files/ { sub(/:(amd|arm)64$/, "", $2); print $2, $3 }' | of_the_driver
}

# Ubuntu's prebuilt modules have their kernel's version, and name the driver's among what they depend on.
apt_offers() {
    wanted=$1
    shift
    apt-cache show "$@" 2>/dev/null | awk -v wanted="$wanted" '
        $1 == "Package:" { name = $2 }
        $1 == "Architecture:" && $2 == "i386" { name = name ":i386" }
        $1 == "Version:" { version = $2 }
        $1 == "Depends:" && match($0, /nvidia-kernel-common[^ ]* \(>= [0-9.]+/) { needs = substr($0, RSTART, RLENGTH) }
        !NF {
            own = name ~ /^linux-modules-/ ? needs : version; sub(/.*[: ]/, "", own); sub(/[-+~].*/, "", own); needs = ""
            if (own == wanted || wanted !~ /\./ && index(own, wanted ".") == 1) print name, version
        }'
}

apt_change() {
    apt-get "$@" --no-install-recommends --allow-downgrades --allow-change-held-packages -o Dpkg::Use-Pty=0 \
        -o DPkg::Lock::Timeout=30 -o Dpkg::Options::=--force-confold -o Dir::Log::Planner=
}

apt_simulate() { apt_change --simulate install "$@"; }

apt_fetch() {
    cd "$KEPT/new" && apt-get download --quiet $1 && cd ../old || return
    for pin in $2; do
        cp "/var/cache/apt/archives/${pin%%[:=]*}_$(echo "${pin#*=}" | sed 's/:/%3a/')"_*.deb . 2>/dev/null && [ "${pin%:i386=*}" = "$pin" ] ||
            apt-get download --quiet "$pin" 2>/dev/null || no_way_back "$pin" || return
    done
    apt-mark showauto >"$KEPT/automatic"
}

apt_install() {
    folder=$KEPT/$1
    shift
    # shellcheck disable=SC2046
    apt_change install --yes --quiet $(find "$folder" -name '*.deb') $(for name; do echo "$name-"; done)
    status=$?
    names_of apt | grep -xFf "$KEPT/automatic" | xargs -r apt-mark auto >/dev/null
    return "$status"
}

apt_held() { apt-mark showhold; }
apt_hold() { apt-mark hold "$@"; }
apt_release() { apt-mark unhold "$@"; }
