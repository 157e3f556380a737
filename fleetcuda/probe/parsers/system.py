"""The operating system and its packages."""

import re

from fleetcuda.facts import System
from fleetcuda.probe.sections import Section


def parse_system(section: Section) -> System:
    os_release = section.pairs("os")
    kernel, machine = next(iter(section.pairs("kernel").items()), (None, None))
    return System(
        os=os_release.get("PRETTY_NAME") or os_release.get("ID"),
        family=tuple(f"{os_release.get('ID', '')} {os_release.get('ID_LIKE', '')}".split()),
        kernel=kernel,
        machine=machine,
        glibc=section.first("glibc"),
        probed_as=section.first("user"),
        cores=next((int(text) for text in section.values("cores") if re.fullmatch(r"[1-9][0-9]{0,5}", text)), None),
        memory_mib=min(filter(None, map(_mebibytes, section.values("memory"))), default=None),
    )


def _mebibytes(size: str) -> int | None:
    match = re.fullmatch(r"([0-9]{1,19})(K?)", size)
    return int(match[1]) >> (10 if match[2] else 20) if match else None


def parse_packages(section: Section) -> tuple[str | None, dict[str, str]]:
    return section.first("manager"), dict(sorted(section.pairs("package").items()))
