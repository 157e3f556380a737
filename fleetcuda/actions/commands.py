"""Actions that run something: a playbook's scripts, or a real build."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import model_validator

from fleetcuda.actions.base import AbsolutePaths, Action, Assessment, Script
from fleetcuda.checks import worth_checking
from fleetcuda.checks.examiner import Examiner
from fleetcuda.cuda.toolchains import why_unusable
from fleetcuda.errors import StepError
from fleetcuda.facts import Facts
from fleetcuda.probe.sections import Section
from fleetcuda.rules import Check


class Precondition(Action):
    """A script that must succeed before the steps after it are run."""

    changes = False
    is_precondition = True

    @model_validator(mode="before")
    @classmethod
    def _has_verify(cls, data: Any) -> Any:
        if isinstance(data, dict) and "verify" not in data:
            raise ValueError('has no "verify": a step is believed only when it is proven')
        return data


class RunScript(Precondition):
    """A playbook's own script. It is skipped where `verify` already passes, unless `always` is set."""

    scripts = ("actions/sh/run.sh",)
    changes = True
    is_precondition = False
    is_script = True
    is_predictable = False

    run: Script
    undo: Script | None = None
    irreversible: bool = False
    always: bool = False
    disturbs: bool = False
    paths: AbsolutePaths = ()

    @model_validator(mode="before")
    @classmethod
    def _has_undo(cls, data: Any) -> Any:
        if isinstance(data, dict) and ("undo" in data) == (str(data.get("irreversible")).lower() == "true"):
            raise ValueError('needs either "undo" or "irreversible = true"')
        return data

    @property
    def is_irreversible(self) -> bool:
        return self.irreversible

    @property
    def runs_always(self) -> bool:
        """A `verify` that cannot fail says nothing about whether the step is needed."""
        return self.always or (self.verify or "").strip() in ("true", ":", "exit 0", "/bin/true")

    @property
    def may_stop_work(self) -> bool:
        return self.disturbs

    def touches(self) -> Sequence[str]:
        return self.paths

    def inputs(self) -> dict[str, str]:
        anchor = self.paths[0] if self.paths else "/"
        return {"ANCHOR": anchor, "A_RUN": self.run, "A_UNDO": self.undo or "", "A_PATHS": "\n".join(self.paths)}

    def wants(self) -> tuple[str, ...]:
        return tuple(self.run.strip().splitlines())

    def assess(self, inspection: Section, facts: Facts) -> Assessment:
        return replace(super().assess(inspection, facts), holds=True, disturbs=self.disturbs)

    def describe_undo(self) -> str:
        return (self.undo or "none: IRREVERSIBLE").strip()


class BuildCheck(Action):
    """Compiles and links in every workload that has an nvcc. No known fault excuses a failure."""

    changes = False
    verification = "a real compile and link passes"

    async def confirm(self, examiner: Examiner) -> None:
        definite = [each for each in (await examiner.probe()).toolchains if each.workload.definite]
        for toolchain in definite:
            for tool, pick in toolchain.picks.items():
                if toolchain.uses(tool) and (fault := why_unusable(toolchain.facts, pick)):
                    raise StepError(f"the build fails in {toolchain.workload.name}: {pick.path} {fault}")
        builders = worth_checking([each for each in definite if each.builds or each.unknown])
        if not builders:
            raise StepError("no workload has an nvcc to build with")
        await examiner.checks.run_ahead((toolchain, Check.COMPILE) for toolchain in builders)
        for toolchain in builders:
            output, name = await examiner.checks.run(toolchain, Check.COMPILE), toolchain.workload.name
            if output is None or output.passed is None:
                raise StepError(f"no build could be tried in {name}", output.text if output else "")
            if not output.passed:
                raise StepError(f"the build fails in {name}", "\n".join(output.words))
