# shellcheck shell=sh disable=SC2154,SC2086,SC2046 # package names hold no blanks and no globs
# Moves the driver with dnf. driver.sh says what each function does. The name of a 32-bit package ends in .i686.

with_architecture() { awk 'NF == 3 { print $1 ($2 == "i686" ? ".i686" : ""), $3 }'; }

dnf_everything() { rpm -qa --qf '%{NAME} %{ARCH} %{EVR}\n' | with_architecture; }
dnf_packages() { dnf_everything | of_the_driver; }

as_specs() { printf '%s\n' "$@" | sed -E 's/^([^=]*)\.i686=(.*)/\1-\2.i686/; s/=/-/'; }
dnf_change() { COLUMNS=500 dnf --disableplugin=versionlock --setopt=install_weak_deps=False "$@"; }

dnf_offers() {
    pattern="(^| |:)$(echo "$1" | sed 's/\./\\./g')"
    case $1 in *.*) pattern="$pattern-" ;; *) pattern="${pattern}[.]" ;; esac
    shift
    { dnf_change --quiet repoquery --qf '%{name} %{arch} %{evr}\n' "$@" 2>/dev/null | with_architecture; dnf_packages; } |
        grep -E "$pattern" | sort -k 2 -rV
}

dnf_simulate() { dnf_change --assumeno install --allowerasing $(as_specs "$@"); }

# A download through a transaction has its signatures checked, which an install from files has not.
download() {
    folder=$KEPT/$1
    shift
    dnf_change --assumeyes --quiet "$@" --downloadonly --destdir "$folder"
}

dnf_fetch() {
    download new install --allowerasing $(as_specs $1) || return
    [ -z "$2" ] || download old reinstall $(as_specs $2) >/dev/null 2>&1
    for pin in $2; do
        rpm -qp --qf '%{NAME} %{ARCH} %{EVR}\n' "$KEPT"/old/*.rpm 2>/dev/null | with_architecture | grep -qxF "${pin%%=*} ${pin#*=}" ||
            no_way_back "$pin" || return
    done
}

dnf_offline() { dnf_change --assumeyes --cacheonly --setopt='*.skip_if_unavailable=True' "$@"; }

dnf_install() {
    files=$(find "$KEPT/$1" -name '*.rpm')
    shift
    [ -z "$files" ] || dnf_offline install --allowerasing $files || return
    left=$(for name; do ! rpm -q --quiet "$name" || echo "$name"; done)
    [ -z "$left" ] || dnf_offline remove --noautoremove $left
}

# The plugin lists NAME-EPOCH:VERSION-RELEASE.*, and dnf 5 "Package name: NAME".
dnf_held() { dnf --quiet --cacheonly versionlock list 2>/dev/null | sed -n -E 's/^Package name: //p; s/^([^!].*)-[0-9]+:[^:]*$/\1/p'; }
dnf_release() { dnf --quiet --cacheonly versionlock delete "$@"; }

# A lock names one version, so those of the old packages go first.
dnf_hold() {
    dnf_release "$@" $(cat "$KEPT/held" 2>/dev/null) 2>/dev/null
    dnf --quiet --cacheonly versionlock add "$@"
}
