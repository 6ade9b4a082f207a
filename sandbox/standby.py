"""Starting a sandbox ahead of need. Like any other it is fresh, and is used once."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from sandbox.protocol import Command, Process, Sandbox
from sandbox.supervisor import Supervised, SupervisedSandbox

WAIT_SECONDS = 3
"""From the end of the last of its kind: enough for a turn's next round, or the next episode."""
MAX_SPARES = 3
"""One for each of the commands that ran last: the incumbent's loop, a candidate's and a guest's."""


@dataclass
class _Spare:
    process: Supervised
    mounted: object
    expiry: asyncio.TimerHandle | None = None

    def keep(self) -> None:
        if self.expiry:
            self.expiry.cancel()


@asynccontextmanager
async def standing_by(sandbox: Sandbox) -> AsyncIterator[Sandbox]:
    """A sandbox that, whenever it starts a command that `waits_for_input`, starts the next of that kind too."""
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
        try:
            async with self._take(command) or Supervised(self._launch, command) as process:
                if command.waits_for_input and command not in self._spares and not self._closed:
                    self._add(command)
                yield process
        finally:
            if spare := self._spares.get(command):
                spare.keep()
                spare.expiry = asyncio.get_running_loop().call_later(WAIT_SECONDS, self._discard, command)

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
        self._spares.pop(command).keep()
        return spare.process

    def _add(self, command: Command) -> None:
        if len(self._spares) == MAX_SPARES:
            self._discard(next(iter(self._spares)))
        mounted = _identity_of_mounts(command)
        self._spares[command] = _Spare(Supervised(self._launch, command), mounted)

    def _discard(self, command: Command) -> None:
        spare = self._spares.pop(command)
        spare.keep()
        self._ending.add(ending := asyncio.create_task(spare.process.end()))
        ending.add_done_callback(self._ending.discard)


def _identity_of_mounts(command: Command) -> object:
    """A folder that was made anew has the same path, and a spare would still see the old one."""
    try:
        found = [mount.source.stat() for mount in command.mounts]
    except OSError:
        return object()
    return [(each.st_dev, each.st_ino, each.st_ctime_ns) for each in found]
