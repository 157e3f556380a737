# shellcheck shell=sh disable=SC2154
# CUDA's headers and link names, in every folder that a compiler or linker could search.

examine() {
    first_time "$1" || return 0
    if ! real_folder "$1"; then
        hidden "$1" || emit folder "$1" ""
        return
    fi
    folder=$real
    emit folder "$1" "$folder"
    first_time "real $folder" || return 0

    cd "$folder" || return
    for name in cuda.h cuda_runtime.h cuda_runtime_api.h cuda_fp16.h crt/host_config.h crt/host_runtime.h \
        nv/target cuda/std/version cccl/cuda/std/version cuda/std/__cccl/cuda_toolkit.h \
        curand*.h cublas*.h cusparse.h cusolver*.h nvrtc.h \
        libcudart.so* libcudart_static.a libcudadevrt.a libcuda.so* libcurand.so*; do
        if [ -L "$name" ]; then
            state=dangling
            [ ! -e "$name" ] || state="link"
            if real_file "$folder/$name"; then target=$real; else target=$(readlink -- "$name"); fi
            emit "$state" "$folder" "$name" "$target"
            case $name in *.h) lenders=$lenders${target%/"$name"}$NL ;; esac
        elif [ -e "$name" ]; then
            emit file "$folder" "$name"
        fi
    done
    if [ -f cuda_runtime_api.h ]; then
        emit cudart "$folder" "$(sed -n -E '/define[[:space:]]+CUDART_VERSION/{s/[^0-9]*([0-9]+).*/\1/p;q;}' cuda_runtime_api.h)"
    fi
}

lenders=
for place in /usr/lib/*-linux-gnu; do examine "$place"; examine "$place/stubs"; done
each_record examine "$(
    awk -F '\t' '
        function add(path) { if (path ~ /^\// && !seen[path]++) print path }
        function add_home(home) { add(home "/include"); add(home "/lib"); add(home "/lib/stubs"); add(home "/lib64"); add(home "/lib64/stubs") }
        BEGIN { add_home("/usr"); add_home("/usr/local") }
        $1 == "toolkit" { add_home($2); if ($3 != "") add_home($2 "/" $3) }
        $1 == "path" && $3 == "folder" { add_home($2) }
        $1 == "path" && $2 ~ /\/nvcc$/ { sub(/\/+[^\/]+\/+nvcc$/, "", $2); add_home($2) }
        $1 == "var" && $4 ~ /^(CPATH|CPLUS_INCLUDE_PATH|LIBRARY_PATH|CUDA_INC_PATH)$/ {
            n = split($5, entry, ":"); for (i = 1; i <= n; i++) add(entry[i])
        }
        $1 == "var" && $4 ~ /FLAGS$/ {
            n = split($5, word, "[ ,\"\047]+")
            for (i = 1; i <= n; i++) { sub(/^-[^\/]*/, "", word[i]); add(word[i]) }
        }'
)"
# Where headers are links, the release of the folder they lead to says whether they are borrowed.
each_record examine "$lenders"
