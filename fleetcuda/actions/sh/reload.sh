# shellcheck shell=sh disable=SC2154
# Has systemd read its units again, unless that would take the GPUs from a running container.

# Prints why there must be no reload, if this step needs one.
why_no_reload() {
    [ -n "${A_RELOAD:-}" ] && scope=$(containers_at_risk | head -n 1) && [ -n "$scope" ] || return 0
    echo "\`$A_RELOAD\` would take the GPUs from the container in $scope: stop it first, or give it its GPUs through CDI"
}

await_undo() { why=$(why_no_reload) && [ -z "$why" ] || { echo "$why" && false; }; }
settle() { ${A_RELOAD:-:}; }
