# shellcheck shell=sh disable=SC2154,SC2034
# What the actions on the container toolkit share: its program, and a real container as proof.

# Sets $CTK.
find_toolkit() {
    CTK=$(command -v nvidia-ctk) && trusted "$CTK" && return
    emit refuse "there is no nvidia-ctk that root can trust"
    return 1
}

# gpu_container_runs OPTION...: starts a container with those options, in which nvidia-smi must list a GPU.
# Its image is made of this machine's C library and shell, so nothing is pulled and no user's image runs.
gpu_container_runs() {
    image=localhost/fleetcuda-proof:$$
    libc=$(ldd /bin/sh | awk '$1 ~ /^libc\.so/ { print $3 }')
    {
        echo /bin/sh
        ldd /bin/sh | grep -o '/[^ ]*'
        existing "${libc%/*}"/lib[mc].so.6 "${libc%/*}"/libdl.so.2 "${libc%/*}"/libpthread.so.0 "${libc%/*}"/librt.so.1
        existing /etc/ld.so.conf /etc/ld.so.conf.d/*linux-gnu.conf
    } | sort -u | tar --create --dereference --hard-dereference --files-from - 2>/dev/null | engine import - "$image" >/dev/null 2>&1 ||
        { echo "$runtime could not import an image for the proof" && return 1; }
    said=$(engine run --rm --network none --security-opt label=disable "$@" "$image" /usr/bin/nvidia-smi -L 2>&1)
    status=$?
    engine rmi --force "$image" >/dev/null 2>&1
    [ "$status" = 0 ] && lines "$said" | grep -q '^GPU ' && return
    echo "a $runtime container with $* gets no GPU: $(lines "$said" | grep -v '^See ' | tail -n 1)"
    return 1
}

engine_user='' engine_seconds=120
