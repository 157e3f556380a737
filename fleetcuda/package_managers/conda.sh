# shellcheck shell=sh disable=SC2154
# The back end for conda, mamba and micromamba.

# Reads the JSON of a dry run. Prints a pin for each package to install, and the bytes to download.
READ_DRY_RUN='
import json, sys
actions = json.load(sys.stdin).get("actions", {})
for each in actions.get("LINK", ()):
    print("pin\t%s==%s=%s" % (each["name"], each["version"], each.get("build_string") or each["build"]))
print("bytes\t%d" % sum(each.get("size", 0) for each in actions.get("FETCH", ())))'

# Sets $CONDA to one that the environment's owner can trust. The one that last changed the environment comes first.
conda_find() {
    last=$(as_user sed -n 's|^# cmd: \(/[^ ]*\) .*|\1|p' "$A_PREFIX/conda-meta/history" 2>/dev/null | tail -n 1)
    case $last in */conda | */mamba | */micromamba) set -- "$last" ;; *) set -- ;; esac
    for root in "${A_PREFIX%/envs/*}" "$home/.local" "$home"/mini*3 "$home/anaconda3" /opt/conda /usr/local /usr; do
        set -- "$@" "$root/bin/mamba" "$root/bin/conda" "$root/bin/micromamba"
    done
    for candidate; do
        trusted "$candidate" "$uid" || continue
        CONDA=$real root=${real%/*/*}
        if [ ! -d "$root/conda-meta" ] || trusted_tree "$uid" "$(python_paths "$root/bin/python")"; then return; fi
    done
    return 1
}

conda_install() { as_user timeout -k 10 "$FC_TIMEOUT" "$CONDA" install --yes --quiet --prefix "$A_PREFIX" "$@"; }

# conda_resolve SPEC: prints the records of READ_DRY_RUN.
conda_resolve() {
    said=$(conda_install --dry-run --json "$1" 2>/dev/null) && lines "$said" | as_user "$PYTHON" -I -c "$READ_DRY_RUN"
}
