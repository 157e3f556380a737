# shellcheck shell=sh disable=SC2154
# The back end for uv, which actions/sh/python_packages.sh uses.

# Sets $UV to a uv that the environment's owner can trust.
uv_find() {
    for candidate in "$A_PREFIX/bin/uv" "$home/.local/bin/uv" "$home/.cargo/bin/uv" /usr/local/bin/uv /usr/bin/uv; do
        if trusted "$candidate" "$uid"; then UV=$real && return; fi
    done
    return 1
}

uv_run() {
    _command=$1
    shift
    case $* in *--extra-index-url*) set -- "$@" --index-strategy unsafe-best-match ;; esac
    as_user timeout -k 10 "$FC_TIMEOUT" "$UV" --color never pip "$_command" --python "$PYTHON" "$@"
}

uv_resolve() { dry_run && lines "$said" | sed -n 's/^ + \([^ ]*==[^ ]*\).*/\1/p'; }

# uv_locate REQUIREMENT...: prints the address of each one's wheel.
uv_locate() {
    printf '%s\n' "$@" | uv_run compile - --quiet --no-deps --format pylock.toml ${A_INDEX:+--extra-index-url "$A_INDEX"} |
        awk -v machine="$(uname -m)" -F '"' '/^\[\[packages/ { taken = 0 }
            !taken && $2 ~ /\.whl$/ && $2 ~ machine "|-any" { print $2; taken = 1 }'
}
