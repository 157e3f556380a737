# shellcheck shell=sh disable=SC2154
# Where the dynamic loader would find CUDA's libraries: on each LD_LIBRARY_PATH, and in its cache.

examine() {
    if ! real_folder "$1"; then
        hidden "$1" || emit entry "$1" ""
        return
    fi
    emit entry "$1" "$real"
    first_time "$real" || return 0
    for file in "$real"/libcuda.so "$real"/libcuda.so.1 "$real"/libnvidia-ml.so.1 "$real"/libcudart.so.* \
        "$real"/libnvJitLink.so.* "$real"/libcudnn.so.* "$real"/libcudnn_graph.so.* "$real"/libcublas.so.* \
        "$real"/libcublasLt.so.* "$real"/libcusparse.so.* "$real"/libnccl.so.*; do
        case ${file##*/} in *.so.*.*.*) continue ;; esac
        if [ -e "$file" ] && real_file "$file"; then emit library "${file%/*}" "${file##*/}" "$real"; fi
    done
}

awk -F '\t' '$1 == "var" && $4 == "LD_LIBRARY_PATH" {
    n = split($5, entry, ":"); for (i = 1; i <= n; i++) if (entry[i] ~ /^\// && !seen[entry[i]]++) print entry[i]
}' | while IFS= read -r path; do examine "$path"; done

ldconfig -p 2>/dev/null | sed -n -E 's/^[[:space:]]+(libcuda\.so\.1|libnvidia-ml\.so\.1|libcudart\.so\.[0-9.]+) \(.*64.*\) => /\1 /p' |
    while read -r name path; do
        if [ -e "$path" ] && first_time "$name"; then emit cached "$name" "$path" "$(readlink -f -- "$path")"; fi
    done

grep -snE '^[^#]*/(stubs|compat)' /dev/null /etc/ld.so.conf /etc/ld.so.conf.d/*.conf | while IFS=: read -r file line folder; do
    folder=${folder%%#*} folder=${folder%"${folder##*[![:space:]]}"} folder=/${folder#*/}
    if real_folder "$folder"; then emit configured "$file" "$line" "$folder" "$real"; fi
done
exit 0
