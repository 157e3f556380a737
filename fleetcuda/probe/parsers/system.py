"""The operating system and its packages."""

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
        glibc=next(iter(section.values("glibc")), None),
        probed_as=next(iter(section.values("user")), None),
    )


def parse_packages(section: Section) -> tuple[str | None, dict[str, str]]:
    return next(iter(section.values("manager")), None), dict(sorted(section.pairs("package").items()))
