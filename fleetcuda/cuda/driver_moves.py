"""Who has installed a driver, and whether another version would suit a machine."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fleetcuda.cuda.drivers import branch, driver_version, for_guests, generation, name_of, numbers, only_for_a_screen
from fleetcuda.cuda.releases import Release, release
from fleetcuda.facts import CannotTellError, Facts
from fleetcuda.facts.driver import Kernels
from fleetcuda.text import listing

#: A whole version, or a branch.
DRIVER_VERSION = r"[3-9][0-9]{2}(\.[0-9]{1,4}){0,2}"
RUNFILE = "runfile"
#: From this branch on there is no proprietary module.
OPEN_ONLY_SINCE = 615
# The first branch that knows each kind of GPU, the newest kind first.
_FIRST_BRANCHES = {Release(10, 0): 570, Release(8, 9): 520, Release(8, 0): 450}


@dataclass(frozen=True)
class Installation:
    """What shows who has installed the driver. `libraries` has each libcuda, its package manager and its package."""

    operator: str | None
    runfile: str | None
    libraries: Sequence[Sequence[str]]
    #: The package managers that have packages of the driver.
    managers: Sequence[str]
    packages: Mapping[str, str]

    @property
    def means(self) -> str:
        """The back end that can move it: apt, dnf or runfile. A machine with no driver at all takes a runfile."""
        return next((each for each in ("dnf", "apt") if each in self.managers), RUNFILE)

    @property
    def obstacle(self) -> str | None:
        """Say what was found, if it is not one known means alone."""
        strays = [file for file, manager, _ in self.libraries if not manager]
        if self.operator:
            found = f"the GPU Operator ({self.operator}), which alone should change it"
        elif self.runfile and self.packages:
            found = f"both a runfile ({self.runfile}) and packages ({listing(self.packages, 2)})"
        elif len(self.managers) > 1:
            found = f"both apt and dnf ({listing(self.packages, 4)})"
        elif strays and not self.runfile:
            found = f"unknown means: no package and no runfile has {listing(strays)}"
        elif self.runfile and not self.library_version:
            found = f"a runfile ({self.runfile}) whose libcuda is gone"
        else:
            return None
        return f"the driver was installed by {found}"

    @property
    def library_package(self) -> str:
        return next((package for *_, package in self.libraries), "")

    @property
    def library_version(self) -> str | None:
        return next((driver_version(file.rpartition("/")[2]) for file, *_ in self.libraries), None)


def why_unsuited(facts: Facts, version: str) -> Iterator[str]:
    """Yield each reason why the GPUs or their kind of module could not use that driver."""
    state, number = facts.driver_state, branch(version)
    cards = [each for each in state.pci if each.kind != "bridge" and not for_guests(each.driver)] if state else []
    for card in (each for each in cards if len(cards) == 1 or not only_for_a_screen(each)):
        if (known := generation(card)) and known.last_branch and number > known.last_branch:
            yield f"no driver after branch {known.last_branch} knows the {name_of(card)}"
    for gpu in facts.gpus or ():
        capability = release(gpu.compute_capability) or Release(0, 0)
        if number < (first := next((each for since, each in _FIRST_BRANCHES.items() if capability >= since), 0)):
            yield f"the {gpu.name} needs branch {first} or later"
    if state and state.loaded and state.loaded.flavour == "proprietary" and number >= OPEN_ONLY_SINCE:
        yield f"it has the proprietary module, and branch {number} has only the open one"


def next_kernel(kernels: Kernels) -> str:
    """Name the kernel that the next boot starts. Raises CannotTellError."""
    if kernels.pinned is None:
        # RHEL's debug kernels are never the default.
        return max(kernels.modules, key=lambda name: (not name.endswith("debug"), numbers(name), name))
    named = [name for name in kernels.modules if re.search(rf"(?<![0-9.]){re.escape(name)}", kernels.pinned)]
    if not named:
        raise CannotTellError(f'the next kernel is not known: the boot loader is set to "{kernels.pinned}"')
    return max(named, key=len)


def is_driver_version(text: str) -> bool:
    """Tell whether the text is a whole version, or a branch."""
    return bool(re.fullmatch(DRIVER_VERSION, text))
