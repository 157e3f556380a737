"""Puts the questions of many ssh processes to one person, one at a time."""

import asyncio
import threading
from concurrent.futures import Future

from fleetcuda.remote.settings import AskSecret


class Questions:
    def __init__(self, ask: AskSecret | None, passphrases: dict[str, str]) -> None:
        self._ask = ask
        self._passphrases = passphrases
        self._turn = asyncio.Lock()

    async def answer(self, question: str, whose: str, given: dict[str, str]) -> str:
        """Answer one of ssh's questions. A passphrase is asked for once; a code, which is good once, every time.

        `given` holds this login's earlier answers.
        """
        async with self._turn:
            if not is_passphrase(question):
                given[question] = await self._put(question if whose in question else f"({whose}) {question}")
                return given[question]
            # ssh asks the same again after a wrong passphrase.
            if self._passphrases.get(question) in (None, given.get(question)):
                self._passphrases[question] = await self._put(question)
            given[question] = self._passphrases[question]
            return given[question]

    async def _put(self, question: str) -> str:
        """Ask the person in a daemon thread, so that work on other hosts goes on and Ctrl-C is not held up."""
        answer: Future[str] = Future()
        answer.set_running_or_notify_cancel()

        def ask() -> None:
            try:
                answer.set_result(self._ask(question) if self._ask else "")
            except BaseException as error:
                answer.set_exception(error)

        threading.Thread(target=ask, daemon=True).start()
        return await asyncio.wrap_future(answer)


def is_passphrase(question: str) -> bool:
    """Tell whether ssh asks for a passphrase. A host cannot imitate that: its questions begin with "(USER@HOST)"."""
    return question.startswith("Enter passphrase for key ")
