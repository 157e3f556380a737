# shellcheck shell=sh
# The environment of every script on a target, whatever the login gave it.

cd / || return
export FC_CALLER_PATH="$PATH" LC_ALL=C
export PATH=/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/sbin:/usr/local/bin:/run/current-system/sw/bin
unset BASH_ENV CDPATH ENV LD_LIBRARY_PATH LD_PRELOAD OMP_NUM_THREADS PYTHONHOME PYTHONPATH
FC_UID=$(id -u)
FC_STATE=/var/lib/fleetcuda
[ "$FC_UID" = 0 ] || FC_STATE=${XDG_STATE_HOME:-$HOME/.local/state}/fleetcuda/target
FC_OVERFLOW_UID=
if [ "$FC_UID" = 0 ] && read -r _ _outer _ 2>/dev/null </proc/self/uid_map && [ "$_outer" != 0 ]; then FC_OVERFLOW_UID=65534; fi
export FC_UID FC_STATE FC_OVERFLOW_UID FC_SHELL=$$
