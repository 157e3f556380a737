"""The few versions by which targets are held against a baseline and against each other."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from fleetcuda.facts import PythonEnv
from fleetcuda.history.snapshot import Snapshot
from fleetcuda.history.state import torch_cuda
from fleetcuda.results import TargetResult

NONE = "none"

_CHOSEN_PACKAGES = re.compile(
    r"torch|flashinfer(-python)?|flash-attn|sglang|sgl-kernel|vllm|triton|deepspeed|apex"
    r"|nvidia-(cuda-(nvcc|crt|runtime)|nvvm)"
)


@dataclass(frozen=True)
class Versions:
    """The main versions of a target, where None means "could not tell".

    `all_python` says that no environment can be missing from `python`.
    """

    driver: str | None = None
    kernel: str | None = None
    toolkits: tuple[str, ...] | None = None
    nvcc: tuple[str, ...] | None = None
    python: tuple[PythonEnv, ...] = ()
    all_python: bool = False

    @classmethod
    def of(cls, result: TargetResult) -> "Versions":
        if not (facts := result.facts):
            return cls()
        snapshot = Snapshot.sight_of(result)
        doubted = {*snapshot.blind, *snapshot.unsure}
        installed = [each.parts["nvcc"] for each in facts.toolkits or () if "nvcc" in each.parts]
        picked = [
            pick.nvcc.version
            for toolchain in result.toolchains
            for tool, pick in toolchain.picks.items()
            if toolchain.workload.definite and toolchain.uses(tool) and pick.nvcc
        ]
        nvcc_known = "nvcc in " not in snapshot.blind and (picked or "nvcc in " not in doubted)
        return cls(
            driver=facts.driver or (None if doubted & {"driver", "gpus"} else NONE),
            kernel=facts.system.kernel if facts.system else None,
            toolkits=None if "toolkit " in doubted or None in installed else _in_order(installed),
            nvcc=_in_order(picked) if nvcc_known else None,
            python=facts.python or (),
            all_python="python " not in doubted,
        )

    def by_name(self) -> dict[str, str]:
        """Return the known versions as text, by the name that reports give them."""
        named = {"driver": self.driver, "kernel": self.kernel}
        for name, versions in (("toolkits", self.toolkits), ("nvcc", self.nvcc)):
            named[name] = None if versions is None else ", ".join(versions) or NONE
        for env in self.python:
            named[f"torch's CUDA in {env.prefix}"] = torch_cuda(env)
            named |= {f"{name} in {env.prefix}": version for name, version in chosen_packages(env).items()}
        return {name: value for name, value in named.items() if value}


def chosen_packages(env: PythonEnv) -> dict[str, str]:
    """Return the packages that people install on purpose, and the compiler's parts. The rest follow from them."""
    return {name: version for name, version in env.packages.items() if _CHOSEN_PACKAGES.fullmatch(name)}


def _in_order(versions: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(sorted(set(filter(None, versions))))
