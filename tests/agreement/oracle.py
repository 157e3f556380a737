"""The real builds of one state. Nothing here comes from fleetcuda: each tool finds its own way to a compiler."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from tests.lab.layers import VENV

BUILDER = Path(__file__).with_name("builder.py").read_text()


@dataclass(frozen=True)
class Outcome:
    passed: bool
    output: str

    @property
    def nvcc(self):
        """The release that compiled the kernel, as the kernel itself reports it."""
        match = re.search(r"compiled by nvcc (\d+\.\d+)", self.output)
        return match and match[1]


def build(host, state):
    """Each tool's outcome in root's login, by the tool's name."""
    host.write("/run/builder.py", BUILDER)
    python = f"{VENV}/bin/python" if state.python else "/usr/bin/python3"
    result = host.run(f"{python} -B /run/builder.py /run/outcomes.json {state.gpu} {state.python or ''}", login=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return {tool: Outcome(**outcome) for tool, outcome in json.loads(host.check("cat /run/outcomes.json")).items()}
