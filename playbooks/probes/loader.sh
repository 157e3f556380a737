# shellcheck shell=sh disable=SC2154
# Where the dynamic loader would find CUDA's libraries: on each LD_LIBRARY_PATH, and in its cache.

names_in() {
    real_folder "$1" && first_time "names $real" || return 0
    names=
    for file in "$real"/libcu*.so.* "$real"/libnv*.so.* "$real"/libnccl.so.* "$real"/libcublas.so "$real"/libcudnn.so; do
        case ${file##*/} in libcudnn.so.*) ;; *.so.*.*.*) continue ;; esac
        [ ! -e "$file" ] || names="$names ${file##*/}"
    done
    [ -z "$names" ] || emit names "$real" "${names# }"
}

examine() {
    if ! real_folder "$1"; then
        hidden "$1" || emit entry "$1" ""
        return
    fi
    emit entry "$1" "$real"
    first_time "$real" || return 0
    names_in "$real"
    for file in "$real"/libcuda.so "$real"/libcuda.so.1 "$real"/libnvidia-ml.so.1 "$real"/libcudart.so.* \
        "$real"/libnvJitLink.so.* "$real"/libcudnn.so.* "$real"/libcudnn_graph.so.* "$real"/libcublas.so.* \
        "$real"/libcublasLt.so.* "$real"/libcusparse.so.* "$real"/libnccl.so.*; do
        case ${file##*/} in *.so.*.*.*) continue ;; esac
        { [ -e "$file" ] && real_file "$file"; } || continue
        emit library "${file%/*}" "${file##*/}" "$real"
        [ -s "$file" ] || emit empty "$real"
    done
}

describe_cached() {
    { [ -e "$2" ] && first_time "$1"; } || return 0
    case $1 in
    libcuda.so.1 | libnvidia-ml.so.1 | libcudart.so.* | libcudnn.so.*) real_file "$2" && emit cached "$1" "$2" "$real" ;;
    libcu* | libnvrtc* | libnvJit* | libnccl*) emit cached "$1" "$2" "$2" ;;
    esac
}

# describe_configured FILE:LINE:TEXT, in as many pieces as its tabs make.
describe_configured() {
    line="$*" file=${line%%:*} line=${line#*:} folder=${line#*:}
    folder=${folder%%#*} folder=${folder%"${folder##*[![:space:]]}"} folder=/${folder#*/}
    if real_folder "$folder"; then emit configured "$file" "${line%%:*}" "$folder" "$real"; fi
}

consider() { if [ "$1" = all ]; then examine "$2"; else names_in "$2"; fi; }

each_record consider "$(awk -F '\t' -v OFS='\t' '
    $1 == "python" && $3 == "conda" { print "names", $2 "/lib" }
    $1 == "toolkit" { print "names", $2 "/lib64" }
    $1 == "var" && $4 == "LD_LIBRARY_PATH" {
        n = split($5, entry, ":"); for (i = 1; i <= n; i++) if (entry[i] ~ /^\// && !seen[entry[i]]++) print "all", entry[i]
    }')"
each_record describe_cached "$(ldconfig -p 2>/dev/null |
    sed -n -E "/lib(cu|nv|nccl)/s/^[[:space:]]+(lib(cu|nv|nccl)[^ ]*\\.so\\.[0-9.]+|libcu(blas|dnn)\\.so) \\(.*64.*\\) => /\\1$TAB/p")"
each_record describe_configured "$(grep -snE '^[^#]*/(stubs|compat)' /dev/null /etc/ld.so.conf /etc/ld.so.conf.d/*.conf)"
