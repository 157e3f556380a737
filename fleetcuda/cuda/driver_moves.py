"""Who has installed a driver, and whether another version would suit a machine."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fleetcuda.cuda.drivers import branch, for_guests, generation, name_of, only_for_a_screen, runs_on
from fleetcuda.cuda.releases import Release, release
from fleetcuda.facts import Facts
from fleetcuda.text import listing

#: A whole version, or a branch.
DRIVER_VERSION = r"[3-9][0-9]{2}(\.[0-9]{1,4}){0,2}"
#: From this branch on there is no proprietary module.
OPEN_ONLY_SINCE = 615
# The first branch that knows each kind of GPU, the newest kind first.
_FIRST_BRANCHES = {Release(10, 0): 570, Release(8, 9): 520, Release(8, 0): 450}


@dataclass(frozen=True)
class Installation:
    """What shows who has installed the driver. `libraries` has each libcuda, its package manager and its package."""

    operator: str | None = None
    runfile: str | None = None
    libraries: Sequence[Sequence[str]] = ()
    packages: Mapping[str, str] | None = None

    @property
    def means(self) -> str:
        """Say how the driver was installed, in words that follow "installed by"."""
        managers, names = {manager for _, manager, _ in self.libraries}, " ".join(self.packages or ())
        if self.operator:
            return f"the GPU Operator ({self.operator})"
        if self.runfile and (names or any(managers)):
            return f"both a runfile ({self.runfile}) and packages ({listing(self.packages or managers, 2)})"
        if self.runfile:
            return f"a runfile ({self.runfile})"
        if not managers or "" in managers:
            return f"unknown means: no package has {listing(file for file, *_ in self.libraries) or 'libcuda'}"
        if "dnf" in managers:
            return "dnf"
        return "Ubuntu's prebuilt packages" if "linux-modules-" in names else "apt"

    @property
    def library_package(self) -> str:
        return next((package for *_, package in self.libraries), "")


def why_unsuited(facts: Facts, version: str) -> Iterator[str]:
    """Yield each reason why the GPUs, the kind of module or a workload could not use that driver."""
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
    for env in facts.python or ():
        cuda = release(env.torch.cuda) if env.torch else None
        if cuda and runs_on(cuda, version) is False and runs_on(cuda, facts.driver or version):
            yield f"the torch in {env.prefix} is built for CUDA {cuda}, which {version} cannot run"


def is_driver_version(text: str) -> bool:
    """Tell whether the text is a whole version, or a branch."""
    return bool(re.fullmatch(DRIVER_VERSION, text))
