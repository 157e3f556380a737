"""`--limit`: which targets a command is about."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from fleetcuda import hostsets
from fleetcuda.errors import InputError, did_you_mean
from fleetcuda.inventory.targets import Target


@dataclass(frozen=True)
class _Term:
    text: str
    kind: str | None
    names: frozenset[str]
    globs: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> "_Term":
        kind, pattern = None, text
        if prefix := re.match(r"@|(group|rack):", text):
            kind, pattern = prefix[1] or "group", text[prefix.end() :]
        try:
            words = hostsets.expand(pattern)
        except ValueError as error:
            raise InputError(f"--limit: {error}") from None
        globs = tuple(word for word in words if "*" in word or "?" in word)
        return cls(text, kind, frozenset(words).difference(globs), globs)

    def matches(self, target: Target) -> bool:
        return any(
            label in self.names or any(fnmatchcase(label, glob) for glob in self.globs)
            for label in _labels(target, self.kind)
        )

    def may_match_inside(self, node: Target) -> bool:
        """Could this term match a container that only the node can tell us about?"""
        if self.kind in ("group", "rack") or not node.has_unlisted_containers:
            return False
        return any(name.startswith(f"{node.name}/") for name in self.names) or any(
            fnmatchcase(node.name, glob.partition("/")[0]) if "/" in glob else re.fullmatch(r"\*[\d*?]+", glob)
            for glob in self.globs
        )


def _labels(target: Target, kind: str | None) -> list[str]:
    groups, racks = [*target.groups, *target.implied_groups], [target.rack] if target.rack else []
    anything = [target.name, target.host.name, *groups, *racks]
    return {"group": groups, "rack": racks, "target": [target.name], None: anything}[kind]


class Selection:
    """Terms add up; those that start with `!` take away. With none that add, all targets are in."""

    def __init__(self, limits: Iterable[str] = ()) -> None:
        self._included: list[_Term] = []
        self._excluded: list[_Term] = []
        for limit in limits:
            if not (terms := hostsets.split(limit)):
                raise InputError("--limit is empty; leave it out to select every target")
            for term in terms:
                side = self._excluded if term.startswith("!") else self._included
                side.append(_Term.parse(term.removeprefix("!")))

    @classmethod
    def exactly(cls, *names: str) -> "Selection":
        """These targets, and not the containers of those that are nodes."""
        selection = cls()
        selection._included = [_Term(name, "target", frozenset([name]), ()) for name in names]
        return selection

    def selects(self, target: Target) -> bool:
        wanted = not self._included or any(term.matches(target) for term in self._included)
        return wanted and not self._excludes(target) and not target.containers_only

    def looks_inside(self, node: Target) -> bool:
        """Must this node be asked for its containers?"""
        if not node.has_unlisted_containers or self._excludes(node):
            return False
        return not self._included or any(
            term.may_match_inside(node) or (term.kind != "target" and term.matches(node)) for term in self._included
        )

    def check(self, targets: Sequence[Target]) -> None:
        """Refuse a term that matches nothing, even an exclusion: it is a typo, and would widen a fix."""
        for term in self._included + self._excluded:
            if not any(term.matches(target) or term.may_match_inside(target) for target in targets):
                known = {label for target in targets for label in _labels(target, term.kind)}
                what = term.kind or "target, group or rack"
                hint = did_you_mean(re.sub(r"^(@|group:|rack:)", "", term.text), known)
                raise InputError(f'"{term.text}" matches no {what}.{hint}')
        if not any(self.selects(target) or self.looks_inside(target) for target in targets):
            cause = "the exclusions leave" if self._excluded else "a node with containers_only is"
            raise InputError(f"--limit: {cause} no target")

    def _excludes(self, target: Target) -> bool:
        return any(term.matches(target) for term in self._excluded)
