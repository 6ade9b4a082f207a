"""A connection for each enabled channel, following the store as the owner changes them."""

import asyncio
import time

from sqlalchemy import select

from channels.connection import Connection
from channels.failures import surviving
from channels.herald import Herald
from channels.rules import RuleCommands
from channels.waking import Waker
from runtime.context import Runtime
from substrate.channels import Channel, Channels
from substrate.record import ROOT
from substrate.schema import streams

GLANCE_SECONDS = 0.2
LOOK_SECONDS = 5
"""For the little that changes without a trace in the root stream, such as a secret."""
_ROOT_HEAD = select(streams.c.head_seq).where(streams.c.id == ROOT)


class Switchboard:
    def __init__(self, runtime: Runtime, control: Waker) -> None:
        self._runtime, self._store, self._control = runtime, runtime.store, control
        self._herald = Herald(runtime.store)
        self._channels = Channels(runtime.store).all()
        self._connections: dict[str, Connection] = {}
        self._seen: tuple[object, ...] = ()
        self._next_look = 0.0

    async def run(self) -> None:
        """Until it is cancelled, or the last channel has gone."""
        try:
            while self._channels or self._connections:
                with surviving(self._store):
                    self._glance()
                await asyncio.sleep(GLANCE_SECONDS)
        finally:
            await self._close()

    def _glance(self) -> None:
        """Whatever is queued, told or set up is anchored in the root stream, so one row says if there is news."""
        phases = [(each.task.done(), each.kind) for each in self._connections.values()]
        seen = (self._store.db.value(_ROOT_HEAD), phases)
        if seen == self._seen and time.monotonic() < self._next_look:
            return
        self._seen, self._next_look = seen, time.monotonic() + LOOK_SECONDS
        self._channels = Channels(self._store).all()
        enabled = self._enabled()
        for name in self._connections.keys() | enabled.keys():
            with surviving(self._store):
                self._follow(name, enabled.get(name))
        self._announce()
        for connection in self._connections.values():
            connection.look()

    def _enabled(self) -> dict[str, Channel]:
        return {name: each for name, each in self._channels.items() if not each.disabled_by}

    def _announce(self) -> None:
        enabled = list(self._enabled().values())
        traits = {name: each.kind.TRAITS for name, each in self._connections.items() if each.kind}
        with surviving(self._store):
            self._herald.relay_notices(enabled)
            self._herald.ask(enabled, traits)
            RuleCommands(self._store).tell_replacements()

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
        """The last reply, or the notice that Pawl stops, should not wait for the next start."""
        connections = self._connections.values()
        self._announce()
        await asyncio.gather(*(each.flush() for each in connections), return_exceptions=True)
        for connection in connections:
            connection.stop()
        await asyncio.gather(*(each.task for each in connections), return_exceptions=True)
