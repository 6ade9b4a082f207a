"""The little of Temporal that channels need."""

from collections.abc import Awaitable, Callable
from typing import Protocol

Wake = Callable[[], Awaitable[None]]
"""Tells a workflow to look at what was just stored. The worker's sweep makes up for one that a crash loses."""


class Waker(Protocol):
    async def deliver_turn(self, conversation: str, turn: str) -> None: ...

    async def wake_change(self, change_id: str) -> None: ...
