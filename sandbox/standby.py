"""Starts a spare sandbox before it is needed, to save the wait. Like any other it is fresh, and is used once."""

import asyncio
import re
import shlex
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from itertools import permutations
from pathlib import PurePosixPath
from typing import NamedTuple

from sandbox.protocol import Command, Process, Sandbox
from sandbox.supervisor import Supervised, SupervisedSandbox

WAIT_SECONDS = 3
"""How long a spare outlasts the command that it follows: enough for the next episode, or a script's next message."""
HEAD_START_SECONDS = 0.3
"""A command that has run this long probably waits for a model, so its spare is started without waiting for its end."""
MAX_SPARES = 4
"""Of one command: one for each of the episodes that a worker runs at once by default."""

_RUN_WHAT_IS_SENT = ("sh", "-c", 'n="\n"; IFS= read -r line && eval "exec $line"')
_SENDABLE = re.compile(r"[\t -~]{1,16000}")
"""A shell reads its line byte by byte, and some shells mangle bytes that are not plain ASCII."""


class _Spare(NamedTuple):
    command: Command
    process: Supervised
    mounted: object


@asynccontextmanager
async def standing_by(sandbox: Sandbox) -> AsyncIterator[Sandbox]:
    """Wrap `sandbox` to start a spare for each command that `waits_for_input` and can write to no mount.

    Such a command leaves no trace, so its clean-up is awaited only at the end of this block. A command of a
    `series` is followed by a spare too, which is told its program when the next one comes.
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
        self._spares: list[_Spare] = []
        self._next_in_series: dict[Command, tuple[Supervised, object]] = {}
        self._ending: set[asyncio.Task[None]] = set()
        self._closed = False

    def start(self, command: Command) -> AbstractAsyncContextManager[Process]:
        return self._start_in_series(command) if command.series else self._start(command)

    @asynccontextmanager
    async def _start_in_series(self, command: Command) -> AsyncIterator[Process]:
        waiting = replace(command, argv=_RUN_WHAT_IS_SENT, waits_for_input=True)
        line = shlex.join(command.argv).replace("\n", """'"$n"'""")
        process, mounted = self._next_in_series.pop(waiting, (None, None))
        try:
            if (
                process
                and _SENDABLE.fullmatch(line)
                and await process.is_as_new()
                and mounted == _identity_of_mounts(command)
            ):
                await process.send(f"{line}\n".encode())
            else:
                if process:
                    self._end(process)
                process = Supervised(self._launch, command)
                await process.started()
            yield process
        finally:
            if process:
                await process.end()
        # A mount inside another hides a file, and would not hide one that took its place meanwhile.
        targets = [PurePosixPath(mount.target) for mount in command.mounts]
        is_nested = any(inner.is_relative_to(outer) for inner, outer in permutations(targets, 2))
        if command.series and not (self._closed or is_nested or waiting in self._next_in_series):
            mounted = _identity_of_mounts(command)
            self._next_in_series[waiting] = Supervised(self._launch, waiting), mounted
            command.series.callback(self._end_series, waiting)

    def _end_series(self, waiting: Command) -> None:
        if spare := self._next_in_series.pop(waiting, None):
            self._end(spare[0])

    @asynccontextmanager
    async def _start(self, command: Command) -> AsyncIterator[Process]:
        loop, spare = asyncio.get_running_loop(), None
        leaves_no_trace = command.waits_for_input and not any(each.writable for each in command.mounts)

        def start_spare() -> None:
            nonlocal spare
            spare = spare or (self._add(command) if leaves_no_trace else None)

        def leave_spare() -> None:
            start_spare()
            if spare:
                loop.call_later(WAIT_SECONDS, self._discard, spare)

        process = self._take(command) or Supervised(self._launch, command)
        early = loop.call_later(HEAD_START_SECONDS, start_spare)
        try:
            await process.started()
            yield process
        finally:
            early.cancel()
            if leaves_no_trace and not self._closed:
                # Not at once: the caller has a reply to store.
                self._end(process)
                loop.call_soon(leave_spare)
            else:
                await process.end()

    async def close(self) -> None:
        self._closed = True
        for spare in list(self._spares):
            self._discard(spare)
        for command in list(self._next_in_series):
            self._end_series(command)
        await asyncio.gather(*self._ending)

    def _take(self, command: Command) -> Supervised | None:
        for spare in self._spares_of(command):
            if not spare.process.has_ended and spare.mounted == _identity_of_mounts(command):
                self._spares.remove(spare)
                return spare.process
            self._discard(spare)
        return None

    def _add(self, command: Command) -> _Spare | None:
        if self._closed or len(self._spares_of(command)) >= MAX_SPARES:
            return None
        mounted = _identity_of_mounts(command)
        self._spares.append(spare := _Spare(command, Supervised(self._launch, command), mounted))
        return spare

    def _spares_of(self, command: Command) -> list[_Spare]:
        return [each for each in self._spares if each.command == command]

    def _discard(self, spare: _Spare) -> None:
        if spare in self._spares:  # Or it has been taken.
            self._spares.remove(spare)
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
