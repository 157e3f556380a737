# shellcheck shell=sh disable=SC2154
# What each Python environment holds, read from file names and never by importing or running it.

awk=$(command -v awk)
examined='' login_variables='' uid=''

# Sets $sites to the package folders of an installation, in the order Python searches them.
add_sites() {
    for _site in "$1"/lib/python3*/site-packages "$1"/lib64/python3*/site-packages "$1"/lib/python3*/dist-packages; do
        if [ -d "$_site" ] && [ ! -L "${_site%/*}" ] && [ ! -L "${_site%/*/*}" ]; then sites=$sites$_site$NL; fi
    done
}

# A .pth file may lend the packages of another environment.
add_lent_sites() {
    for _file in "${sites%%"$NL"*}"/*.pth; do
        [ -f "$_file" ] || continue
        while IFS= read -r _site || [ -n "$_site" ]; do
            case $_site in import*addsitedir\(*) _site=${_site#*addsitedir\(?} _site=${_site%%[\"\']*} ;; esac
            case ${_site%/} in /*/site-packages | /*/dist-packages) [ ! -d "$_site" ] || sites=$sites${_site%/}$NL ;; esac
        done <"$_file"
    done
}

add_system_sites() { add_sites /usr/local && add_sites /usr; }

# Sets $packages to the metadata folders of the packages that matter in $sites.
list_packages() {
    packages=
    for site in $sites; do
        for info in "$site"/*-info; do
            if is_surveyed_package "$info"; then packages=$packages$info$NL; fi
        done
    done
}

describe_requirement() { emit torch-requires "$prefix" "${1#* }"; }

describe_torch() {
    for site in $sites; do
        [ -f "$site/torch/version.py" ] || continue
        emit torch-site "$prefix" "$site"
        while IFS= read -r line || [ -n "$line" ]; do
            case $line in __version__[\ :=]* | cuda[\ :=]* | hip[\ :=]*) emit torch "$prefix" "$line" ;; esac
        done <"$site/torch/version.py"
        for metadata in "$site"/torch-*.dist-info/METADATA; do
            [ -f "$metadata" ] || continue
            each_record describe_requirement "$(grep -E '^Requires-Dist: (cuda-toolkit|nvidia-cuda-runtime)' "$metadata")"
        done
        return
    done
}

# Sets $login to the user whose login the environment pairs with: its owner, or else the SSH user.
paired_login() {
    login=$owner
    case $NL$examined$NL in *"$NL$owner$NL"*) return 0 ;; esac
    login=${examined%%"$NL"*}
    [ -n "$login" ] && { [ "$reason" = named ] || [ "$owner" = root ]; }
}

# Activation scripts are programs. Those that may touch the toolchain are run as the environment's owner,
# starting from the paired login's variables.
run_activation() {
    set --
    for script in "$prefix/bin/activate" "$prefix"/etc/conda/activate.d/*.sh; do
        case $kind:$script in conda:*/bin/activate) continue ;; esac
        [ -f "$script" ] || continue
        grep -qE -e 'CUDA|NVCC|FLASHINFER|CPATH|(LIBRARY|INCLUDE)_PATH|/cuda|/nvidia|CXX|CC=|TRITON_|TORCH_|MAX_JOBS|NCCL_|JAX_|TMPDIR|_CACHE_|module +(load|add|sw|restore)' \
            -e '^([^#]*[;&| ])?(\.|source) +["$/~]' "$script" || continue
        if ! account "$runner" || ! trusted "$script" "$uid"; then
            emit activation-unknown "$prefix" "others can change $script, so it was not run"
            return
        fi
        set -- "$@" "$real"
    done
    [ $# -gt 0 ] || return 0
    origins activation "$prefix" "$@"
    # shellcheck disable=SC2016
    command='for script; do . "$script"; done; exec '$awk' "$FC_DUMP"'
    # shellcheck disable=SC2016
    [ "$kind" != conda ] || command='export CONDA_PREFIX="$0" PATH="$0/bin:$PATH"; '$command
    # `module` is a function, which only a login's own files define.
    if grep -qE '^[^#]*module +(load|add|sw|restore)' "$@"; then mode=-lic command="unset HISTFILE; $command"; else mode=-c; fi
    set -- "$(command -v bash || command -v sh)" "$mode" "$command" "$prefix" "$@"
    set -f
    for variable in $login_variables; do
        case $variable in "$login$TAB"*) set -- "${variable#*"$TAB"}" "$@" ;; esac
    done
    set +f
    if read_variables activation "$prefix" $(((FC_SECONDS + 3) / 4)) '' "$@"; then
        emit activated "$prefix" "$login"
    else
        emit activation-unknown "$prefix" "its activation scripts did not finish"
    fi
}

describe_activation() {
    paired_login || return 0
    emit paired "$prefix" "$login"
    run_activation
    if [ -f "$prefix/conda-meta/state" ]; then
        tr ',{}' '[\n*]' <"$prefix/conda-meta/state" | sed -n 's/^ *"\([^"]*\)": */\1=/p' |
            allowed_variables activation "$prefix" written
    fi
}

# A venv's Python is a link, which an upgrade of the system leaves dangling or leads to another version.
describe_interpreter() {
    _site=${sites%%"$NL"*} _site=${_site%/*}
    # shellcheck disable=SC3013 # every sh has -ef
    [ -L "$prefix/bin/python" ] && [ ! "$prefix/bin/python" -ef "$base/bin/${_site##*/}" ] || return 0
    if [ ! -e "$prefix/bin/python" ]; then
        hidden "$base/bin/python3" || emit wrong-interpreter "$prefix" gone
    elif real_file "$prefix/bin/python"; then
        case ${real##*/} in "${_site##*/}"*) ;; python3.[0-9]*) emit wrong-interpreter "$prefix" "$real" ;; esac
    fi
}

# describe_standard_modules BASE: a Python that was built from source leaves out those whose headers were missing.
# Only such a Python has _struct as a file. Others may have any module built in.
describe_standard_modules() {
    _site=${sites%%"$NL"*} _site=${_site%/*}
    for _built in "$1/lib/${_site##*/}"/lib-dynload/_struct.*.so; do
        for _module in _ctypes _ssl _lzma _bz2 _sqlite3; do
            [ ! -f "$_built" ] || [ -f "${_built%/*}/$_module.${_built##*/_struct.}" ] || emit lacks-module "$prefix" "$_module"
        done
    done
}

# Names the file that says which packages the environment should have, if one does.
describe_manager() {
    case $prefix in
    */.pixi/envs/*) set -- "${prefix%/.pixi/*}/pixi.lock" ;;
    */.venv) set -- "${prefix%/*}/uv.lock" "${prefix%/*}/poetry.lock" "${prefix%/*}/pdm.lock" "${prefix%/*}/Pipfile.lock" ;;
    */pypoetry/virtualenvs/*) emit lock-file "$prefix" poetry.lock && return ;;
    esac
    for file; do [ ! -f "$file" ] || emit lock-file "$prefix" "$file"; done
    for file in "$prefix"/conda-meta/pytorch-[0-9]*.json; do [ ! -f "$file" ] || emit conda-torch "$prefix"; done
    # The builds of PyTorch's own channel are named after their Python, and take any MKL that conda brings.
    set -- "$prefix"/conda-meta/pytorch-[0-9]*-py3*.json "$prefix"/conda-meta/mkl-[0-9]*.json
    if [ -f "$1" ] && [ -f "$2" ]; then file=${2##*/mkl-} && emit torch-mkl "$prefix" "${file%-*}"; fi
}

describe() {
    sites='' version=''
    if [ -f "$prefix/pyvenv.cfg" ]; then
        kind=venv && add_sites "$prefix" && add_lent_sites
        while IFS=' =' read -r key value; do
            case $key in
            home) base=${value%/*} ;;
            version | version_info) version=$value ;;
            include-system-site-packages) shares=$value ;;
            esac
        done <"$prefix/pyvenv.cfg"
        case $shares:$base in true:/usr | true:) add_system_sites ;; true:*) add_sites "$base" ;; esac
        shares=''
    elif [ -d "$prefix/conda-meta" ]; then
        kind=conda && add_sites "$prefix"
    elif [ "$prefix" = /usr ]; then
        kind=system && add_system_sites
    elif [ "${prefix##*/}" = .local ]; then
        kind=user && add_sites "$prefix"
    elif [ -e "$prefix/bin/python3" ]; then
        kind=standalone && add_sites "$prefix"
    else
        return
    fi
    list_packages
    if [ -z "$packages" ] && [ "$kind" != system ] && holds_gpu_code "$prefix"; then
        emit gpu-binaries "$prefix"
    else
        [ -n "$packages" ] || [ "$reason" = named ] || { [ "$kind" = conda ] && [ -e "$prefix/bin/nvcc" ]; } || return
    fi
    if [ "$kind" = user ]; then add_system_sites && list_packages; fi

    for site in $sites; do emit site "$prefix" "$site"; done
    for info in $packages; do emit package "$prefix" "${info##*/}"; done
    describe_torch
    describe_manager
    if [ "$kind" = venv ]; then describe_interpreter; describe_standard_modules "$base"; else describe_standard_modules "$prefix"; fi
    owner=$FC_UID runner=$FC_UID
    # shellcheck disable=SC3067 # every sh has -O
    [ -O "$prefix" ] || owner=$(stat -c %u "$prefix")
    [ "$FC_UID" != 0 ] || runner=$owner
    if [ "$owner" = "${uid:-none}" ] || account "$owner"; then owner=$user; fi
    describe_activation
    emit python "$prefix" "$kind" "$owner" "$version"
}

# consider REASON PATH
consider() {
    reason=$1 given=$2
    if ! real_folder "$given"; then
        if hidden "$given"; then
            emit closed "$reason" "$given"
        elif [ "$reason" = named ] && [ -z "${FC_IN_GUEST:-}" ]; then
            emit note "there is no Python environment at $given"
        fi
        return
    fi
    prefix=$real
    if [ "$prefix" = /usr/local ] && [ ! -e /usr/local/bin/python3 ]; then prefix=/usr; fi
    [ "$reason" = found ] || emit "$reason" "$given" "$prefix"
    if first_time "$prefix"; then describe; fi
}

take() {
    case $1 in
    examined) examined=$examined$2$NL ;;
    variable) login_variables=$login_variables$2$TAB$3$NL ;;
    *) consider "$@" ;;
    esac
}

IFS=$NL
each_record take "$(awk -F '\t' '
    function above(path) { sub(/\/+[^\/]*\/*$/, "", path); return path }
    function add(reason, path) { if (path ~ /^\// && !seen[reason path]++) found[++count] = reason "\t" path }
    $1 == "examined" { print "examined\t" $2; if (home == "") home = $3 }
    $1 == "var" && $2 == "login" { print "variable\t" $3 "\t" $4 "=" $5 }
    $1 == "runs" && $3 != "binary" { add("used", above(above($4))) }
    $1 == "var" && ($4 == "VIRTUAL_ENV" || $4 == "CONDA_PREFIX") { add("used", $5) }
    $1 == "var" && $4 == "PATH" { n = split($5, entry, ":"); for (i = 1; i <= n; i++) add("used", above(entry[i])) }
    $1 == "var" && $4 ~ /^CUDA_(HOME|PATH)$/ && sub(/\/lib(64)?\/python3[^\/]*\/site-packages\/.*/, "", $5) { add("found", $5) }
    $1 == "var" && $4 == "PYTHONPATH" {
        for (i = split($5, entry, ":"); i; i--) if (sub(/\/lib(64)?\/python3[^\/]*\/site-packages\/*$/, "", entry[i])) add("found", entry[i])
    }
    $1 == "found" { add("found", $2) }
    $1 == "marker" { add("found", above($2)) }
    END {
        n = split(ENVIRON["FC_PYTHON"], named, "\n")
        for (i = 1; i <= n; i++) {
            if (named[i] ~ /^~\//) named[i] = home substr(named[i], 2)
            sub(/\/bin(\/(python[0-9.]*)?)?$/, "", named[i])
            print "named\t" named[i]
        }
        print "found\t/usr"
        for (i = 1; i <= count; i++) print found[i]
    }')"
