"""A base for workflows that sleep until a `wake` signal or a timeout, and the check for a missed cancel."""

import asyncio
import contextlib
from datetime import timedelta

from temporalio import workflow


class Wakeable:
    def __init__(self) -> None:
        self._woken = False

    @workflow.signal
    def wake(self) -> None:
        """End the sleep, so that the workflow reads the store again. The signal authorises nothing."""
        self._woken = True

    async def _rest(self, longest: timedelta) -> None:
        heed_cancel()
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(lambda: self._woken, timeout=longest)
        self._woken = False


def heed_cancel() -> None:
    """Raise if the workflow was cancelled. Temporal swallows a cancel that arrives just as the work succeeds."""
    if workflow.cancellation_reason() is not None:
        raise asyncio.CancelledError
