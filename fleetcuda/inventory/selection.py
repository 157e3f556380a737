"""`--limit`: which targets a command is about."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from fleetcuda import hostsets
from fleetcuda.errors import InputError, did_you_mean
from fleetcuda.inventory.targets import RUNTIMES, Target

_GUEST = re.compile(rf"(.+)/(?:({'|'.join(RUNTIMES)}):.+|\*)")
#: The scheduler that knows the hosts of each such kind of term.
_SCHEDULERS = {"partition": "slurm", "label": "kubernetes"}


@dataclass
class Term:
    text: str
    kind: str | None
    names: frozenset[str] = frozenset()
    globs: tuple[str, ...] = ()
    #: The scheduler that has yet to say which hosts it stands for.
    awaits: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Term":
        kind, pattern = None, text
        if prefix := re.match(r"@|(group|rack|partition|label):", text):
            kind, pattern = prefix[1] or "group", text[prefix.end() :]
        if kind in _SCHEDULERS:
            if not re.fullmatch(r"\w[\w./=!-]*", pattern):
                raise InputError(f'--limit: "{text}" is not like partition:gpu or label:pool=inference')
            return cls(text, kind, awaits=_SCHEDULERS[kind])
        try:
            words = hostsets.expand(pattern)
        except ValueError as error:
            raise InputError(f"--limit: {error}") from None
        globs = tuple(word for word in words if "*" in word or "?" in word)
        return cls(text, kind, frozenset(words).difference(globs), globs)

    def stands_for(self, hosts: Iterable[str]) -> None:
        self.names, self.awaits = frozenset(hosts), None

    def matches(self, target: Target) -> bool:
        if self.awaits:
            raise InputError(f'"{self.text}" needs the scheduler, which this command does not ask: name the hosts')
        return any(
            label in self.names or any(fnmatchcase(label, glob) for glob in self.globs)
            for label in _labels(target, self.kind)
        )

    def may_match_inside(self, node: Target) -> bool:
        """Could this term match a container that only the node can tell us about?"""
        if self.kind not in (None, "target") or not node.has_unlisted_containers:
            return False
        return any(re.match(rf"{re.escape(node.name)}/\d", name) for name in self.names) or any(
            fnmatchcase(node.name, glob.partition("/")[0]) if "/" in glob else re.fullmatch(r"\*[\d*?]+", glob)
            for glob in self.globs
        )

    def may_match_guest_of(self, target: Target) -> bool:
        words = map(_GUEST.fullmatch, (*self.names, *self.globs)) if self.kind in (None, "target") else ()
        return any(word and fnmatchcase(target.name, word[1]) and _has_guests(target, word[2]) for word in words)

    @property
    def names_guests(self) -> bool:
        return any(f"/{runtime}:" in self.text for runtime in RUNTIMES)


def _has_guests(target: Target, runtime: str | None = None) -> bool:
    """Tell whether the inventory leaves this runtime turned on there, or any."""
    return not target.guest and any(target.asked_for(each) != () for each in ([runtime] if runtime else RUNTIMES))


def _labels(target: Target, kind: str | None) -> list[str]:
    if kind in _SCHEDULERS:
        return [target.host.name]
    groups, racks = [*target.groups, *target.implied_groups], [target.rack] if target.rack else []
    anything = [target.name, target.host.name, *([target.outside.name] if target.guest else []), *groups, *racks]
    return {"group": groups, "rack": racks, "target": [target.name], None: anything}[kind]


class Selection:
    """Terms add up; those that start with `!` take away. With none that add, all targets are in.

    A guest is taken only where a term or the inventory names it, or `with_gpu_guests`, where it is for GPU work.
    """

    def __init__(self, limits: Iterable[str] = (), *, with_gpu_guests: bool = False) -> None:
        self._with_gpu_guests = with_gpu_guests
        self._included: list[Term] = []
        self._excluded: list[Term] = []
        for limit in limits:
            if not (terms := hostsets.split(limit)):
                raise InputError("--limit is empty; leave it out to select every target")
            for term in terms:
                side = self._excluded if term.startswith("!") else self._included
                side.append(Term.parse(term.removeprefix("!")))

    @classmethod
    def exactly(cls, *names: str) -> "Selection":
        """These targets, and not the containers of those that are nodes."""
        selection = cls()
        selection._included = [Term(name, "target", frozenset([name])) for name in names]
        return selection

    @property
    def open_terms(self) -> list[Term]:
        """Those that a scheduler must be asked about, before anything can be selected."""
        return [term for term in self._included + self._excluded if term.awaits]

    @property
    def names_guests(self) -> bool:
        return any(term.names_guests for term in self._included)

    def selects(self, target: Target) -> bool:
        return self._covers(target) and not target.containers_only

    def takes_guest(self, target: Target, *, is_running: bool, is_for_gpus: bool) -> bool:
        """Tell whether a guest that its engine lists is selected."""
        assert target.guest
        if (asked := target.asked_for(target.guest.runtime)) == () or not self.selects(target):
            return False
        naming = [term for term in self._included if term.names_guests and term.matches(target)]
        if target.guest.name in (asked or ()) or any(target.name in term.names for term in naming):
            return True
        if naming or "all" in (asked or ()):
            return is_running or (is_for_gpus and self._with_gpu_guests)
        return asked is None and is_for_gpus and self._with_gpu_guests

    def looks_inside(self, node: Target) -> bool:
        """Must this node be asked for its containers?"""
        if not node.has_unlisted_containers or self._excludes(node):
            return False
        return not self._included or any(
            term.may_match_inside(node) or (term.kind != "target" and term.matches(node)) for term in self._included
        )

    def looks_for_guests(self, target: Target) -> bool:
        """Must this target be asked for its guests?"""
        if not _has_guests(target) or self._excludes(target):
            return False
        by_default = self._with_gpu_guests and not target.containers_only
        is_asked = by_default or any(map(target.asked_for, RUNTIMES))
        return (is_asked and self._covers(target)) or any(
            term.may_match_guest_of(target) and (is_asked or term.names_guests) for term in self._included
        )

    def check(self, targets: Sequence[Target], listed: Collection[str] = ()) -> None:
        """Refuse a term that matches nothing, even an exclusion: it is a typo, and would widen a fix.

        `listed` names the targets whose guests are all among `targets`.
        """
        for term in self._included + self._excluded:
            if term.awaits and all(target.scheduler != term.awaits for target in targets):
                raise InputError(f'"{term.text}" needs hosts with scheduler = "{term.awaits}" in the inventory')
            if not term.awaits and not any(self._may_match(term, each, each.name in listed) for each in targets):
                known = {label for target in targets for label in _labels(target, term.kind)}
                what = "host of the inventory" if term.kind in _SCHEDULERS else term.kind or "target, group or rack"
                hint = did_you_mean(re.sub(r"^(@|group:|rack:)", "", term.text), known)
                raise InputError(f'"{term.text}" matches no {what}.{hint}')
        if not self.open_terms and not any(map(self.leads_to, targets)):
            cause = "the exclusions leave" if self._excluded else "a node with containers_only is"
            raise InputError(f"--limit: {cause} no target")

    def leads_to(self, target: Target) -> bool:
        """Tell whether the target is selected, or may hold one that is."""
        return self.selects(target) or self.looks_inside(target) or self.looks_for_guests(target)

    @staticmethod
    def _may_match(term: Term, target: Target, has_listed_guests: bool) -> bool:
        may_hold = term.names_guests and not has_listed_guests and term.may_match_guest_of(target)
        return term.matches(target) or term.may_match_inside(target) or may_hold

    def _covers(self, target: Target) -> bool:
        wanted = not self._included or any(term.matches(target) for term in self._included)
        return wanted and not self._excludes(target)

    def _excludes(self, target: Target) -> bool:
        return any(term.matches(target) for term in self._excluded)
