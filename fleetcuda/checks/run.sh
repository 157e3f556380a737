# shellcheck shell=sh disable=SC2154
# Runs a real check in a workload's environment, in a temporary folder with empty caches.

# $A_TRUSTED lists the programs that the check runs. `with_python` appends its interpreter and package folders.
[ -z "$(with_python echo)" ] || A_TRUSTED=$A_TRUSTED$NL$(with_python python_paths)

# It runs as the workload's user. Where someone else can change what will run, it runs as that someone.
{ [ "$FC_UID" = 0 ] && account "$A_USER"; } || account "$FC_UID"
if ! trusted_tree "$uid" "$A_TRUSTED"; then
    doubted=$loose
    owner_above "$doubted"
    [ "$owner" != 0 ] || owner=$(stat -L -c %u "$doubted")
    if ! account "$owner" || ! trusted_tree "$uid" "$A_TRUSTED"; then
        emit skipped "others can change $doubted, so it was not run"
        exit 0
    fi
fi

# Checks load what they build, so a folder on a mount with noexec will not do.
for parent in "${TMPDIR:-/tmp}" /var/tmp "$home"; do
    # shellcheck disable=SC2016
    folder=$(as_user sh -c 'folder=$(mktemp -d "$0/tmp.XXXXXXXXXX") && cd "$folder" && : >test && chmod +x test &&
        if ./test; then rm test && echo "$folder"; else rm -r "$folder" && false; fi' "$parent" 2>/dev/null) && break
done
[ -n "$folder" ] || folder=$(as_user mktemp -d) || exit

trusted_path "$folder"
cd "$folder" || exit
said=$(with_variables as_account "$FC_TIMEOUT" env -i PATH="$path" HOME="$folder" TMPDIR="$folder" CCACHE_DISABLE=1 2>&1)
status=$?
cd / && as_user rm -rf "$folder"
emit status "$status"
if [ "$status" != 0 ] && [ -n "$A_USES_THE_GPU" ]; then
    smi=$(PATH=$FC_CALLER_PATH:$PATH && command -v nvidia-smi) && trusted "$smi" && ! smi_is_stuck 20 &&
        ask_smi 20 "$real" --query-gpu=memory.free && printf '%s\n' "$answer" | sed "s/^/free$TAB/"
fi
printf '%s\n' "$said" | head -n 200 | tr '\t' ' ' | sed "s/^/said$TAB/"
