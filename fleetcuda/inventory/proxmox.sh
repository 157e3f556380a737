# shellcheck shell=sh
# A Proxmox cluster's nodes and containers, from the files that every node has. Descriptions stay behind.

[ -d /etc/pve/nodes ] || { echo "there is no /etc/pve/nodes: this is not a Proxmox node, and it has neither sinfo nor kubectl"; exit 1; }
printf 'here\t%s\n' "$(uname -n)"
[ ! -r /etc/pve/.members ] || printf 'members\t%s\n' "$(tr -d '\n\t' </etc/pve/.members)"
for folder in /etc/pve/nodes/*; do
    [ -d "$folder" ] || continue
    printf 'node\t%s\n' "${folder##*/}"
    for file in "$folder"/lxc/*.conf; do
        [ -e "$file" ] || continue
        [ -r "$file" ] || { echo "the containers' configs are closed to this user: log in as root, or add --sudo"; exit 1; }
        printf 'container\t%s\n' "${file##*/}"
        # Snapshots and pending changes follow the first heading.
        sed -n -E '/^\[/q; s/^(template|tags|dev[0-9]+|lxc\.(mount\.entry|hook\.mount|cgroup2?\.devices\.allow)) *[:=] */\1	/p' "$file"
    done
done
