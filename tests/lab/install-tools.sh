#!/bin/sh
# Installs what the rack, the SSH tests and the browser tests need, on Debian or Ubuntu. Does nothing where all is present.
# LXC is not among them: it runs inside the rack's nodes, and comes with their base system.
set -eu

missing=
for package in mmdebstrap debian-archive-keyring util-linux mount iproute2 openssh-client openssh-server chromium; do
    [ "$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
        missing="$missing $package"
done

if [ -n "$missing" ]; then
    [ "$(id -u)" = 0 ] || { echo "Run this as root, to install:$missing" >&2; exit 1; }
    apt-get update --quiet
    # shellcheck disable=SC2086
    DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends $missing
fi

command -v micromamba >/dev/null || {
    echo "The rack also needs micromamba, which fetches its CUDA toolkits. It is a single file: follow" >&2
    echo "\"Micromamba Installation\" in the Mamba manual, and put it on root's PATH." >&2
    exit 1
}
