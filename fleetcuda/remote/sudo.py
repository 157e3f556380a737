"""The sudo password, handled so that a typo cannot lock an account on a whole fleet."""

import asyncio
from collections.abc import Awaitable, Callable

from fleetcuda.remote.transport import UnreachableError

REFUSED = "sudo refused the password"
_REFUSALS_ALLOWED = 2


class Sudo:
    def __init__(self, password: str | None) -> None:
        self.password = password
        self._turn = asyncio.Lock()
        self._accepted = False
        self._refusals = 0

    async def vet(self, try_password: Callable[[], Awaitable[str | None]]) -> None:
        """Try the password on one host at a time, until one accepts it. Raises UnreachableError.

        `try_password` returns the reason for a refusal, or None.
        """
        async with self._turn:
            if not self._accepted:
                if self._refusals >= _REFUSALS_ALLOWED:
                    raise UnreachableError(f"not tried: {REFUSED} on {self._refusals} other hosts")
                return self._note(await try_password())
        return self._note(await try_password())

    def _note(self, refusal: str | None) -> None:
        self._refusals += refusal == REFUSED
        if refusal:
            raise UnreachableError(refusal)
        self._accepted = True
