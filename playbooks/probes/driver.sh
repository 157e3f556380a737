# shellcheck shell=sh disable=SC2154
# The driver's module, libraries and device files. Nothing here asks a GPU, so a faulty one cannot hang it.

contained=
if [ -n "${FC_MAIN:-}" ] || [ -e /run/systemd/container ] || [ -e /.dockerenv ] || [ -e /run/.containerenv ] ||
    grep -qas container= /proc/1/environ; then
    contained=yes
    emit place container
elif [ -d /etc/pve/lxc ]; then
    emit place node
    [ ! -d /sys/fs/cgroup/devices ] || emit cgroup 1
    # Only the live part of each config, and only its lines about devices: the rest can hold tokens.
    set -- /etc/pve/lxc/*.conf
    [ ! -r "$1" ] || awk '
        FNR == 1 { id = FILENAME; gsub(/^.*\/|\.conf$/, "", id); live = 1; print "config\t" id "\t\t" }
        /^\[/ { live = 0 }
        live && /^(dev[0-9]+|unprivileged|lxc\.idmap|lxc\.include|lxc\.cgroup2?\.devices\.(allow|deny)) *[:=]|^lxc\.(mount\.entry|hook\.mount).*nvidia/ {
            gsub(/\t/, " "); sub(/ *[:=] */, "\t"); print "config\t" id "\t" $0
        }' "$@"
fi

present='' bridged=''
# shellcheck disable=SC2013 # an address holds no blanks
for file in $(grep -ls 0x10de /sys/bus/pci/devices/*/vendor); do
    device=${file%/*}
    read -r class <"$device/class"
    read -r id <"$device/device"
    case $class in 0x03*) ;; 0x0680*) bridged=yes ;; *) continue ;; esac
    [ ! -e "$device/physfn" ] || continue # a slice of a GPU, for a virtual machine
    real_folder "$device/driver"
    emit pci "${device##*/}" "$id" "$class" "${real##*/}"
    present=yes
done

for file in /dev/nvidiactl /dev/nvidia-uvm /dev/nvidia[0-9]*; do
    if [ -c "$file" ]; then emit device "$file" device; elif [ -e "$file" ]; then emit device "$file" file; fi
done
if [ -n "$contained" ] && [ -c /dev/nvidia-uvm ]; then emit uvm-file "$(stat -L -c %t /dev/nvidia-uvm)"; fi

banner='' loaded=''
read -r banner 2>/dev/null </proc/driver/nvidia/version
read -r loaded 2>/dev/null </sys/module/nvidia/version
if [ -n "$banner$loaded" ]; then emit loaded "$loaded" "$banner"; fi
[ -n "$present$banner$loaded" ] || exit 0

sed -n -e "s/^ *\([0-9]*\) nvidia-uvm\$/uvm-major$TAB\1/p" -e "s/^ExcludedGpus: */excluded$TAB/p" \
    /proc/devices /proc/driver/nvidia/params 2>/dev/null

unsound=
[ -n "$loaded" ] || unsound=yes
# In the loader's order: its cache, then its own folders.
if command -v ldconfig >/dev/null; then
    emit loader read
    IFS=$NL
    for path in $(ldconfig -p | sed -n -E 's/^.lib(cuda|nvidia-ml)\.so\.1 \(libc6,[^,)]*64.* => //p') \
        /usr/lib/*64*-linux-gnu/libcuda.so.1 /usr/lib64/libcuda.so.1 \
        /usr/lib/*64*-linux-gnu/libnvidia-ml.so.1 /usr/lib64/libnvidia-ml.so.1; do
        { [ -e "$path" ] && real_folder "${path%/*}" && first_time "$real/${path##*/}"; } || continue
        real_file "$path"
        emit library "$path" "$real"
        [ -s "$path" ] || emit empty "$path"
        case $real in *".so.$loaded") ;; *) unsound=yes ;; esac
    done
    unset IFS
fi

# Ubuntu's prebuilt modules must move with each kernel, so they cannot be held.
# shellcheck disable=SC2016
apt_may_move_the_driver() {
    settings=$(apt-config dump APT::Periodic::Unattended-Upgrade Unattended-Upgrade::Package-Blacklist)
    case $settings in *'Unattended-Upgrade "'[1-9a]*) ;; *) return 1 ;; esac
    barred=$(printf '%s\n' "$settings" | sed -n 's/.*Blacklist:: "\(.*\)";$/^(\1)/p')
    packages=$(dpkg-query -W -f '${Package} ${db:Status-Abbrev}\n' libcuda1 'libnvidia-compute*' 'linux-modules-nvidia*' | sed -n 's/ ii $//p')
    case $packages in '' | *linux-modules-*) return 1 ;; esac
    printf '%s\n' "$packages" | grep -qvE -e "${barred:-^$}"
} 2>/dev/null

dnf_may_move_the_driver() {
    timers=/etc/systemd/system/timers.target.wants
    [ -L $timers/dnf-automatic-install.timer ] ||
        { [ -L $timers/dnf-automatic.timer ] && grep -qsiE '^apply_updates *= *(yes|true|1)' /etc/dnf/automatic.conf; } || return
    ! grep -qs '^[^#]*nvidia' /etc/dnf/plugins/versionlock.list /etc/dnf/versionlock.toml /etc/dnf/dnf.conf /etc/dnf/automatic.conf &&
        rpm -q --quiet nvidia-driver-cuda-libs
}

if [ -x /usr/bin/unattended-upgrade ] && apt_may_move_the_driver; then emit upgraded-by apt; fi
if dnf_may_move_the_driver; then emit upgraded-by dnf; fi

# The rest belongs to the machine, not to a container on it.
[ -z "$contained" ] || exit 0

[ -u /usr/bin/nvidia-modprobe ] || [ -e /dev/nvidia-uvm ] || emit uvm-needs-root yes

set --
for folder in /lib/modules/*; do
    [ -d "$folder" ] || continue
    name=${folder##*/}
    if [ -e "/boot/vmlinuz-$name" ] || [ -e "$folder/vmlinuz" ]; then
        emit installed "$name" image
    elif [ -d "$folder/kernel" ]; then
        emit installed "$name" modules
    fi
    set -- "$@" "$folder" "$folder"/kernel/nvidia* "$folder/kernel/drivers/video"
done
if [ $# -gt 0 ]; then
    read -r running </proc/sys/kernel/osrelease
    emit running "$running"
    # The kernel's own thousands of modules are passed over, but for the places where installers put this one.
    find -L "$@" \( -name kernel -o -name build -o -name source \) -prune -o -type f -name 'nvidia*.ko*' \
        ! -name '*-drm.*' ! -name '*-modeset.*' ! -name '*-uvm.*' -print 2>/dev/null | while read -r file; do
        emit module-file "$file"
        # modinfo unpacks the whole module, which is slow, so a sound host is spared it.
        case $unsound:$file in yes:"/lib/modules/$running/"*) ;; *) continue ;; esac
        modinfo "$file" 2>/dev/null | while read -r key value; do
            case $key in version: | license: | signer:) emit on-disk "$file" "${key%:}" "$value" ;; esac
        done
    done
    # DKMS removes its build folder when a build passes.
    for log in /var/lib/dkms/nvidia*/*/build/make.log; do
        case ${log#/var/lib/dkms/} in nvidia-fs/* | nvidia-peer*) continue ;; esac
        if read -r heading 2>/dev/null <"$log"; then heading=${heading#* for kernel } && emit failed-build "${heading%% *}" "$log"; fi
    done
    for file in /etc/kernel/next-boot-pin /etc/kernel/proxmox-boot-pin; do
        [ ! -r "$file" ] || emit boot pin "$(cat "$file")"
    done
    sed -n -E "s/^(GRUB_DEFAULT|saved_entry)=/boot$TAB\\1$TAB/p" \
        /etc/default/grub /etc/default/grub.d/*.cfg /boot/grub/grubenv /boot/grub2/grubenv 2>/dev/null
fi

# After four bytes of attributes comes a 1 if the firmware enforces signatures.
for file in /sys/firmware/efi/efivars/SecureBoot-*; do
    [ -n "$loaded" ] || [ ! -r "$file" ] || emit secure-boot "$(od -An -tu1 -j4 "$file" | tr -d ' ')"
done

manager=
if command -v nv-fabricmanager >/dev/null; then
    manager=$(command -v nv-fabricmanager)
    if trusted "$manager"; then said=$("$real" --version 2>&1 | head -c 1000 | tr '\n\t' '  '); else said=; fi
    emit fabric version "$said"
fi
[ -n "$manager$bridged" ] || exit 0
if grep -qsx nv-fabricmanage /proc/[0-9]*/comm || systemctl -q is-active nvidia-fabricmanager 2>/dev/null; then
    emit fabric running yes
elif [ -e /proc/1/comm ]; then # otherwise the processes of others are hidden from us
    emit fabric running no
fi
