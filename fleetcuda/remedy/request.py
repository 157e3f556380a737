"""What the user has asked `plan` or `fix` to work on."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from fleetcuda.remedy.playbook import Playbook
from fleetcuda.results import TargetResult
from fleetcuda.rules import Call, Finding, Remedy, Severity


@dataclass(frozen=True)
class Request:
    playbook: Playbook | None = None
    params: Mapping[str, str] = field(default_factory=dict)
    mildest: Severity = Severity.WARNING
    restart_services: bool = False
    #: The codes and the patterns for workloads that were asked for. None of either means all.
    only: Collection[str] = ()
    workloads: Collection[str] = ()
    #: A playbook to plan in place of any remedy, and the subject of the findings that it must then remove.
    call: Call | None = None
    about: str = ""
    #: Whether the driver may be changed, and the version or branch to move it to in place of any other fix.
    driver: bool = False
    driver_version: str | None = None
    #: The same request as options of `fix`, if it came from the command line.
    as_options: tuple[str, ...] | None = None

    @property
    def is_spelled_out(self) -> bool:
        """Whether a playbook is named, with nothing left for the planner to fill in from facts."""
        book = self.playbook
        return bool(self.driver_version) or (
            book is not None and (not book.built_in or (bool(self.params) and not book.missing(self.params)))
        )

    def workload_ids(self, result: TargetResult) -> set[str]:
        return {each.workload.id for each in result.toolchains if any(map(each.workload.matches, self.workloads))}

    def users_asked_for(self, result: TargetResult) -> set[str]:
        ids = self.workload_ids(result)
        return {each.workload.user for each in result.toolchains if each.workload.id in ids}

    def findings_in(self, result: TargetResult) -> list[Finding]:
        """Return the findings that the filters let through, of any severity. Accepted ones are left out."""
        workloads = self.workload_ids(result)
        passing = {each.workload.id for each in result.toolchains if not each.workload.is_lasting}
        return [
            each
            for each in result.diagnosis.by_workload
            if not result.is_accepted(each)
            and each.workload_id not in passing
            and (not self.only or each.code in self.only)
            and (
                not self.workloads
                or workloads & {each.workload_id, *(name for way in each.remedies for name in way.serves)}
            )
        ]

    def remedies_for(self, finding: Finding) -> list[Remedy]:
        """Return the remedies that may be planned, the best first."""
        name = self.playbook.name if self.playbook else None
        options = {f"--playbook {name}", *["--restart-services"] * self.restart_services, *["--driver"] * self.driver}
        # Naming a code asks for its usual remedy, but never allows a restart.
        options |= {each.option for each in finding.remedies[:1] if self.only and each.option.startswith("--playbook")}
        is_grave_enough = finding.severity.rank >= self.mildest.rank
        return [
            each
            for each in finding.remedies
            if (each.option in options if each.option else is_grave_enough)
            and any(name in (None, call.playbook) for call in each.calls)
        ]
