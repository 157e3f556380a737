"""Groups a fleet's targets by the wheel that they need, gets each group its wheel, and plans the install."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from fleetcuda.building.job import BuildFailedError, BuildJob, RefusedError
from fleetcuda.building.kinds import Kind, Recipient, recipient_of
from fleetcuda.building.sources import Source
from fleetcuda.building.store import KeptWheel, WheelStore
from fleetcuda.errors import InputError
from fleetcuda.facts import CannotTellError
from fleetcuda.files import write_atomically
from fleetcuda.inventory import Host
from fleetcuda.remedy.request import Request
from fleetcuda.remote import Fleet, Node
from fleetcuda.remote.target_shell import LostError, TargetShell
from fleetcuda.results import TargetResult
from fleetcuda.rules import Call
from fleetcuda.text import listing


@dataclass
class Group:
    """Targets that share a wheel, which `builder` builds. It ends with its `wheel`, or with a `failure`."""

    kind: Kind
    builder: str
    members: list[Recipient]
    #: The builds that could make the wheel, the best first.
    jobs: list[BuildJob] = field(default_factory=list)
    wheel: KeptWheel | None = None
    built_on: str | None = None
    failure: str | None = None
    log: str = ""
    log_file: Path | None = None

    @property
    def names(self) -> list[str]:
        return [each.target.name for each in self.members]


class FleetBuild:
    """One `build` across a fleet. Have a survey call `examine` after each probe, then `form_groups` and `build`."""

    def __init__(self, source: Source, store: WheelStore, python: str | None) -> None:
        self._source = source
        self._store = store
        self._python = python
        self._recipients: dict[str, Recipient] = {}
        self._joinable: set[str] = set()
        self.groups: list[Group] = []
        #: Why each other target gets nothing. Those with no environment to install into are no loss.
        self.left_out: dict[str, str] = {}
        self.without_environment: list[str] = []

    async def examine(self, node: Node, result: TargetResult) -> TargetResult:
        name, environments = result.target.name, (result.facts.python if result.facts else None)
        if (
            environments is not None
            and not result.reason
            and not any(each.named or (each.torch and not self._python) for each in environments)
        ):
            self.without_environment.append(name)
            return result
        try:
            self._recipients[name] = recipient = recipient_of(result, self._python)
        except (InputError, CannotTellError) as error:
            self.left_out[name] = str(error).replace(f"{name} has", "it has")
            return result
        with suppress(LostError):
            if await self._job_on(recipient).is_joinable(TargetShell(node, result.target)):
                self._joinable.add(name)
        return result

    def form_groups(self, results: Sequence[TargetResult]) -> None:
        """Group the targets by kind. Root's wheel serves all; a user could alter theirs, so it serves only them."""
        by_kind: dict[Kind, list[Recipient]] = defaultdict(list)
        for result in results:
            if recipient := self._recipients.get(result.target.name):
                by_kind[recipient.kind].append(recipient)
            elif result.reason:
                self.left_out.setdefault(result.target.name, result.reason)
        for kind, members in by_kind.items():
            if not (roots := self._group(kind, "root", members)).failure:
                self.groups.append(roots)
                continue
            for owner in dict.fromkeys(each.env.owner for each in members):
                self.groups.append(self._group(kind, owner, [each for each in members if each.env.owner == owner]))

    async def build(self, fleet: Fleet, tell: Callable[[str, str], None]) -> None:
        """Build the missing wheels side by side, but one at a time on a host, whose memory its containers share."""
        turns: dict[Host, asyncio.Lock] = defaultdict(asyncio.Lock)
        wanting = [group for group in self.groups if not (group.wheel or group.failure)]
        await fleet.prepare([job.builder.target.host for group in wanting for job in group.jobs])
        await asyncio.gather(*(self._build(group, fleet, turns, tell) for group in wanting))

    def requests(self, *, restart_services: bool) -> dict[str, Request]:
        """Return what to plan for each target that has a wheel now."""
        return {
            member.target.name: Request(
                restart_services=restart_services,
                call=_installing(group.wheel, member.env.prefix),
                about=f"{group.wheel.name} in {member.env.prefix}",
            )
            for group in self.groups
            for member in group.members
            if group.wheel
        }

    def _job_on(self, builder: Recipient) -> BuildJob:
        return BuildJob(builder, self._source, self._store.folder_for(builder.kind, builder.env.owner))

    def _group(self, kind: Kind, builder: str, members: list[Recipient]) -> Group:
        own = [each for each in members if each.env.owner == builder]
        able = [each for each in own if not each.hindrance]
        able.sort(key=lambda each: (each.target.name in self._joinable, each.strength), reverse=True)
        group = Group(kind, builder, members, list(map(self._job_on, able)), self._store.find(kind, builder))
        if not (group.wheel or able):
            reasons = listing((f"{each.target.name}: {each.hindrance}" for each in own), 2)
            group.failure = f"none of them can build it. {reasons}"
        return group

    async def _build(
        self, group: Group, fleet: Fleet, turns: dict[Host, asyncio.Lock], tell: Callable[[str, str], None]
    ) -> None:
        refusals = []
        for job in group.jobs:
            target = job.builder.target
            try:
                async with turns[target.host]:
                    group.built_on = target.name
                    group.wheel = await job.run(fleet, partial(tell, target.name))
            except (RefusedError, CannotTellError) as error:
                refusals.append(f"{target.name}: {error}")
                continue
            except LostError as error:
                group.failure = f"{target.name} was lost: {error}"
            except BuildFailedError as error:
                group.failure, group.log = f"the build failed on {target.name}", error.log
                with suppress(InputError):
                    path = self._store.folder_for(group.kind, group.builder).with_suffix(".log")
                    write_atomically(path, error.log)
                    group.log_file = path
            return
        group.built_on, group.failure = None, f"none of them can build it. {listing(refusals, 2)}"


def _installing(wheel: KeptWheel, prefix: str) -> Call:
    file = {"file": str(wheel.path), "sha256": wheel.sha256, "size": wheel.path.stat().st_size}
    params = {"python": prefix, "requirement": f"{wheel.name}=={wheel.version}", "modules": list(wheel.modules)}
    return Call("install-built-wheel", params | file | {"libraries": list(wheel.libraries)})
