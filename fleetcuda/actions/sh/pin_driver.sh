# shellcheck shell=sh disable=SC2154,SC2046 # package names hold no blanks and no globs
# Has the package manager leave the driver's packages alone in upgrades.

means() { on here describe_installation </dev/null | sed -n "s/^manager$TAB//p" | head -n 1; }
held() { on here "$(means)_held" </dev/null; }
# A lock of dnf's covers a package's 32-bit form too.
loose() { on here names_of "$(means)" </dev/null | sed 's/\.i686$//' | sort -u | grep -vxF -e "$(echo none; held)"; }

inspect() {
    needs_root && return
    on here describe_installation </dev/null | sed "s/$TAB/${TAB}here$TAB/"
    case $(means) in
    '') emit refuse "no package manager has the driver" && return ;;
    dnf) dnf --quiet --cacheonly versionlock list >/dev/null 2>&1 || emit refuse "dnf lacks its plugin: install python3-dnf-plugin-versionlock" ;;
    esac
    for name in $(loose); do emit before "$name is not held"; done
    [ -n "$(loose)" ] || emit holds
}

paths() { loose >"$STEP/names"; }
act() { on here "$(means)_hold" $(cat "$STEP/names") </dev/null; }
unact() { ! held | grep -qxFf "$STEP/names" || on here "$(means)_release" $(held | grep -xFf "$STEP/names") </dev/null; }
state() { held | grep -xFf "$STEP/names" | sed "s/\$/${TAB}held/"; }
