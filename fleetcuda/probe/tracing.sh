# shellcheck shell=sh disable=SC2154,SC2034,SC2015
# Asks the host's dynamic loader what a binary needs. In this mode it maps files and runs none of their code.

# A binary that needs one of these is a GPU binary.
GPU_LIBRARIES='lib(cuda|cudart|cublas|cublasLt|cudnn[a-z_]*|cufft|curand|cusolver|cusparse|cupti|nvrtc|nvJitLink|nvjpeg|nvinfer|nccl|torch[a-z_]*|c10[a-z_]*|ggml-cuda)[-.][-.0-9a-f]*so'

# is_surveyed_package METADATA_FOLDER
eval "is_surveyed_package() { case \${1##*/} in ${FC_PACKAGES:-torch-*}) ;; *) false ;; esac; }"

# trace PROGRAM LIBRARY_PATH RELOCATE LIST...: as the last `account`, loads each list of libraries into the program.
# A list may start with the program itself.
# Prints "= STATUS LIST" after the loader's words for each. With RELOCATE set, it also looks for every symbol.
trace() {
    for _loader in /lib64/ld-linux-x86-64.so.2 /lib/ld-linux-aarch64.so.1 /lib64/ld64.so.2; do
        [ -x "$_loader" ] || continue
        # shellcheck disable=SC2016
        as_account $(((FC_SECONDS + 3) / 4)) env -i /bin/sh -c '
            program=$1 path=$2 relocate=$3
            shift 3
            ulimit -c 0
            "$0" --verify "$program" || exit
            for list; do
                LD_LIBRARY_PATH=$path LD_WARN=$relocate LD_BIND_NOW=$relocate LD_PRELOAD=${list#*"$program"} \
                    LD_TRACE_LOADED_OBJECTS=1 "$0" "$program"
                echo "= $? $list"
            done' "$_loader" "$@" 2>&1 </dev/null
        return
    done
    return 1
}

# account_for_tracing USER PATH...: sets the `account` that traces. A crafted file can take over the loader, so root
# gives way to the owner of a path that others can change, or else to nobody.
account_for_tracing() {
    { [ "$FC_UID" = 0 ] && account "$1"; } || account "$FC_UID"
    [ "$uid" = 0 ] || return 0
    shift
    _paths=$(printf '%s\n' "$@" | awk '{ do if (!seen[$0]++) print (/^\// ? "" : "./") $0; while (sub(/\/[^\/]*$/, "") && $0 != "") }' |
        while IFS= read -r _path; do [ ! -e "$_path" ] || printf '%s\n' "$_path"; done)
    # shellcheck disable=SC2086 # callers split at line breaks, with globbing off
    set -- / $_paths
    none_is_loose 0 -L "$@" -prune || { _owner=$(stat -L -c %u "$loose") && [ "$_owner" != 0 ] && account "$_owner"; } ||
        account nobody || uid=65534 gid=65534 user=nobody home=/
}

# Prints DISTRIBUTION <tab> FILE for the libraries that the RECORD files in this folder list, and for those that were
# built in the source of an editable install. A name that LD_PRELOAD cannot hold is left out.
libraries_in_site() {
    {
        # The second pattern adds no line, but makes GNU grep choose a search that is twice as fast.
        grep -sF -e .so -e .so. /dev/null ./*.dist-info/RECORD
        for _finder in __editable__.*.pth; do
            [ -f "$_finder" ] || continue
            _name=${_finder#*.} _name=${_name%.pth}.dist-info
            _source=$(sed -n 's|.*"file://\([^"]*\)".*|\1|p' "./$_name/direct_url.json" | head -n 1)
            # These names are a user's, so none may pass for an option.
            case $_source in /*) ;; *) continue ;; esac
            find "$_source" -maxdepth 4 \( -name '.?*' -o -name build -o -name lib \) -prune -o \
                -name '*.so' -exec printf "./%s/RECORD:%s,\n" "$_name" {} \;
        done
    } 2>/dev/null | awk -F , '
        { at = index($1, "/RECORD:"); file = substr($1, at + 8); name = substr($1, 3, at - 3) }
        at && file ~ /\.so[.0-9]*$/ && $1 !~ /[ \t"$]/ && file !~ /:/ && ++count[name] <= 100 { print name "\t" file }'
}

# holds_gpu_code PREFIX: whether an environment has a surveyed package, or any binary that needs a GPU library.
holds_gpu_code() (
    for _site in "$1"/lib/python3*/site-packages; do
        for _info in "$_site"/*-info; do
            case ${_info##*/} in cmake-* | ninja-*) ;; *) ! is_surveyed_package "$_info" || return 0 ;; esac
        done
        cd "$_site" 2>/dev/null && _list=$(libraries_in_site | sed "s|^[^$TAB]*$TAB|./|; s|^\\.//|/|") || continue
        [ -n "$_list" ] || continue
        set -f && IFS=$NL
        # shellcheck disable=SC2086
        account_for_tracing root "$_site" $_list
        # shellcheck disable=SC2086
        trace /bin/sh '' '' "$(printf '%s ' $_list)" | grep -qE "^$TAB$GPU_LIBRARIES" && return 0
        set +f
    done
    return 1
)
