#!/bin/sh
# Process 1 of a sandbox: builds its root, prints its own process id as seen from outside, and then lives
# until standard input closes. Runs in the cache folder, in new namespaces.
#
#   boot.sh SCRATCH OVERLAY_OPTIONS [CACHE_MOUNT]
set -eu
scratch=$1 options=$2 cache_mount=${3-}
read -r outer_pid _ </proc/self/stat

[ -d "$scratch/upper" ] || mount -t tmpfs -o mode=755 tmpfs "$scratch"
mkdir -p "$scratch/upper" "$scratch/work" "$scratch/root"
mount -t overlay -o "$options" overlay "$scratch/root"
if [ -n "$cache_mount" ]; then
    mkdir -p "$scratch/root$cache_mount"
    mount --bind -o ro . "$scratch/root$cache_mount"
fi
cd "$scratch/root"
pivot_root . mnt
cd /

# The kernel is the machine's own, so its settings are read-only in here.
mount -t proc proc /proc
umount --lazy /mnt
mount --bind -o ro /proc/sys /proc/sys
mount -t sysfs -o ro sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup

# Hide the machine's own hardware. The stand-in driver fills these folders.
for folder in /dev /run /proc/driver /sys/module /sys/bus/pci/devices; do
    mount -t tmpfs -o mode=755 tmpfs "$folder"
done

# A user namespace may mount /proc and /sys only where one of each is mounted whole.
mkdir -m 0 /run/whole
mkdir /run/whole/proc /run/whole/sys
mount -t proc proc /run/whole/proc
mount -t sysfs -o ro sysfs /run/whole/sys

cd /dev
for device in null:3 zero:5 full:7 random:8 urandom:9; do
    mknod -m 666 "${device%:*}" c 1 "${device#*:}"
done
mknod -m 666 tty c 5 0
mkdir pts
mkdir -m 1777 shm /run/lock
mount -t devpts -o newinstance,gid=5,mode=620,ptmxmode=666 devpts pts
ln -s pts/ptmx /proc/self/fd .
ln -s fd/0 stdin
ln -s fd/1 stdout
ln -s fd/2 stderr
cd /

echo "$outer_pid"
# The shell stays, to reap orphans while it waits.
exec /bin/sh -c 'cat; exit' >/dev/null 2>&1
