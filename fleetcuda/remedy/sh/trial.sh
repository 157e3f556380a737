# shellcheck shell=sh disable=SC2154
# A real build in a workload's environment, in a temporary folder with empty caches.

# As the workload's user; or, where someone else can change the compiler, as that someone.
{ [ "$FC_UID" = 0 ] && account "$A_USER"; } || account "$FC_UID"
if ! trusted "$A_NVCC" "$uid"; then
    owner_above "$A_NVCC"
    if ! account "$owner" || ! trusted "$A_NVCC" "$uid"; then
        emit skipped "others can change $A_NVCC, so it was not run"
        exit 0
    fi
fi

path=
IFS=:
for entry in $A_PATH; do
    if trusted_folder "$entry" "$uid"; then path=$path:$entry; fi
done
unset IFS

folder=$(as_user mktemp -d) || exit
cd "$folder" || exit
said=$(with_variables as_account "$FC_TIMEOUT" env -i PATH="${path#:}" HOME="$folder" TMPDIR="$folder" CCACHE_DISABLE=1 2>&1)
status=$?
cd / && as_user rm -rf "$folder"
emit status "$status"
printf '%s\n' "$said" | head -n 200 | tr '\t' ' ' | sed "s/^/said$TAB/"
