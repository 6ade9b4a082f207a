"""Lets a loop that outlasts errors still end when its task is cancelled."""

import asyncio


def raise_if_cancelled() -> None:
    """Call it where an error is swallowed. A clean-up that fails during a cancel raises in the cancel's place."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError
