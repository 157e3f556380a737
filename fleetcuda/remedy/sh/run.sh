# shellcheck shell=sh disable=SC2154
# A playbook's own scripts.

paths() { [ -z "$A_PATHS" ] || printf '%s\n' "$A_PATHS"; }
act() { user_script "$A_RUN"; }
unact() { user_script "$A_UNDO"; }
