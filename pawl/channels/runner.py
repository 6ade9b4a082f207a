"""Runs the channels in the worker. Until there is a channel it only polls for one, and imports nothing more."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from pawl.agent.context import Runtime
from pawl.base.cancelling import raise_if_cancelled
from pawl.base.durable import try_lock
from pawl.channels.failures import surviving
from pawl.store.channels.registry import Channels
from pawl.store.db.database import Writes
from pawl.store.decisions import Waker

IDLE_SECONDS = 1.0


@contextlib.asynccontextmanager
async def running_channels(runtime: Runtime, control: Waker) -> AsyncIterator[None]:
    task = asyncio.create_task(_run(runtime, control))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _run(runtime: Runtime, control: Waker) -> None:
    channels, writes = Channels(runtime.store), Writes(runtime.store.db)
    has_channels = False
    while True:
        with surviving(runtime.store):
            if has_channels or writes.may_be_new():
                has_channels = bool(channels.all())
            if has_channels:
                await _serve(runtime, control)
        raise_if_cancelled()
        await asyncio.sleep(IDLE_SECONDS)


async def _serve(runtime: Runtime, control: Waker) -> None:
    """Run the connections, unless another worker holds the lock. The kernel frees it however that one dies."""
    from pawl.channels.connections import Connections

    with (runtime.store.home.path / "channels.lock").open("a") as lock:
        if try_lock(lock):
            await Connections(runtime, control).run()
