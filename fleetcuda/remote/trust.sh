# shellcheck shell=sh disable=SC2154,SC2086,SC2046 # lists of paths are split at line breaks, with globbing off
# Tells whether a whole tree may be run as a user. These build on `none_is_loose`, and set $loose as it does.

# trusted_tree UID PATHS: only root and that user can change the paths, the folders above them, what is in them,
# and all that their links lead to. PATHS has one a line.
trusted_tree() {
    loose=$(set -f && IFS=$NL && first_loose "$1" $2)
    [ -z "$loose" ]
}

first_loose() {
    _for=$1 _walked=
    shift
    while [ $# -gt 0 ]; do
        _roots=$(readlink -m -- "$@" | sort -u)
        _folders=$(printf '%s\n' "$@" "$_roots" | awk '{ while (sub(/\/[^\/]*$/, "")) print $0 "/" }' | sort -u)
        set -- $(existing $_roots)
        # uv leaves an empty lock file that everyone can write to.
        if ! none_is_loose "$_for" $(existing $_folders) -prune ||
            { [ $# -gt 0 ] && ! none_is_loose "$_for" "$@" ! -name .lock; }; then
            echo "$loose"
            return
        fi
        _walked=$_walked$_roots$NL
        [ $# = 0 ] || set -- $(find "$@" -type l -exec readlink -m {} + | not_below "$_walked")
    done
}

existing() { for _path; do if [ -e "$_path" ]; then printf '%s\n' "$_path"; fi; done; }

not_below() {
    { printf '%s\n' "$1" && cat; } | awk '
        !reading_paths { if ($0 == "") reading_paths = 1; else root[$0] = 1; next }
        { path = $0; while (!(path in root) && sub(/\/[^\/]*$/, "", path)) {} }
        !(path in root)'
}

# python_paths PYTHON SITE...: prints every place that this interpreter takes code from.
python_paths() (
    _python=$1 _prefix=${1%/*/*} _real=$(readlink -f "$1")
    shift
    _home=$(sed -n 's/^home *= *//p' "$_prefix/pyvenv.cfg" 2>/dev/null)
    set -- "$@" "$_prefix"/lib*/python3*/site-packages
    if [ ! -f "$_prefix/pyvenv.cfg" ] || grep -qi '^include-system-site-packages *= *true' "$_prefix/pyvenv.cfg"; then
        set -- "$@" "${_real%/*/*}"/lib*/python3*/*-packages /usr/local/lib*/python3*/*-packages
    fi
    printf '%s\n' "$_python" "$_prefix/pyvenv.cfg" "$_prefix/pip.conf" "$@"
    for _base in "$_prefix" "${_real%/*/*}" ${_home:+"${_home%/*}"}; do
        case $_base in
        '' | /usr | /usr/local) existing "$_base"/lib*/python3* ;;
        *) existing "$_base"/lib "$_base"/lib64 ;;
        esac
    done
    # A .pth file adds folders to the search path, and an editable install is imported from its source.
    # Code that runs at every start may add folders too, so the folders that it quotes count.
    for _site; do
        FC_SITE=$_site awk '{ sub(/[ \t\r]+$/, "") }
            !/^(#|import[ \t]|$)/ { print (/^\// ? "" : ENVIRON["FC_SITE"] "/") $0 }' "$_site"/*.pth 2>/dev/null
        { grep -hs '^import' "$_site"/*.pth; cat "$_site/sitecustomize.py" "$_site"/__editable__*.py 2>/dev/null; } |
            grep -oE "[\"']/[^\"'/][^\"']*" | cut -c 2- |
            while IFS= read -r _quoted; do [ -d "$_quoted" ] && printf '%s\n' "$_quoted"; done
        sed -n '/"editable": *true/ { s/%20/ /g; s/.*"file:\/\/\([^"]*\)".*/\1/p; }' "$_site"/*/direct_url.json 2>/dev/null
    done
)

# trusted_path SCRATCH: sets $path to $A_PATH without the programs that the last `account` cannot trust. A folder that
# holds some is replaced by one in SCRATCH, with links to the others.
trusted_path() {
    _scratch=$1 _left=$A_PATH: path=''
    while [ -n "$_left" ]; do
        _listed=${_left%%:*} _left=${_left#*:}
        if ! trusted_folder "$_listed" "$uid"; then
            [ ! -d "$_listed" ] || emit dropped "$_listed"
            continue
        fi
        _bin=$_listed
        set -- "$_bin"/*
        if { [ -e "$1" ] || [ -L "$1" ]; } && ! none_is_loose "$uid" -L "$@" -prune; then
            _bin=$(as_user mktemp -d "$_scratch/bin.XXXXXX") || continue
            for _program; do
                if trusted "$_program" "$uid"; then as_user ln -s "$real" "$_bin/${_program##*/}"; else emit dropped "$_program"; fi
            done
        fi
        path=${path:+$path:}$_bin
    done
}
