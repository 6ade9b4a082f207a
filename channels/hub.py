"""The hub keeps a connection for each enabled channel, and follows the store as the owner changes them."""

import asyncio
import contextlib
import fcntl
import logging
import time
from collections.abc import AsyncIterator, Iterator
from typing import IO

from sqlalchemy import select

from channels.connection import Connection
from channels.failures import describe
from channels.herald import Herald
from channels.waking import Waker
from runtime.context import Runtime
from substrate.channels import Channel, Channels
from substrate.record import ROOT
from substrate.schema import streams

log = logging.getLogger(__name__)

GLANCE_SECONDS = 0.2
LOOK_SECONDS = 5
"""For the little that changes without a trace in the root stream, such as a secret."""
_ROOT_HEAD = select(streams.c.head_seq).where(streams.c.id == ROOT)


@contextlib.asynccontextmanager
async def running_hub(runtime: Runtime, control: Waker) -> AsyncIterator[None]:
    task = asyncio.create_task(_Hub(runtime, control).run())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


class _Hub:
    def __init__(self, runtime: Runtime, control: Waker) -> None:
        self._runtime, self._store, self._control = runtime, runtime.store, control
        self._herald = Herald(runtime.store)
        self._connections: dict[str, Connection] = {}
        self._seen: tuple[object, ...] = ()
        self._next_look = 0.0

    async def run(self) -> None:
        """Of several workers, one holds the channels. The kernel frees its lock however it dies."""
        with (self._store.home.path / "channels.lock").open("a") as lock:
            while not _take(lock):
                await asyncio.sleep(GLANCE_SECONDS)
            try:
                while True:
                    with self._surviving():
                        self._glance()
                    await asyncio.sleep(GLANCE_SECONDS)
            finally:
                await self._close()

    def _glance(self) -> None:
        """Whatever is queued, told or set up is anchored in the root stream, so one row says if there is news."""
        ended = [name for name, each in self._connections.items() if each.task.done()]
        seen = (self._store.db.value(_ROOT_HEAD), ended)
        if seen == self._seen and time.monotonic() < self._next_look:
            return
        self._seen, self._next_look = seen, time.monotonic() + LOOK_SECONDS
        enabled = [each for each in Channels(self._store).all().values() if not each.disabled_by]
        for name in self._connections.keys() | {each.name for each in enabled}:
            with self._surviving():
                self._follow(name, next((each for each in enabled if each.name == name), None))
        with self._surviving():
            self._herald.relay_notices(enabled)
            self._herald.ask(
                enabled, {name: each.kind.TRAITS for name, each in self._connections.items() if each.kind}
            )
        for connection in self._connections.values():
            connection.look()

    def _follow(self, name: str, channel: Channel | None) -> None:
        """A new transport starts only once the old one has gone: they would share a port, or a login."""
        if (connection := self._connections.get(name)) and connection.task.done():
            del self._connections[name]
            if not connection.task.cancelled():
                connection.task.result()
        if name not in self._connections:
            if channel:
                self._connections[name] = Connection(self._runtime, self._control, channel)
        elif channel is None or not self._connections[name].fits(channel):
            self._connections[name].stop()

    async def _close(self) -> None:
        for connection in self._connections.values():
            connection.stop()
        await asyncio.gather(*(each.task for each in self._connections.values()), return_exceptions=True)

    @contextlib.contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            try:
                why = describe(self._store, error)
            except Exception:  # With the store in trouble, the text cannot be scrubbed.
                why = type(error).__name__
            log.warning("The channel hub will try again: %s", why)


def _take(lock: IO[str]) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
