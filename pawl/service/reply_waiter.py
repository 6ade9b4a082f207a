"""Waits for replies by polling the inbox. One poll serves all the turns that a process waits for."""

import asyncio
import contextlib
import statistics
import time

from pawl.store.conversations.turns import Turns

SHORTEST_PAUSE, LONGEST_PAUSE = 0.002, 0.04
PAUSE_SHARE = 1 / 25
"""The pause between polls, as a share of the time waited: it adds little delay, and a long wait costs little."""


class ReplyWaiter:
    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._waits: dict[asyncio.Event, tuple[str, float]] = {}
        self._next: asyncio.TimerHandle | None = None

    async def wait(self, turn: str, since: float, seconds: float) -> None:
        """Wait until the turn has left the inbox, or for `seconds`. `since` is a `time.monotonic()` reading."""
        self._waits[answered := asyncio.Event()] = turn, since
        if self._next is None:
            self._plan()
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await answered.wait()
        finally:
            del self._waits[answered]
            if self._next and not self._waits:
                self._next.cancel()
                self._next = None

    def _plan(self) -> None:
        waited = time.monotonic() - statistics.median(since for _, since in self._waits.values())
        pause = min(max(waited * PAUSE_SHARE, SHORTEST_PAUSE), LONGEST_PAUSE)
        self._next = asyncio.get_running_loop().call_later(pause, self._look)

    def _look(self) -> None:
        self._plan()
        try:
            unanswered = {turn for _, turn in self._turns.unanswered()}
        except Exception:  # Each one that waits then meets the error itself.
            unanswered = set()
        for answered, (turn, _) in self._waits.items():
            if turn not in unanswered:
                answered.set()
