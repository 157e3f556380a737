# shellcheck shell=sh disable=SC2154
# A real build in a workload's environment, in a temporary folder with empty caches.

# Sets $doubted to the first of $A_TRUSTED that someone other than root and the last `account` can change.
all_trusted() {
    set -f
    IFS=$NL
    # shellcheck disable=SC2086
    set -- $A_TRUSTED
    unset IFS
    set +f
    for doubted; do
        if [ -d "$doubted" ]; then
            trusted_folder "$doubted" "$uid"
        else
            # It is run by this name, so the folder that holds the name counts too.
            trusted_folder "${doubted%/*}/" "$uid" && trusted "$doubted" "$uid"
        fi || return
    done
}

# As the workload's user; or, where someone else can change what will run, as that someone.
{ [ "$FC_UID" = 0 ] && account "$A_USER"; } || account "$FC_UID"
if ! all_trusted; then
    owner_above "$doubted/."
    if ! account "$owner" || ! all_trusted; then
        emit skipped "others can change $doubted, so it was not run"
        exit 0
    fi
fi

path=
IFS=:
for entry in $A_PATH; do
    if trusted_folder "$entry" "$uid"; then path=$path:$entry; elif [ -d "$entry" ]; then emit dropped "$entry"; fi
done
unset IFS

folder=$(as_user mktemp -d) || exit
cd "$folder" || exit
said=$(with_variables as_account "$FC_TIMEOUT" env -i PATH="${path#:}" HOME="$folder" TMPDIR="$folder" CCACHE_DISABLE=1 2>&1)
status=$?
cd / && as_user rm -rf "$folder"
emit status "$status"
printf '%s\n' "$said" | head -n 200 | tr '\t' ' ' | sed "s/^/said$TAB/"
