"""A target's state, with what could not be seen of it, so that "unseen" never passes for "removed"."""

import re
from typing import Any

from pydantic import model_validator

from fleetcuda.facts import Fact, Facts
from fleetcuda.facts.guests import GUESTS_SECTION
from fleetcuda.history.editions import EDITION, newly_collected, was_misread
from fleetcuda.history.state import FINDING, PROBE, finding_key, owner_of, shown_keys, state_of, upgraded, upgraded_key
from fleetcuda.results import TargetResult
from fleetcuda.rules import Severity
from fleetcuda.rules.engines import OF_ENGINES
from fleetcuda.rules.services import SERVICE_FAILED

SEARCH_CUT_SHORT = "the search for further Python environments ran out of time"
_HUNG_LOGIN = re.compile(r"the login shell of (\S+) hung")

# These sections tell the later ones where to look.
_SEARCH = ("logins", "found-logins", "services", "python-search", "python")
_JUDGED = (*_SEARCH, "programs", "toolkits", "folders")

_JUDGED_FROM = (
    *("system", "gpus", "driver_state", "packages", "logins", "services", "python", "paths", "toolkits", "folders"),
    *("compilers", "wheels", "loader", "binaries", "caches"),
)

# For each kind of key: the facts that its values are made from, and the sections whose gaps can hide one.
_SOURCES: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "os": (("system",), ()),
    "kernel": (("system",), ()),
    "glibc": (("system",), ()),
    "gpus": (("gpus",), ()),
    "driver": ((), ("gpus",)),
    "package ": (("packages",), ()),
    "login ": (("logins",), ("logins", "found-logins", "python-search")),
    "main process": (("logins", "system"), ("logins",)),
    "service ": (("services",), ("services", "python", "gpu-binaries")),
    "python ": (("python", "system"), _SEARCH),
    "link ": (("links",), ()),
    "program ": (("paths",), (*_SEARCH, "programs")),
    "toolkit ": (("toolkits", "folders", "packages", "python"), _JUDGED),
    "libraries ": (("folders",), _JUDGED),
    "nvcc in ": (("logins", "services", "python", "paths", "toolkits"), _JUDGED),
    FINDING: (_JUDGED_FROM, ()),
}


class Snapshot(Fact):
    """A target's state, with what could not be seen of it.

    Nothing is known of the keys that start with one of `blind`, and keys under `unsure` may be missing. `doubts` are
    the reasons. A key that was seen despite some doubts would be seen again despite the same doubts.
    """

    values: dict[str, str] = {}
    blind: tuple[str, ...] = ()
    unsure: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    #: How to show the keys that hold a workload's id.
    shown: dict[str, str] = {}
    #: The workloads that were judged, and for each finding those that showed it.
    in_view: tuple[str, ...] = ()
    seen_in: dict[str, tuple[str, ...]] = {}
    #: What fleetcuda collected when it took this, and the keys that the first edition may have lacked.
    edition: int = 1
    newer_keys: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _upgrade_version_1(cls, data: Any) -> Any:
        if not isinstance(data, dict) or "shown" in data or not isinstance(values := data.get("values"), dict):
            return data
        shown = {upgraded_key(key): key for key in values if upgraded_key(key) != key}
        return data | {"values": upgraded(values), "shown": shown}

    @classmethod
    def of(cls, result: TargetResult) -> "Snapshot":
        sight = cls.sight_of(result)
        # With facts missing a rule may say less or say it more mildly, but an error that it does give is true.
        # Not so without the Python environments, which decide what a service builds with.
        errors_hold = result.facts is not None and result.facts.python is not None
        values = {
            key: value
            for key, value in state_of(result).items()
            if not key.startswith(sight.blind) or (errors_hold and is_error(key, value))
        }
        edition = {"edition": EDITION, "newer_keys": newly_collected(result, values)}
        return sight.model_copy(update={"values": values, "shown": shown_keys(result), **_view_of(result), **edition})

    @classmethod
    def sight_of(cls, result: TargetResult) -> "Snapshot":
        """Return a snapshot with no values, which says only what could not be seen."""
        if not (facts := result.facts):
            return cls(blind=("",))
        sections = {gap.section for gap in facts.gaps} - {"containers", GUESTS_SECTION, *facts.custom}
        sections |= {"python-search" for note in facts.notes if note.startswith(SEARCH_CUT_SHORT)}
        unjudged = [f"service {each.name}: " for each in facts.services or () if each.variables is None]
        unjudged += [f"python {each.prefix}: $" for each in facts.python or () if each.activation is None]
        reasons = {f"{gap.section}: {gap.reason}" for gap in facts.gaps if gap.section in sections}
        unjudged += [FINDING + code for code in OF_ENGINES if any(gap.section == GUESTS_SECTION for gap in facts.gaps)]
        unjudged += [f"login {user}" for note in facts.notes for user in _HUNG_LOGIN.findall(note)]
        doubts = sorted({*sections, *reasons, *unjudged, *(set(result.unchecked) - set(facts.notes))})

        blind = (*(kind for kind, (fields, _) in _SOURCES.items() if _lacks(facts, fields, sections)), *unjudged)
        unsure = [kind for kind, (_, hiding) in _SOURCES.items() if sections.intersection(hiding)]
        unsure += [FINDING, "nvcc in "] if doubts else []
        return cls(blind=blind, unsure=tuple(dict.fromkeys(unsure)), doubts=tuple(doubts))

    def updated(self, seen: "Snapshot") -> "Snapshot":
        """Return the last known state: what is seen now, and this snapshot's values for what is not.

        A custom probe that was not asked for keeps its value too.
        """
        more_doubts = not set(seen.doubts) <= set(self.doubts)
        kept = {
            key: value
            for key, value in self.values.items()
            if (key.startswith(seen.blind) and (key not in seen.values or is_error(key, value)))
            or (key not in seen.values and (key.startswith(PROBE) or (more_doubts and seen.may_hide(key))))
        }
        if not kept and not (seen.blind or seen.unsure):
            return seen
        return Snapshot(
            values=dict(sorted((seen.values | kept).items())),
            blind=_common(self.blind, seen.blind),
            unsure=_common(self.unsure + self.blind, seen.unsure),
            doubts=self.doubts if more_doubts and any(map(seen.may_hide, kept)) else seen.doubts,
            shown={key: name for key, name in self.shown.items() if key in kept} | seen.shown,
            in_view=seen.in_view,
            seen_in={key: ids for key, ids in self.seen_in.items() if key in kept} | seen.seen_in,
            edition=seen.edition,
            newer_keys=(*seen.newer_keys, *(key for key in self.newer_keys if key in kept and key not in seen.values)),
        )

    def still_sees(self, workload_id: str) -> bool:
        """Tell whether a workload is in view. A login's id grows longer once it activates an environment."""
        return any(each == workload_id or each.startswith(f"{workload_id}:/") for each in self.in_view)

    def may_hide(self, key: str) -> bool:
        """Tell whether a key may be missing only for lack of sight. A part is hidden only together with its owner."""
        return key.startswith(self.unsure) and owner_of(key) not in self.values


def differences(old: Snapshot, new: Snapshot) -> list[tuple[str, str | None, str | None]]:
    """List each key that differs, with its old and new value. A key that only one side could see does not differ."""
    if old.values == new.values:
        return []
    keys = sorted({key for key, _ in old.values.items() ^ new.values.items()})
    return [
        (key, old.values.get(key), new.values.get(key))
        for key in keys
        if not _only_seen_by(new, old, key) and not _only_seen_by(old, new, key)
    ]


def shown_key(key: str, *snapshots: Snapshot) -> str:
    """Spell a key for people, as the first of the snapshots that has it does."""
    return next((each.shown[key] for each in snapshots if key in each.shown), key)


def _view_of(result: TargetResult) -> dict[str, Any]:
    """Note the workloads in view, and those behind each finding. A failed service is in view only once it runs."""
    services = (result.facts.services if result.facts else None) or ()
    in_view = [each.workload.id for each in result.toolchains if each.workload.is_lasting]
    seen_in: dict[str, tuple[str, ...]] = {}
    for each in result.diagnosis.by_workload:
        where = f"running {each.subject}" if each.code == SERVICE_FAILED.code else each.workload_id
        if where:
            seen_in[finding_key(each)] = (*seen_in.get(finding_key(each), ()), where)
    return {"in_view": (*in_view, *(f"running {each.name}" for each in services if each.active)), "seen_in": seen_in}


def _only_seen_by(sighted: Snapshot, other: Snapshot, key: str) -> bool:
    if other.edition < sighted.edition:
        value = other.values.get(key)
        if (value is None and key in sighted.newer_keys) or was_misread(key, value):
            return True
    blind = key.startswith(other.blind) and not key.startswith(sighted.blind)
    if key in other.values:
        return blind and is_error(key, sighted.values.get(key, ""))  # the same error, told in full
    # A custom probe that is asked for the first time is not new.
    return blind or key.startswith(PROBE) or (other.may_hide(key) and not set(other.doubts) <= set(sighted.doubts))


def _lacks(facts: Facts, fields: tuple[str, ...], sections: set[str]) -> bool:
    # Where nvidia-smi fails, GPUs are named from the PCI bus, and in other words.
    return any(getattr(facts, field) is None for field in fields) or (fields == ("gpus",) and "gpus" in sections)


def is_error(key: str, value: str) -> bool:
    return key.startswith(FINDING) and value.startswith(Severity.ERROR)


def _common(ours: tuple[str, ...], theirs: tuple[str, ...]) -> tuple[str, ...]:
    both = [each for each in ours if each.startswith(theirs)] + [each for each in theirs if each.startswith(ours)]
    return tuple(dict.fromkeys(both))
