"""A time allowance that is not used up while the worker itself stands still."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

TICK_SECONDS = 0.25


class Stopwatch:
    """A worker that waits for the database's lock, or for the CPU, cannot read what the harness has sent.

    So time is counted in ticks of the event loop, and one that comes late counts no more than one on time.
    """

    def __init__(self, seconds: float) -> None:
        self._left = seconds

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises `TimeoutError` when the allowance is used up."""
        loop = asyncio.get_running_loop()
        last = loop.time()
        timer: asyncio.TimerHandle

        def count() -> None:
            nonlocal last
            before, last = last, loop.time()
            self._left -= min(last - before, TICK_SECONDS)

        def tick() -> None:
            nonlocal timer
            count()
            if self._left > 0:
                timer = loop.call_later(min(self._left, TICK_SECONDS), tick)
            else:
                limit.reschedule(last)

        async with asyncio.timeout(None) as limit:
            timer = loop.call_later(min(self._left, TICK_SECONDS), tick)
            try:
                yield
            finally:
                timer.cancel()
                count()
