"""A seed becomes a state of a host. The same seed always gives the same state."""

import random
import tomllib
from dataclasses import dataclass
from pathlib import Path

from tests.agreement import parts
from tests.lab import layers
from tests.support.cases import HELPERS

STEPS = tomllib.loads(Path(__file__).with_name("steps.toml").read_text())
PYTHONS = {None: 10, "torch": 5, "flashinfer": 5}
#: How many oddities and faults a state has.
MIXES = {(0, 0): 2, (1, 0): 4, (2, 0): 2, (0, 1): 7, (1, 1): 3, (0, 2): 2}
#: The rack's stand-in driver shows a 12.0. Other GPUs are named in the inventory.
GPUS = {"12.0": 10, "9.0": 3, "8.0": 2, "8.9": 1, "7.5": 1, "10.0": 1, "10.3": 1}
GPUS_THAT_TORCH_LACKS = {"7.0": 2, "6.1": 1, "11.0": 1, "12.1": 1}
TORCH_RELEASE = "13.0"


@dataclass(frozen=True)
class Step:
    name: str
    run: str
    choice: str | None

    def __str__(self):
        return f"{self.name} ({self.choice})" if self.choice else self.name


@dataclass(frozen=True)
class State:
    """`steps` are the layout, the selection and then the changes. `other` is the release that they mix in."""

    seed: int
    release: str
    other: str
    python: str | None
    gpu: str
    steps: tuple[Step, ...]

    def __str__(self):
        facts = f"CUDA {self.release} (other: {self.other}), {self.python or 'no torch'}, GPU {self.gpu}"
        return "; ".join([facts, *map(str, self.steps)])

    @property
    def layout(self):
        return self.steps[0].name

    @property
    def environment(self):
        """The Python environment that root's login has activated."""
        if self.python or self.layout == "pip":
            return layers.VENV
        return parts.CONDA_PREFIX if self.layout == "conda" else None

    @property
    def layers(self):
        by_layout = {"packages": [layers.toolkits(self.release)], "pip": [layers.UV], "conda": [parts.CONDA]}
        by_python = {"torch": [layers.TORCH], "flashinfer": [layers.FLASHINFER]}
        return [parts.PARTS, *by_layout.get(self.layout, []), *by_python.get(self.python, [])]

    @property
    def setup(self):
        lines = [HELPERS, parts.FUNCTIONS, f"RELEASE={self.release} OTHER={self.other}"]
        for step in self.steps:
            lines += [f'CHOICE="{step.choice or ""}"', step.run]
        if self.environment:
            variable = "VIRTUAL_ENV" if self.environment == layers.VENV else "CONDA_PREFIX"
            lines += [f"set_variable {variable} {self.environment}", f"on_path {self.environment}/bin"]
        return "\n".join(lines)


def state_of(seed):
    dice = random.Random(seed)

    def weighted(weights):
        return dice.choices(list(weights), list(weights.values()))[0]

    def draw(rows):
        return dice.choices(rows, [row.get("weight", 1) for row in rows])[0]

    def step(row):
        return Step(row["name"], row["run"], dice.choice(row.get("choose", [None])))

    python, layout = weighted(PYTHONS), draw(STEPS["layouts"])
    # With torch most toolkits are of its release, or nearly every state would fail on that alone.
    release = weighted({each: 6 if python and each == TORCH_RELEASE else 1 for each in layout["releases"]})
    others = layout["releases"] if layout["name"] == "pip" else layers.RELEASES
    other = dice.choice([each for each in others if each != release])
    gpu = weighted(GPUS if python else GPUS | GPUS_THAT_TORCH_LACKS)

    installed = {None, python, python and "torch"}
    oddities, faults = weighted(MIXES)
    steps = [step(layout)]
    for kind in ["selections", *["oddities"] * oddities, *["faults"] * faults]:
        rows = [
            row
            for row in STEPS[kind]
            if layout["name"] in row.get("layouts", [layout["name"]])
            and row.get("python") in installed
            and row["name"] not in [each.name for each in steps]
        ]
        steps.append(step(draw(rows)))
    return State(seed, release, other, python, gpu, tuple(steps))
