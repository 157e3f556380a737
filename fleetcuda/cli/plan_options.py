"""Surveys a fleet and drafts its plan, for `plan` and `fix`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from fleetcuda.cli.completion import finding_codes, playbook_names
from fleetcuda.cli.options import ConnectOptions, with_options
from fleetcuda.cli.surveying import run_survey
from fleetcuda.cuda.driver_moves import is_driver_version
from fleetcuda.errors import InputError
from fleetcuda.inventory import Inventory, Selection
from fleetcuda.operations.fleet_plan import FleetPlanner, Planned, make_request
from fleetcuda.probe import load_probes
from fleetcuda.probe.playbook import is_probe_playbook
from fleetcuda.remedy.request import Request


@dataclass(frozen=True)
class PlanOptions:
    """What to plan."""

    playbook: Annotated[
        str | None,
        typer.Option(
            metavar="NAME_OR_FILE",
            help="Use this playbook, and not those the findings call for.",
            autocompletion=playbook_names,
        ),
    ] = None
    param: Annotated[list[str] | None, typer.Option(metavar="K=V", help="A parameter of the playbook.")] = None
    errors_only: Annotated[bool, typer.Option("--errors-only", help="Leave warnings alone.")] = False

    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CODE", help="Fix only this finding. Repeat it, or use commas.", autocompletion=finding_codes
        ),
    ] = None
    workload: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Fix only what these have: a user, a service, an environment or a glob."),
    ] = None

    driver: Annotated[bool, typer.Option("--driver", help="Also repair the driver.")] = False
    driver_version: Annotated[
        str | None,
        typer.Option(metavar="VERSION", help="Move the driver to this version or branch, and fix nothing else."),
    ] = None

    def _spelled_out(self) -> list[str]:
        """Return the options that another `fix` needs to plan alike."""
        values = {"playbook": [self.playbook] if self.playbook else None, "param": self.param}
        values |= {"only": self.only, "workload": self.workload}
        values["driver-version"] = [self.driver_version] if self.driver_version else None
        words = [f"--{name}={value}" for name, given in values.items() for value in given or ()]
        return words + ["--errors-only"] * self.errors_only + ["--driver"] * self.driver

    def selection(self, limit: list[str] | None) -> Selection:
        """A host's guests have a say in its driver, although nothing is planned for them."""
        return Selection(limit or (), with_gpu_guests=bool(self.driver_version))

    def request(self, *, restart_services: bool) -> Request:
        """Raises InputError."""
        params = {}
        for pair in self.param or ():
            name, equals, params[name] = pair.partition("=")
            if not equals:
                raise InputError(f'--param "{pair}" should be written NAME=VALUE')
        if self.playbook and is_probe_playbook(Path(self.playbook)):
            raise InputError(
                f"{self.playbook}: this is a probe playbook; give it to `fleetcuda survey` with --playbook"
            )
        request = make_request(
            self.playbook,
            params,
            errors_only=self.errors_only,
            restart_services=restart_services,
            only=[code.strip() for codes in self.only or () for code in codes.split(",")],
            workloads=self.workload or (),
        )
        if self.driver_version and not is_driver_version(self.driver_version):
            raise InputError(f'--driver-version "{self.driver_version}" should be like 580.95.05, or a branch like 580')
        if self.driver_version and (self.playbook or self.only or self.workload):
            raise InputError("--driver-version does not go with --playbook, --only or --workload")
        driver = self.driver or bool(self.driver_version)
        return replace(
            request, driver=driver, driver_version=self.driver_version, as_options=tuple(self._spelled_out())
        )


with_plan_options = with_options("what", PlanOptions)


def draft_fleet(inventory: Inventory, selection: Selection, request: Request, connect: ConnectOptions) -> Planned:
    planner, probes = FleetPlanner(inventory, request), load_probes((), connect.probe_timeout)
    return planner.conclude(run_survey(inventory, selection, probes, connect, planner.draft), connect.settings)


def leftovers_json(planned: Planned) -> dict[str, Any]:
    return {
        "unfixed": [{"target": name, **finding.model_dump(mode="json")} for name, finding in planned.unfixed],
        "left_out": [{"target": name, "reason": reason} for name, reason in planned.left_out.items()],
    }
