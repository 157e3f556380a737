"""Puts the advice for a guest in the words of its Dockerfile, since a change inside a container dies with it."""

import re
from collections.abc import Iterator, Sequence

from fleetcuda.facts.guests import Container
from fleetcuda.rules.finding import Finding
from fleetcuda.rules.rule import Rule

# From such a line on, the advice is not about the image.
_ELSEWHERE = re.compile(r"on the host\b|^on the node\b")
_NOT_FOR_AN_IMAGE = ("$ fleetcuda ", "$ nvidia-smi ", "$ apt-file ", "$ dnf provides ", "$ ls ")


def for_an_image(finding: Finding, rule: Rule, container: Container) -> Finding:
    """The finding keeps its remedies, for a `fix` that names the guest."""
    commands = " ".join(line for line in finding.remedy if line.startswith("$ ") and not line.startswith("$ export "))
    if mount := next(
        (each for each in container.mounts if re.search(rf"[ =']{re.escape(each)}(/| |$)", commands)), None
    ):
        advice = (f"{mount} is mounted into the container, so a change there lasts. Inside it:", *finding.remedy)
    else:
        advice = tuple(_in_a_dockerfile(finding.remedy))
    return finding.model_copy(update={"remedy": rule.for_guests or advice, "fixable": False})


def _in_a_dockerfile(lines: Sequence[str]) -> Iterator[str]:
    is_of_the_image, has_heading = True, False
    for line in lines:
        is_of_the_image &= not _ELSEWHERE.search(line)
        if not is_of_the_image or not line.startswith("$ ") or line.startswith(_NOT_FOR_AN_IMAGE):
            yield line.replace("on the node,", "on the host,")
            continue
        if not has_heading:
            has_heading = True
            yield "in its Dockerfile:"
        yield _instruction(line.removeprefix("$ "))


def _instruction(command: str) -> str:
    if command.startswith("export "):
        return f"ENV {command.removeprefix('export ')}"
    command = re.sub(r"^(apt-get|dnf|conda) (install|reinstall)", r"\1 \2 -y", command)
    return f"RUN {'apt-get update && ' * command.startswith('apt-get')}{command}"
