# shellcheck shell=sh disable=SC2154,SC2086 # pins hold no blanks
# Replaces a torch that conda installed, with the first of $A_CHOICES that the environment's channels have.

# A base environment also holds the other environments and the package cache, which stay as they are.
trees() { existing "$A_PREFIX"/* | grep -vxF -e "$A_PREFIX/envs" -e "$A_PREFIX/pkgs"; }

inspect() {
    inspect_environment || return 0
    check_room
    for record in "$A_PREFIX"/conda-meta/*.json; do emit record "${record##*/}"; done
    conda_find || { emit refuse "there is no conda, mamba or micromamba that $user can trust" && return; }
    set -f
    for choice in $A_CHOICES; do
        if answer=$(conda_resolve "$choice") && lines "$answer" | grep -q '^pin'; then lines "$answer" && break; fi
    done
    set +f
}

paths() { :; }

act() {
    conda_find && make_doubles || return
    said=$(conda_install $A_PINS 2>&1) && return
    lines "$said"
    die "${CONDA##*/} failed: $(lines "$said" | grep -iE -m 1 'error|critical|failed' | cut -c -200)"
}

unact() { put_back_doubles; }
