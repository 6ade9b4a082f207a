"""Starts a spare sandbox before it is needed, to save the wait. Like any other it is fresh, and is used once."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from sandbox.protocol import Command, Process, Sandbox
from sandbox.supervisor import Supervised, SupervisedSandbox

WAIT_SECONDS = 3
"""How long a spare is kept: enough for a turn's next round, or the next episode."""
MAX_SPARES = 3
"""One for each of the commands that ran last: the incumbent's loop, a candidate's and a guest's."""


class _Spare(NamedTuple):
    process: Supervised
    mounted: object
    expiry: asyncio.TimerHandle


@asynccontextmanager
async def standing_by(sandbox: Sandbox) -> AsyncIterator[Sandbox]:
    """Wrap `sandbox` to start a spare after each command that `waits_for_input` and can write to no mount.

    Such a command leaves no trace, so its clean-up is awaited only at the end of this block.
    """
    if not (isinstance(sandbox, SupervisedSandbox) and sandbox.dies_with_pawl):
        yield sandbox
        return
    standby = _Standby(sandbox)
    try:
        yield standby
    finally:
        await standby.close()


class _Standby:
    def __init__(self, sandbox: SupervisedSandbox) -> None:
        self.environment, self._launch = sandbox.environment, sandbox.launch
        self._spares: dict[Command, _Spare] = {}
        self._ending: set[asyncio.Task[None]] = set()
        self._closed = False

    @asynccontextmanager
    async def start(self, command: Command) -> AsyncIterator[Process]:
        process = self._take(command) or Supervised(self._launch, command)
        try:
            await process.started()
            yield process
        finally:
            if self._closed or not command.waits_for_input or any(each.writable for each in command.mounts):
                await process.end()
            else:
                # Not at once: the caller has a reply to store.
                self._end(process)
                asyncio.get_running_loop().call_soon(self._add, command)

    async def close(self) -> None:
        self._closed = True
        for command in list(self._spares):
            self._discard(command)
        await asyncio.gather(*self._ending)

    def _take(self, command: Command) -> Supervised | None:
        if (spare := self._spares.get(command)) is None:
            return None
        if spare.process.has_ended or spare.mounted != _identity_of_mounts(command):
            self._discard(command)
            return None
        self._spares.pop(command).expiry.cancel()
        return spare.process

    def _add(self, command: Command) -> None:
        if self._closed or command in self._spares:
            return
        if len(self._spares) == MAX_SPARES:
            self._discard(next(iter(self._spares)))
        mounted, process = _identity_of_mounts(command), Supervised(self._launch, command)
        expiry = asyncio.get_running_loop().call_later(WAIT_SECONDS, self._discard, command)
        self._spares[command] = _Spare(process, mounted, expiry)

    def _discard(self, command: Command) -> None:
        spare = self._spares.pop(command)
        spare.expiry.cancel()
        self._end(spare.process)

    def _end(self, process: Supervised) -> None:
        self._ending.add(ending := asyncio.create_task(process.end()))
        ending.add_done_callback(self._ending.discard)


def _identity_of_mounts(command: Command) -> object:
    """The mounts' inodes. A folder that was made anew has the same path, but a spare would still see the old one.

    The spare's mount keeps the old inode's number in use. Times are no guide: each use of a checkout sets them.
    """
    try:
        found = [mount.source.stat() for mount in command.mounts]
    except OSError:
        return object()
    return [(each.st_dev, each.st_ino) for each in found]
