# shellcheck shell=sh
# Python environments in the usual places. The search is bounded in depth and time, stays on each
# file system, and enters a network one only for the homes of examined users.

homes=
while IFS=$TAB read -r kind _ home _; do
    if [ "$kind" = login ] && [ "$home" != / ]; then homes=$homes$home$NL; fi
done
IFS=$NL

usual=$(stat -f -c '%n %T' /opt /srv /root /home /usr/local /app /workspace /venv /data 2>/dev/null)

# Tools keep their environments in hidden folders, which the search below skips.
look_in_home() {
    for prefix in "$1/.local" "$1"/.conda/envs/* "$1"/.virtualenvs/* "$1"/.pyenv/versions/* \
        "$1"/.local/share/virtualenvs/* "$1"/.local/share/uv/tools/* "$1"/.local/share/pipx/venvs/* \
        "$1"/.local/share/mamba/envs/* "$1"/.cache/pypoetry/virtualenvs/*; do
        if [ -d "$prefix/lib" ] && first_time "$prefix"; then emit found "$prefix"; fi
    done
}

set --
for home in $homes; do
    look_in_home "$home"
    if [ -d "$home" ] && first_time "$home"; then set -- "$@" "$home"; fi
done
for folder in $usual; do
    case ${folder#* } in nfs* | cifs | smb* | lustre | gpfs | ceph | autofs | fuse*) continue ;; esac
    folder=${folder%% *}
    if [ ! -d "$folder" ] || ! first_time "$folder"; then continue; fi
    set -- "$@" "$folder"
    if [ "$folder" = /home ]; then for home in /home/*; do look_in_home "$home"; done; fi
done

set -- find -H "$@" -xdev -maxdepth 4 \
    \( -name pyvenv.cfg -o -name conda-meta \) ! -path "*[$TAB$NL]*" -prune -exec printf 'marker\t%s\n' {} \; \
    -o -type d \( -name '.*' ! -name '.*env*' -o -name lib -o -name lib64 -o -name include -o -name share \
    -o -name pkgs -o -name node_modules -o -name targets \) -prune
if command -v timeout >/dev/null; then set -- timeout -s KILL $(((FC_SECONDS + 1) / 2)) "$@"; fi
"$@" 2>/dev/null
[ $? -ge 124 ] || exit 0
if [ -n "${FC_PYTHON:-}" ]; then
    emit note "the search for further Python environments ran out of time"
else
    emit gap "it ran out of time: name the environments with python = [...]"
fi
