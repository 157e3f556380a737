# shellcheck shell=sh disable=SC2154
# The modules in FlashInfer's and torch's JIT caches that no process is building now.

# shellcheck disable=SC2012
building=$(ls -l /proc/[0-9]*/cwd 2>/dev/null | sed 's/.* -> //')

list_modules() {
    account "$1" || return 0
    extensions=${3:-$home/.cache/torch_extensions}
    for recipe in "${2:-$home}"/.cache/flashinfer/*/*/cached_ops/*/build.ninja \
        "$extensions"/*/build.ninja "$extensions"/*/*/build.ninja; do
        module=${recipe%/*}
        case $module in *.fleetcuda-*) continue ;; esac
        case $NL$building$NL in *"$NL$module$NL"* | *"$NL${module%/*}$NL"*) continue ;; esac
        if [ ! -f "$recipe" ] || ! first_time "$module"; then continue; fi
        built=
        for library in "$module"/*.so; do [ ! -f "$library" ] || built=yes; done
        real_folder "$(sed -n 's/^cuda_home *= *//p; s|^nvcc *= *\(/.*\)/bin/nvcc$|\1|p' "$recipe" | head -n 1)"
        emit module "$module" "$built" "$real"
    done
}
each_cache list_modules
