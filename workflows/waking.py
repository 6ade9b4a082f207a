"""A workflow that waits for something in the store, and can be told to look now."""

import asyncio
import contextlib
from datetime import timedelta

from temporalio import workflow


class Wakeable:
    def __init__(self) -> None:
        self._woken = False

    @workflow.signal
    def wake(self) -> None:
        """Look at the record again. This grants nothing."""
        self._woken = True

    async def _rest(self, longest: timedelta) -> None:
        heed_cancel()
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(lambda: self._woken, timeout=longest)
        self._woken = False


def heed_cancel() -> None:
    """Temporal swallows a cancel that arrives just as the work it would have stopped succeeds."""
    if workflow.cancellation_reason() is not None:
        raise asyncio.CancelledError
