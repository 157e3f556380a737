"""Keeps one copy of the facts that targets have in common, which on a real fleet is most of them."""

import hashlib
from typing import Any

from pydantic_core import to_json

from fleetcuda.facts import Facts


class FactPool:
    def __init__(self) -> None:
        self._known: dict[tuple[str, bytes], Any] = {}

    def shared(self, facts: Facts) -> Facts:
        """Equal to `facts`, but made of parts that earlier targets brought, where there are such."""
        return facts.model_copy(
            update={name: self._known.setdefault((name, _digest(part)), part) for name, part in facts}
        )


def _digest(part: object) -> bytes:
    return hashlib.blake2b(to_json(part), digest_size=20).digest()
