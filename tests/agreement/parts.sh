# shellcheck shell=sh disable=SC2034,SC2086,SC2153,SC2154
# What the scripts in steps.toml can call, beside the helpers of tests/cases.

TARGET=targets/x86_64-linux
COMPILER="cuda-nvcc cuda-nvvm cuda-crt cuda-cccl cuda-cudart cuda-cudart-dev cuda-driver-dev"
LIBRARIES="cuda-nvrtc-dev libcublas-dev libcurand-dev libcusolver-dev libcusparse-dev"

set_variable() { login "export $1='$2'"; }
on_path() { login "export PATH=$1:\$PATH"; }
wheels() { uv pip install --quiet --no-cache --no-deps --python "$VENV/bin/python" "$@"; }
nvidia_tree() { ROOT=$1 BIN=$1/bin NVVM=$1/nvvm INCLUDE=$1/$TARGET/include LIB=$1/$TARGET/lib; }

# each_folder ACTION RELEASE PACKAGE...: runs ACTION on each folder of the packages and its place in the layout.
each_folder() {
    action=$1 from=$PARTS/$2
    shift 2
    for package; do
        for pair in "bin:$BIN" "nvvm:$NVVM" "$TARGET/include:$INCLUDE" "$TARGET/lib:$LIB"; do
            if [ -d "$from/$package/${pair%%:*}" ]; then $action "$from/$package/${pair%%:*}" "${pair#*:}"; fi
        done
    done
}
copy_files() { mkdir -p "$2" && tar -C "$1" --exclude nvcc.profile -c . | tar -C "$2" --keep-directory-symlink -x; }
remove_files() { (cd "$1" && find . ! -type d ! -name nvcc.profile) | (cd "$2" && xargs rm -f); }
put() { each_folder copy_files "$@"; }

# unpack RELEASE FOLDER: a whole toolkit that no package manager knows, as a runfile leaves it.
unpack() (
    nvidia_tree "$2"
    put "$1" $COMPILER $LIBRARIES
    cp "$PARTS/$1/cuda-nvcc/bin/nvcc.profile" "$BIN/"
    ln -s $TARGET/include "$2/include"
    ln -s $TARGET/lib "$2/lib64"
)

second() {
    SECOND=/usr/local/cuda-$OTHER
    [ -d "$SECOND" ] || unpack "$OTHER" "$SECOND"
}

# swap PACKAGE WHEEL: that part from the other release, by pip where it is a wheel, and elsewhere by hand.
swap() {
    if [ "$ROOT" = "$PIP_CUDA_HOME" ]; then
        wheels "$2==$OTHER.*"
    else
        [ "$1" != cuda-cudart-dev ] || set -- "$1 cuda-cudart"
        each_folder remove_files "$RELEASE" $1
        put "$OTHER" $1
    fi
}
