# shellcheck shell=sh disable=SC2154
# What earlier builds have left: FlashInfer's and torch's JIT modules, and the inventory's CMake folders.

# A process works in the folder, or has a file in it open.
in_use() {
    # shellcheck disable=SC2012
    [ -n "${open:-}" ] || open=$(ls -l /proc/[0-9]*/cwd /proc/[0-9]*/fd/ 2>/dev/null | sed -n 's|.* -> \(/.*\)|\1|p' | sort -u)$NL
    real_folder "$1"
    case $NL$open in *"$NL$real$NL"* | *"$NL$real/lock$NL"*) return 0 ;; *"$NL${real%/*}$NL"*) [ "$kind" = flashinfer ] ;; *) false ;; esac
}

# describe KIND CACHE MODULE...
describe() {
    kind=$1 cache=$2
    shift 2
    emit cache "$kind" "$user" "$setting" "$cache"
    first_time "$cache" || return 0
    for module; do
        shift
        case $module in *.fleetcuda-* | *"$TAB"* | *"$NL"*) continue ;; esac
        if [ "$kind" = torch ] && [ -f "$module/lock" ] && [ -n "$(find "$module/lock" -mmin +30)" ] && ! in_use "$module"; then
            emit lock "$cache" "$module"
        fi
        [ -f "$module/build.ninja" ] || continue
        library=$module/${module##*/}.so
        [ -f "$library" ] || for library in "$module"/*.so; do :; done
        if [ -f "$library" ]; then
            emit module "$cache" "$module" built
            set -- "$@" "$module/build.ninja" "$library"
        elif ! in_use "$module"; then
            emit module "$cache" "$module" unfinished
        fi
    done
    [ $# -gt 0 ] || return 0
    printf '%s\0' "$@" | xargs -0 grep -aoE -m 1 '^cuda_home *= */.*|^nvcc *= */.*/bin/nvcc$|libcudart\.so\.[0-9]+' /dev/null |
        while IFS= read -r line; do
            case $line in
            *.so:libcudart.so.*) emit runtime "${line%/*}" "${line##*.}" ;;
            *)
                toolkit=/${line##*/build.ninja:} toolkit=/${toolkit#*= /} toolkit=${toolkit%/bin/nvcc}
                real_folder "$toolkit"
                emit toolkit "${line%/build.ninja:*}" "${real:-$toolkit}"
                ;;
            esac
        done
}

describe_build_folder() {
    case $1 in "~"/*) set -- "$first_home/${1#*/}" ;; esac
    if [ ! -f "$1/CMakeCache.txt" ] || [ ! -r "$1/CMakeCache.txt" ]; then
        if hidden "$1/CMakeCache.txt" || [ -f "$1/CMakeCache.txt" ]; then
            emit gap "$1 is closed to the SSH user: set sudo = true"
        fi
        return
    fi
    emit build-folder "$1"
    tr -d '\r' <"$1/CMakeCache.txt" | sed -n -E 's/^(CMAKE_CUDA_COMPILER|CMAKE_CUDA_ARCHITECTURES):[A-Z]*=/\1 /p' |
        while read -r name value; do
            emit cached "$1" "$name" "$value"
            case $name:$value in *COMPILER:/*)
                if [ -x "$value" ]; then emit cached "$1" real "$(readlink -f -- "$value")"; fi
                if hidden "$value"; then emit cached "$1" real "$value"; fi
                ;;
            esac
        done
}

consider() {
    what=$1 value=$2
    user='' setting=$what=$value flashinfer='' torch=''
    case $what in
    home) first_home=$value ;;
    user) account "$value" && last=$value user=$value setting='' flashinfer=$home/.cache/flashinfer torch=$home/.cache/torch_extensions ;;
    sglang) [ "$value" != "$last" ] || { user=$value setting=sglang flashinfer=$home/.cache/sglang/.cache/flashinfer; } ;;
    FLASHINFER_WORKSPACE_BASE | SGLANG_CACHE_DIR) flashinfer=$value/.cache/flashinfer ;;
    TORCH_EXTENSIONS_DIR) torch=$value ;;
    XDG_CACHE_HOME) torch=$value/torch_extensions ;;
    esac
    if [ -d "$flashinfer" ]; then describe flashinfer "$flashinfer" "$flashinfer"/*/*/cached_ops/* "$flashinfer"/*/cached_ops/*; fi
    if [ -d "$torch" ]; then describe torch "$torch" "$torch"/* "$torch"/py*_*/*; fi
}

each_record consider "$(awk -F '\t' '
    function add_user(name) { if (!seen[name]++) users[++count] = name }
    $1 == "examined" { add_user($2); if (!homes++) print "home\t" $3 }
    $1 == "service" { add_user($6) }
    $1 == "var" && $5 ~ /^\// && $4 ~ /^(FLASHINFER_WORKSPACE_BASE|SGLANG_CACHE_DIR|TORCH_EXTENSIONS_DIR|XDG_CACHE_HOME)$/ { print $4 "\t" $5 }
    END { for (i = 1; i <= count; i++) print "user\t" users[i] "\nsglang\t" users[i] }')"
[ -z "${FC_BUILD_FOLDERS:-}" ] || each_record describe_build_folder "$(printf '%s\n' "$FC_BUILD_FOLDERS" | sed 's|/*$||')"
