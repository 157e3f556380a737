# shellcheck shell=sh disable=SC2154,SC2034
# Looks at a guest from outside: at the signs of faults in its log, and at the Python packages among its files.

engine_seconds=10
field() { engine container inspect --format "$1" "$guest" 2>/dev/null; }

{ field '{{.State.Error}}' && engine logs --tail 1000 --since "$A_STARTED" "$guest" 2>&1; } | cut -c -2000 | signs_in_log said

[ -n "$A_READS_FILES" ] || exit 0
# A running container's files are below its process. Those of any other are in its layers, the topmost first.
pid=$(field '{{.State.Pid}}')
if [ -d "/proc/$pid/root/" ]; then
    layers=/proc/$pid/root
    tr '\n\0' ' \n' <"/proc/$pid/environ" | allowed_variables login main
else
    layers=$(field '{{range .Mounts}}{{.Source}}={{.Destination}}:{{end}}'):$(field '{{.GraphDriver.Data.UpperDir}}:{{.GraphDriver.Data.LowerDir}}')
fi

# describe_site PREFIX FOLDER PATH_INSIDE: a package in a lower layer is hidden by any entry of its name above.
describe_site() {
    for info in "$2"/*-info; do
        if ! is_surveyed_package "$info" || ! first_time "$3/${info##*/}" || [ ! -d "$info" ]; then continue; fi
        if first_time "$3"; then emit site "$1" "$3"; fi
        if first_time "python $1"; then emit python "$1" standalone main ""; fi
        emit package "$1" "${info##*/}"
    done
    if [ -f "$2/torch/version.py" ] && first_time "torch $1"; then
        head -c 4000 "$2/torch/version.py" | grep -E '^(__version__|cuda)[ :=]' | while IFS= read -r line; do emit torch "$1" "$line"; done
    fi
}

# look_in FOLDER PATH_INSIDE
look_in() {
    [ -r "$1/" ] || return 0
    [ -n "$2" ] || emit files read
    for library in "$1"/usr/local/cuda*/compat/libcuda.so.*; do [ ! -e "$library" ] || emit compat "${library##*/}"; done
    for prefix in "$1" "$1/usr/local" "$1/usr" "$1"/opt/* "$1"/*venv "$1"/*/*venv "$1"/*/.venv "$1"/opt/*/envs/*; do
        for site in "$prefix"/lib/python3*/*-packages; do
            inside=$2${prefix#"$1"}
            [ ! -d "$site" ] || [ -z "$inside" ] || describe_site "$inside" "$site" "$2${site#"$1"}"
        done
    done
}

while [ -n "$layers" ]; do
    layer=${layers%%:*} layers=${layers#"$layer"} layers=${layers#:}
    case $layer in /*=/*) look_in "${layer%%=*}" "${layer#*=}" ;; /*) look_in "$layer" "" ;; esac
done
