# shellcheck shell=sh disable=SC2154
# Python environments in the usual places. The search is bounded in depth and time, stays on each
# file system, and touches a network one only for the homes of examined users: it may never answer.

homes='' paths=''
while IFS=$TAB read -r kind _ home name value; do
    case $kind:$name in
    login:*) [ "$home" = / ] || homes=$homes$home$NL ;;
    examined:*) paths=$paths:$home ;;
    var:PATH) paths=$paths:$value ;;
    esac
done
IFS=$NL

# From the kernel's table, since even a look at a mount point waits for its server. The last mount on a point counts.
network=$(awk '
    { gsub(/\\040/, " ", $2); remote[$2] = $3 ~ /^(nfs[0-9]*$|cifs|smb|lustre|gpfs|ceph|beegfs|wekafs|virtiofs|autofs|fuse$|fuse[.b])/ }
    END { for (point in remote) if (remote[point] && point !~ /^\/(proc|sys|dev)\//) print point }' /proc/self/mounts)
network=$NL$network$NL

is_mount() { case $network in *"$NL$1$NL"*) ;; *) false ;; esac; }

# Follows links a name at a time, so as to stop short of the mount.
on_network() {
    [ "$network" != "$NL$NL" ] || return 1
    reached='' ahead=$1/ links=0
    while [ -n "$ahead" ] && [ "$links" -le 40 ]; do
        name=${ahead%%/*} ahead=${ahead#*/}
        case $name in '' | .) continue ;; ..) reached=${reached%/*} && continue ;; esac
        if is_mount "$reached/$name"; then return 0; fi
        if [ -L "$reached/$name" ]; then
            ahead=$(readlink "$reached/$name")/$ahead links=$((links + 1))
            case $ahead in /*) reached= ;; esac
        else
            reached=$reached/$name
        fi
    done
    return 1
}

# A hung mount under a home or on PATH stalls other probes, which cannot say why.
for point in $network; do
    case $paths: in *:"$point"[:/]*) ;; *) continue ;; esac
    (within exec $(((FC_SECONDS + 3) / 4)) stat -f "$point") >/dev/null 2>&1
    if [ $? = 137 ]; then emit note "the mount $point does not answer" && break; fi
done

# Tools keep their environments in hidden folders, which the search below skips.
look_in_home() {
    for prefix in "$1/.local" "$1"/.conda/envs/* "$1"/.virtualenvs/* "$1"/.pyenv/versions/* \
        "$1"/.local/share/virtualenvs/* "$1"/.local/share/uv/tools/* "$1"/.local/share/pipx/venvs/* \
        "$1"/.local/share/mamba/envs/* "$1"/.cache/pypoetry/virtualenvs/*; do
        if [ -d "$prefix/lib" ] && first_time "$prefix"; then emit found "$prefix"; fi
    done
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

usual() {
    for folder; do
        if on_network "$folder" || [ ! -d "$folder" ] || ! first_time "$folder"; then continue; fi
        search "$folder"
        [ "$folder" = /home ] || continue
        for home in /home/*; do on_network "$home" || look_in_home "$home"; done
    done
}

# Those that may hold millions of files come last, so that running out of time costs the least.
starts=
usual /opt /srv /usr/local /app /venv
for home in $homes; do
    look_in_home "$home"
    if [ -d "$home" ] && first_time "$home"; then search "$home"; fi
done
usual /root /home /workspace /data

set -f
# shellcheck disable=SC2086
[ -z "$starts" ] || within command $(((FC_SECONDS + 1) / 2)) find -H $starts -xdev -maxdepth 4 \
    \( -name pyvenv.cfg -o -name conda-meta \) ! -path "*[$TAB$NL]*" -prune -exec printf 'marker\t%s\n' {} \; \
    -o -type d \( -name '.*' ! -name '.*env*' -o -name lib -o -name lib64 -o -name include -o -name share \
    -o -name pkgs -o -name node_modules -o -name targets \) -prune 2>/dev/null
[ $? -ge 124 ] || exit 0
if [ -n "${FC_PYTHON:-}" ]; then
    emit note "the search for further Python environments ran out of time"
else
    emit gap "it ran out of time: name the environments with python = [...]"
fi
