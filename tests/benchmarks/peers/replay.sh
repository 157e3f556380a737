# shellcheck shell=sh
# Runs on a test host in place of any command, and answers a probe with the host's recorded output.
# Each answer has another cache folder, so that no target is spared its diagnosis.
marker=$(sed -n 's/^printf .* \(fleetcuda-[0-9a-f]*\)-begin$/\1/p')
printf '\n%s-begin\n' "$marker"
sed "s,/scratch/[0-9]*,/scratch/$marker,g" /tmp/recorded
printf '\n%s-end 0\n' "$marker"
