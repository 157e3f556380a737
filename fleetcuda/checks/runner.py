"""Runs checks on a target, and says which findings account for a failure."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from fleetcuda.checks.commands import Command, commands_for
from fleetcuda.cuda.toolchains import Toolchain
from fleetcuda.facts import CannotTellError
from fleetcuda.logs.scanning import clues_in
from fleetcuda.logs.subjects import is_about_another_subject
from fleetcuda.probe.sections import Section, as_number
from fleetcuda.remote.target_shell import TargetShell
from fleetcuda.resources import source
from fleetcuda.rules import RULES, Check, Finding
from fleetcuda.text import last_line, without_secrets

_SECONDS = 300
# With less, libraries fail in words that do not speak of memory. JAX, for one, finds "no supported devices".
_ROOM_FOR_A_CHECK_MIB = 2048
_NOT_FOUND, _KILLED = "127", "137"
_CHATTER = re.compile(r"\s*$|-- |(In file included|\s+) from |Traceback |  File \"|    |GPU \d+$")
# Failures that say nothing about the toolchain.
_NO_VERDICT = {
    "CMAKE_MAKE_PROGRAM is not set": "CMake has neither make nor ninja",
    "CUDA error 2:": "the GPU's memory is full",
    "CUDA error: out of memory": "the GPU's memory is full",
    "CUDA out of memory": "the GPU's memory is full",
    "CUDA error 46:": "the GPU is in exclusive use",
    "+ it asks for a GPU": "it asks for a GPU as it is imported",
    "+ no files are listed": "its metadata lists no Python package",
}


@dataclass(frozen=True)
class CheckOutput:
    """The result of one check. `passed` is None if it could not be run, and `text` then says why."""

    toolchain: Toolchain
    check: Check
    passed: bool | None
    text: str
    package: str = ""

    @property
    def what(self) -> str:
        return f"import of {self.package}" if self.package else self.check

    @property
    def words(self) -> list[str]:
        """The command that failed, and what it said first."""
        lines = [line for line in self.text.splitlines() if not _CHATTER.match(line)]
        last_command = max((index for index, line in enumerate(lines) if line.startswith("+ ")), default=0)
        return [line[:300] for line in lines[last_command : last_command + 8]]

    def causes_among(self, findings: Sequence[Finding]) -> list[Finding]:
        """Return the findings whose signs are in the output, the likeliest first."""
        codes = [clue.code for clue in clues_in(self.text)]
        fitting = [each for each in findings if each.code in codes and not is_about_another_subject(self.text, each)]
        own = f"{self.package} in "
        causes = sorted(fitting, key=lambda each: (not each.subject.startswith(own), codes.index(each.code)))
        # No sign can foresee the name of a symbol.
        undefined = re.findall(r"[^/\s]+: undefined symbol: \w+", self.text)
        causes = [each for each in findings if each.symptom in undefined] + causes
        if causes or self.check is not Check.CMAKE or self.toolchain.builds_with_cmake:
            return causes
        # CMake reports every reason for having no nvcc in the same words, or in none.
        return [each for each in findings if self.check in RULES[each.code].proof.checks]


class CheckRunner:
    """Runs the checks of one target in one state. Equal commands are run only once."""

    def __init__(self, target_shell: TargetShell) -> None:
        self._shell = target_shell
        self._results: dict[Command, tuple[bool | None, str]] = {}

    async def run(self, toolchain: Toolchain, check: Check, *, every_tool: bool = False) -> CheckOutput | None:
        """Stop at the first command that does not pass. Return None if the check does not apply. Raises LostError."""
        output = None
        async for output in self.run_each(toolchain, check, every_tool=every_tool):
            if not output.passed:
                break
        return output

    async def run_each(
        self, toolchain: Toolchain, check: Check, *, every_tool: bool = False
    ) -> AsyncIterator[CheckOutput]:
        """Yield the result of each of a check's commands. Raises LostError."""
        try:
            commands = commands_for(toolchain, check, every_tool=every_tool)
        except CannotTellError as error:
            yield CheckOutput(toolchain, check, None, str(error))
            return
        for command in commands:
            passed, text = await self.result_of(command)
            if passed is False and not toolchain.facts.gpus and "libcuda.so.1: cannot open" in text:
                passed, text = None, "it needs the driver, and there is no GPU"
            yield CheckOutput(toolchain, check, passed, "" if passed else text, command.package)

    async def run_ahead(self, checks: Iterable[tuple[Toolchain, Check]]) -> None:
        """Run these side by side, so that `run` has their results at hand. Raises LostError."""
        commands: list[Command] = []
        for toolchain, check in checks:
            with suppress(CannotTellError):
                commands += commands_for(toolchain, check)
        for result in await asyncio.gather(*map(self.result_of, dict.fromkeys(commands)), return_exceptions=True):
            if isinstance(result, BaseException):
                raise result

    async def result_of(self, command: Command) -> tuple[bool | None, str]:
        """Return whether it passes, or None if it cannot be run, and its words. Raises LostError."""
        if command not in self._results:
            script = f"FC_TIMEOUT={_SECONDS}\n{command.definitions()}{source('checks/run.sh')}"
            reply = await self._shell.call(script, _SECONDS + 60)
            self._results[command] = _read(Section(without_secrets(reply.text)), command)
        return self._results[command]


def _read(answer: Section, command: Command) -> tuple[bool | None, str]:
    status, text = answer.values("status"), "\n".join(answer.values("said"))
    if not status:
        return None, answer.first("skipped") or answer.text
    if status == [_KILLED]:
        return None, f"it was killed, for want of memory or after {_SECONDS} s"
    if status == [_NOT_FOUND] and (dropped := answer.values("dropped")):
        return None, f"others can change {dropped[0]}, so it was left off PATH"
    if status != ["0"] and (why := next((why for words, why in _NO_VERDICT.items() if words in text), None)):
        return None, why
    free = _least_free_memory(answer, command)
    if free is not None and free < _ROOM_FOR_A_CHECK_MIB and all(clue.weight < 2 for clue in clues_in(text)):
        return None, f"a GPU has only {free} MiB free, which may be too little ({last_line(text)})"
    return status == ["0"], text


def _least_free_memory(answer: Section, command: Command) -> int | None:
    """In MiB, among the GPUs that the command sees. It is known only once a check on a GPU has failed."""
    visible = dict(command.variables).get("CUDA_VISIBLE_DEVICES", "").split(",")
    cells = [
        each for index, each in enumerate(answer.values("free")) if str(index) in visible or not visible[0].isdecimal()
    ]
    return min((mib for mib in map(as_number, cells) if mib is not None), default=None)


def worth_checking(toolchains: Sequence[Toolchain]) -> list[Toolchain]:
    """Leave out a bare login if the same login with a Python environment builds with the same nvcc."""
    fuller = {
        (each.workload.label, each.builds[0].pick.path) for each in toolchains if each.builds and each.workload.python
    }
    return [
        each
        for each in toolchains
        if each.workload.python or not each.builds or (each.workload.label, each.builds[0].pick.path) not in fuller
    ]
