"""What a move of the driver costs beyond apt's own time, with Debian's real packages and a real DKMS build."""

import tempfile
import time
from pathlib import Path

from tests.lab import drivers
from tests.lab.rack import Rack
from tests.support.drivers import host_with_debians_driver, versions
from tests.support.fixing import endings, operate

# Notes how long the one call takes that an operator would make by hand. Simulations and downloads count as ours.
TIMED_APT = """#!/bin/sh
[ "$1" = install ] || exec /usr/bin/apt-get "$@"
date +%s.%N >>/run/apt-times; /usr/bin/apt-get "$@"; status=$?; date +%s.%N >>/run/apt-times; exit $status
"""


def main(folder):
    with Rack(folder) as rack:
        host = host_with_debians_driver(rack)
        host.check("install /dev/stdin /usr/sbin/apt-get", stdin=TIMED_APT)
        started = time.monotonic()
        result = endings(operate(rack, "fix", "--driver-version", drivers.REAL_NEW))
        whole = time.monotonic() - started
        assert result == (0, {host.name: "fixed"}) and versions(host) == {drivers.REAL_NEW}, result
        began, ended = map(float, host.check("cat /run/apt-times").split())
        print(f"apt and DKMS {ended - began:.1f} s, the whole fix {whole:.1f} s, ratio {whole / (ended - began):.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
