# shellcheck shell=sh disable=SC2154
# Starts a program as systemd would start $unit, so that tokens and other settings never leave the target.

property() { systemctl show --property "$1" --value -- "$unit"; }

# as_the_service OPTIONS ARGV...: replaces the shell. OPTIONS are those of systemd-run, in one word.
as_the_service() {
    options=$1
    shift
    for word; do
        shift
        set -- "$@" "$(printf '%s' "$word" | sed 's/\$/$$/g')"
    done
    set -- -- "$@"
    while read -r file; do
        [ -z "$file" ] || set -- --property "EnvironmentFile=-${file% (*}" "$@"
    done <<END
$(property EnvironmentFiles | tac)
END
    for name in User Group SupplementaryGroups WorkingDirectory Environment UnsetEnvironment UMask \
        LimitAS LimitMEMLOCK LimitSTACK PrivateDevices PrivateTmp ProtectHome ProtectSystem ReadWritePaths; do
        # systemctl escapes $ and ` for a shell, and marks a folder that may be missing with "!".
        # shellcheck disable=SC2016
        value=$(property "$name" | sed -E 's/\\([$`])|(\\\\)/\1\2/g; s/^!/-/')
        case $name in Limit*) value=$(property "${name}Soft"):$value ;; esac
        [ -z "$value" ] || set -- --property "$name=$value" "$@"
    done
    # shellcheck disable=SC2086
    exec systemd-run $options --wait --collect --quiet "$@"
}
