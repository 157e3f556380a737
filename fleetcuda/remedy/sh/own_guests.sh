# shellcheck shell=sh disable=SC2154
# Prints the config of a guest of this machine that is the controller, or through which an SSH session comes in.
# Guests are known by their hardware addresses. $A_ADDRESS is the controller's own.

peers=$(ss -Htnp state established 2>/dev/null | awk '/"sshd/ { sub(/:[0-9]+$/, "", $4); gsub(/[][]|::ffff:/, "", $4); print $4 }')
addresses=$(printf '%s\n' "$A_ADDRESS"; for peer in $peers; do ip neigh show "$peer"; done)
printf '%s\n' "$addresses" | grep -oiE '([0-9a-f]{2}:){5}[0-9a-f]{2}' | grep -v 00:00:00:00 | while read -r address; do
    grep -ilsF "$address" /etc/pve/lxc/*.conf /etc/pve/qemu-server/*.conf /etc/libvirt/qemu/*.xml
done | sed "s/^/guest$TAB/"
