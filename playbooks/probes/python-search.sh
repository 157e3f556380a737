# shellcheck shell=sh disable=SC2154
# Python environments in the usual places, and the users who own them. The search is bounded in depth and time, stays on each
# file system, and enters a network one only for the homes of examined users: it may never answer.

homes='' paths='' silent_logins=0
while IFS=$TAB read -r kind name home _ value; do
    case $kind in
    examined) paths=$paths:$home silent_logins=$((silent_logins + 1)) && first_time "user $name" ;;
    login)
        silent_logins=$((silent_logins - 1))
        [ "$home" = / ] || homes=$homes$home$NL
        ;;
    var) paths=$paths:$value ;;
    esac
done
IFS=$NL

# From the kernel's table, since even a look at a mount point waits for its server. The last mount on a point counts.
# A disk that is mounted in one of the usual places is listed first, and searched too. An overlay, or a mount further
# down, is more often a container's, and is taken only if its name speaks of an environment.
mounts=$(awk '
    { gsub(/\\040/, " ", $2); remote[$2] = $3 ~ /^(nfs[0-9]*$|cifs|smb|lustre|gpfs|ceph|beegfs|wekafs|virtiofs|autofs|fuse$|fuse[.b])/ }
    !remote[$2] && match($2, "^/(opt|srv|usr/local|app|root|home|workspace|data)/") {
        depth = split(substr($2, RLENGTH + 1), name, "/")
        if (depth <= 2 && $3 != "overlay" || depth <= 4 && name[depth] ~ /env|conda/) print $2
    }
    END { printf "-"; for (point in remote) if (remote[point] && point !~ /^\/(proc|sys|dev)\//) printf "\n%s", point }' /proc/self/mounts)
mounts=$NL$mounts disks=${mounts%"$NL"-*} network=${mounts##*"$NL"-}
network=${network:-$NL}$NL

is_mount() { case $network in *"$NL$1$NL"*) ;; *) false ;; esac; }

# on_network PATH: sets $mount, and $ahead to the rest. Follows links a name at a time, so as to stop short of it.
on_network() {
    [ "$network" != "$NL$NL" ] || return 1
    reached='' ahead=$1/ links=0
    while [ -n "$ahead" ] && [ "$links" -le 40 ]; do
        name=${ahead%%/*} ahead=${ahead#*/}
        case $name in '' | .) continue ;; ..) reached=${reached%/*} && continue ;; esac
        if is_mount "$reached/$name"; then mount=$reached/$name && return 0; fi
        if [ -L "$reached/$name" ]; then
            ahead=$(readlink "$reached/$name")/$ahead links=$((links + 1))
            case $ahead in /*) reached= ;; esac
        else
            reached=$reached/$name
        fi
    done
    return 1
}

# mounts_on PATH: the first network mount on its way, and those within that one, as under autofs.
mounts_on() {
    on_network "$1" || return 0
    IFS=$NL
    for point in $network; do
        case $mount/$ahead in "$point"/*) printf '%s\n' "$point" ;; esac
    done
}

# The network mounts that other probes touch: those of homes, variables and toolkits.
mounts_in_use() {
    for folder in /usr/local /opt; do
        on_network "$folder" || set -- "$@" "$folder"/cuda*
    done
    set -f
    IFS=:
    # shellcheck disable=SC2086
    for path in /usr/local /opt/nvidia/hpc_sdk "$@" $paths; do
        case $path in /*) if first_time "$path"; then mounts_on "$path"; fi ;; esac
    done
}

# A hung mount stalls other probes, which cannot say why. A login that stayed silent may have met any.
if [ "$network" != "$NL$NL" ]; then
    if [ "$silent_logins" = 0 ]; then suspects=$(mounts_in_use); else suspects=$network; fi
    for point in $suspects; do
        first_time "mount $point" || continue
        (within exec $(((FC_SECONDS + 3) / 4)) stat -f "$point") >/dev/null 2>&1
        if [ $? = 137 ]; then emit note "the mount $point does not answer" && break; fi
    done
fi

# Tools keep their environments in hidden folders, which the search below skips. conda lists those that lie elsewhere.
look_in_home() {
    first_time "home $1" || return 0
    listed=
    [ ! -f "$1/.conda/environments.txt" ] || listed=$(head -n 200 "$1/.conda/environments.txt" | grep -v '[*?[]')
    for prefix in "$1/.local" "$1"/.conda/envs/* "$1"/.virtualenvs/* "$1"/.pyenv/versions/* \
        "$1"/.local/share/virtualenvs/* "$1"/.local/share/uv/tools/* "$1"/.local/share/pipx/venvs/* \
        "$1"/.local/share/mamba/envs/* "$1"/.cache/pypoetry/virtualenvs/* $listed; do
        case $prefix in "$1"/*) ;; *) ! on_network "$prefix" || continue ;; esac
        if [ -d "$prefix/lib" ] && first_time "$prefix"; then emit found "$prefix" && prefixes=$prefixes$prefix$NL; fi
    done
}

# name_owner USER PREFIX
name_owner() {
    case $NL$_seen in *"${NL}user $1$NL"*) return ;; esac
    if holds_gpu_code "$2" || [ -e "$2/bin/nvcc" ]; then first_time "user $1" && emit owner "$1"; fi
}

# Those who own a GPU environment, or set up CUDA in their rc files, and are not examined yet.
name_owners() {
    # shellcheck disable=SC2086
    [ -z "$prefixes" ] || each_record name_owner "$(stat -c "%U$TAB%n" -- $prefixes)"
    set --
    for home in $other_homes; do
        for file in .bashrc .bash_profile .bash_aliases .profile .zshrc .zshenv .zprofile .config/zsh/.zshrc .cshrc .tcshrc \
            .login .config/fish/config.fish .config/fish/fish_variables; do
            [ ! -f "$home/$file" ] || set -- "$@" "$home/$file"
        done
        for file in "$home"/.bashrc.d/* "$home"/.config/fish/conf.d/*.fish; do [ ! -f "$file" ] || set -- "$@" "$file"; done
    done
    [ $# = 0 ] || grep -liE '^[^#]*cuda' "$@" | while read -r file; do emit owner "$(stat -c %U "$file")"; done
}

# search FOLDER: adds it to $starts. find would look at a mount in it, so it is led around those.
search() {
    case $network in
    *"$NL$1/"*)
        for entry in "$1"/* "$1"/.*env*; do
            case $entry in *"$NL"*) continue ;; esac
            is_mount "$entry" || [ -L "$entry" ] || [ ! -e "$entry" ] || search "$entry"
        done
        ;;
    *) starts=$starts$1$NL ;;
    esac
}

is_new_and_local() { ! on_network "$1" && [ -d "$1" ] && first_time "$1"; }

usual() {
    for folder; do
        if is_new_and_local "$folder"; then search "$folder"; fi
    done
}

other_home() {
    is_new_and_local "$1" || return 0
    look_in_home "$1"
    search "$1"
    other_homes=$other_homes$1$NL
}

# A directory service may have thousands of accounts, so only the host's own are asked for homes that lie elsewhere.
other_homes() {
    on_network /home || for home in /home/*; do other_home "$home"; done
    while IFS=: read -r _ _ number _ _ home shell; do
        case $number:$home:$shell in *nologin | *false) ;; ????*:/?*) other_home "${home%/}" ;; esac
    done </etc/passwd
}

note_marker() {
    case $2 in */.pixi) set -- "$2"/envs/*/conda-meta ;; *) shift ;; esac
    for marker; do
        [ ! -e "$marker" ] || { emit marker "$marker" && prefixes=$prefixes${marker%/*}$NL; }
    done
}

# Those that may hold millions of files come last, so that running out of time costs the least.
starts='' prefixes='' other_homes=''
usual /opt /srv /usr/local /app /venv
for home in $homes; do
    look_in_home "$home"
    if [ -d "$home" ] && first_time "$home"; then search "$home"; fi
done
usual /root
other_homes
usual /workspace /data
set -f
for disk in $disks; do set +f && usual "$disk"; done

set -f
# shellcheck disable=SC2086
markers=$([ -z "$starts" ] || within exec $(((FC_SECONDS + 1) / 2)) find -H $starts -xdev -maxdepth 4 \
    \( -name pyvenv.cfg -o -name conda-meta -o -name .pixi \) ! -path "*[$TAB$NL]*" -prune -exec printf 'marker\t%s\n' {} \; \
    -o -type d \( -name '.*' ! -name '.*env*' -o -name lib -o -name lib64 -o -name include -o -name share \
    -o -name pkgs -o -name node_modules -o -name targets \) -prune 2>/dev/null)
status=$?
each_record note_marker "$markers"
name_owners
[ $status -ge 124 ] || exit 0
if [ -n "${FC_PYTHON:-}" ]; then
    emit note "the search for further Python environments ran out of time"
else
    emit gap "it ran out of time: name the environments with python = [...]"
fi
