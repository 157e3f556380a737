# shellcheck shell=sh disable=SC2154
# The back end for pip, for the actions that install or fetch wheels.

# Sets $PIP to a pip that runs under the environment's Python, whether or not it is installed there.
pip_find() {
    PIP=$SITE/pip
    [ -d "$PIP" ] || pip_borrow "$uid"
}

# pip_borrow UID: sets $PIP to the wheel that $PYTHON makes new environments with.
pip_borrow() {
    base=$(readlink -f "$PYTHON")
    for wheel in "${base%/*/*}"/lib*/python3*/ensurepip/_bundled/pip-*.whl /usr/share/python*-wheels/pip-*.whl; do
        if trusted "$wheel" "$1"; then PIP=$real/pip && return; fi
    done
    return 1
}

pip_run() {
    [ "$1" != install ] || set -- "$@" --no-compile
    as_user timeout -k 10 "$FC_TIMEOUT" "$PYTHON" "$PIP" "$@"
}

pip_resolve() {
    if ! pip_run install --help | grep -q -e --dry-run; then
        pip_run download --quiet --dest "$stage" 'pip>=22.2' >&2 || return
        for wheel in "$stage"/pip-*.whl; do PIP=$wheel/pip; done
    fi
    dry_run && lines "$said" | sed -n 's/^Would install //p' | tr ' ' '\n' | sed 's/-\([^-]*\)$/==\1/'
}

# pip_locate REQUIREMENT...: prints the address of each one's wheel.
pip_locate() {
    installer install --quiet --dry-run --no-deps --report - "$@" | sed -n 's/^ *"url": "\(.*\.whl\)".*/\1/p'
}
