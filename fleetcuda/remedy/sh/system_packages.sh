# shellcheck shell=sh disable=SC2154,SC2086 # package names hold no blanks and no globs
# apt and dnf. The controller reads the simulation, and passes what it allows in $A_NEW, $A_REPLACED and $A_EXACT.

export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 NEEDRESTART_MODE=l APT_LISTCHANGES_FRONTEND=none

is_apt() { [ -s /var/lib/dpkg/status ]; }

apt_install() {
    apt-get install --yes --quiet --no-install-recommends --no-remove ${A_REINSTALL:+--reinstall} \
        -o DPkg::Lock::Timeout="$A_LOCK_WAIT" -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confold "$@"
}

# NAME <tab> VERSION, for those that are installed even in part.
# shellcheck disable=SC2016
installed() {
    [ $# -gt 0 ] || return 0
    if is_apt; then
        dpkg-query -W -f '${Package}\t${Version} ${db:Status-Status}\n' "$@" 2>/dev/null | grep -v ' not-installed$'
    else
        rpm -q --qf '%{NAME}\t%{VERSION}-%{RELEASE} installed\n' "$@" | grep "$TAB"
    fi
}

damaged() { if is_apt; then dpkg --verify "$@"; else rpm --verify --nodeps --nomtime "$@"; fi 2>/dev/null | grep -v ' /usr/share/\(doc\|man\)/'; }

inspect() {
    [ "$FC_UID" = 0 ] || { emit refuse "installing packages needs root: set sudo = true"; return; }
    installed $A_NAMES | sed "s/^/installed$TAB/"
    [ -z "$A_REINSTALL" ] || damaged $A_NAMES | sed "s/^/damaged$TAB/" | head -n 3
    if is_apt; then
        manager=apt
        set -- apt-get --simulate -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -o Dir::Log::Planner= \
            install --no-install-recommends ${A_REINSTALL:+--reinstall}
    elif command -v dnf >/dev/null; then
        manager=dnf
        set -- dnf --assumeno --setopt=install_weak_deps=False "${A_REINSTALL:+re}install"
    else
        emit refuse "there is neither apt nor dnf"
        return
    fi
    emit manager "$manager"
    COLUMNS=500 "$@" $A_PACKAGES 2>&1 | sed "s/$TAB/ /g; s/^/simulation$TAB/"
}

default_links() {
    for link in /usr/local/cuda /usr/local/cuda-[0-9][0-9]; do if [ -L "$link" ]; then echo "$link"; fi; done
}

# Files that the new packages would overwrite, all files of those replaced, and the default links.
paths() {
    for link in $(default_links); do
        if [ -e "$link" ]; then printf '%s\t%s\t%s\n' "$link" "$(readlink "$link")" "$(readlink -f "$link")"; fi
    done >"$STEP/defaults"
    for link in $(default_links); do
        for path in "$link" "/etc/alternatives/${link##*/}" /var/lib/dpkg/alternatives/"${link##*/}" /var/lib/alternatives/"${link##*/}"; do
            if [ -e "$path" ] || [ -L "$path" ]; then echo "$path"; fi
        done
    done
    if is_apt; then
        mkdir -p "$STEP/new/partial" "$STEP/old" || return
        (cd "$STEP/new" && apt-get download --quiet $A_EXACT) >&2 || return
        if [ -n "$A_OLD" ] && ! (cd "$STEP/old" && apt-get download --quiet $A_OLD) >&2; then
            die "the installed versions cannot be fetched, so an undo would be impossible: $A_OLD"
        fi
        [ -z "$A_REPLACED$A_NAMES" ] || apt-mark showauto $A_REPLACED $A_NAMES >"$STEP/automatic"
        for deb in "$STEP"/new/*.deb; do dpkg-deb --fsys-tarfile "$deb" | tar --list | sed 's/^\.//'; done >"$STEP/incoming"
        [ -z "$A_REPLACED" ] || dpkg-query --listfiles $A_REPLACED >"$STEP/replaced"
    else
        dnf --quiet repoquery --list $A_EXACT >"$STEP/incoming"
        [ -z "$A_REPLACED" ] || rpm -ql $A_REPLACED >"$STEP/replaced"
    fi || return
    touch "$STEP/replaced"
    while IFS= read -r path; do
        if [ -L "$path" ] && [ ! -d "$path" ] || [ -f "$path" ]; then printf '%s\n' "$path"; fi
    done <"$STEP/incoming"
    while IFS= read -r path; do
        case $path in /*) [ -d "$path" ] || printf '%s\n' "$path" ;; esac
    done <"$STEP/replaced"
    echo $A_NEW >"$STEP/new-names"
    echo $A_NEW $A_REPLACED >"$STEP/names"
}

# A newer toolkit takes the default links over as it is installed.
keep_default_links() {
    while IFS=$TAB read -r link value toolkit; do
        [ "$(readlink -f "$link")" != "$toolkit" ] || continue
        case $value in
        /etc/alternatives/*) update-alternatives --set "${link##*/}" "$toolkit" || ln -sfn "$toolkit" "$link" ;;
        *) ln -sfn "$value" "$link" ;;
        esac
        [ "$(readlink -f "$link")" = "$toolkit" ] || die "$link no longer leads to $toolkit"
    done <"$STEP/defaults"
}

restore_marks() { [ ! -s "$STEP/automatic" ] || xargs apt-mark auto <"$STEP/automatic" >/dev/null; }

act() {
    if is_apt; then
        apt_install -o Dir::Cache::archives="$STEP/new" $A_PACKAGES
    else
        dnf --assumeyes --setopt=install_weak_deps=False "${A_REINSTALL:+re}install" $A_PACKAGES
    fi || return
    rm -rf "$STEP/new"
    keep_default_links
}

# shellcheck disable=SC2046
unact() {
    rm -rf "$STEP/new"
    set -- $(installed $(cat "$STEP/new-names") | cut -f 1)
    if ! is_apt; then
        [ $# = 0 ] || rpm --erase "$@"
        return
    fi
    [ -n "$(differences "$STEP/before")" ] || return 0
    for deb in "$STEP"/old/*.deb; do
        [ ! -f "$deb" ] || dpkg --force-confold --force-depends --install "$deb" || return
    done
    restore_marks
    [ $# = 0 ] || { apt-mark manual "$@" >/dev/null && dpkg --purge --force-remove-reinstreq "$@"; }
}

# shellcheck disable=SC2046
state() {
    set -- $(installed $(cat "$STEP/names") | tee "$STEP/installed" | cut -f 1)
    cat "$STEP/installed"
    [ $# = 0 ] || damaged "$@" | sed "s|^[^/]*\\(.*\\)|\\1${TAB}differs from its package|"
    # What has come to depend on the new packages since would break without them.
    set -- $(installed $(cat "$STEP/new-names") | cut -f 1)
    if [ $# -gt 0 ] && is_apt; then
        apt-get --simulate -o Dir::Log::Planner= remove "$@" 2>/dev/null | sed -n "s/^Remv \\([^ ]*\\).*/\\1${TAB}goes with them/p"
    fi
}
