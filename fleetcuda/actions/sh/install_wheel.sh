# shellcheck shell=sh disable=SC2154
# Installs one wheel that the controller sends. Its folder is named after its hash, so the installer's own note of where
# the package came from says which build it is.

INBOX=$A_PREFIX/.fleetcuda-wheel
WHEEL=$INBOX/$A_SHA256/$A_FILE
REQUIREMENT="$A_NAMES @ file://$(printf %s "$WHEEL" | sed 's/%/%25/g; s/ /%20/g; s/#/%23/g; s/+/%2B/g')"

with_requirements() { "$@" "$REQUIREMENT"; }

inspect() {
    inspect_environment || return 0
    if dist_info "$A_NAMES" && as_user grep -qs "$A_SHA256" "$info/direct_url.json" && is_whole; then emit holds; fi
}

# Reads the wheel on standard input.
receive() {
    become_owner
    as_user rm -rf "$INBOX" && as_user mkdir -p "${WHEEL%/*}" &&
        sum=$(as_user tee "$WHEEL" | sha256sum) && [ "${sum%% *}" = "$A_SHA256" ] && [ "$(wc -c <"$WHEEL")" = "$A_BYTES" ] && return
    as_user rm -rf "$INBOX"
    die "the wheel did not arrive whole"
}

resolve() {
    needed=$("${INSTALLER}_resolve") || return
    lines "$needed" | grep -iv "^$(printf %s "$A_NAMES" | sed 's/-/[-_.]/g')=="
    printf '%s\n' "$REQUIREMENT"
}

paths() { list_paths || { as_user rm -rf "$INBOX" && false; }; }

act() {
    install_listed
    status=$?
    as_user rm -rf "$INBOX"
    return "$status"
}

unact() { as_user rm -rf "$INBOX" && remove_leftovers; }
