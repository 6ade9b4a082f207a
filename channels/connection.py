"""One channel's transport, kept running: made anew, after a growing pause, whenever it fails."""

import asyncio
import logging
import time
from typing import Any, NoReturn

from channels import kinds
from channels.courier import Courier
from channels.failures import describe
from channels.reception import Reception
from channels.transport import Refused
from channels.waking import Waker
from runtime.context import Runtime
from substrate.channels import Channel, Channels
from substrate.errors import BadInput, NotReady

log = logging.getLogger(__name__)

CONNECT_SECONDS = 120
FIRST_PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 300
REFUSED_PAUSE_SECONDS = 900
STEADY_SECONDS = 300
"""The pauses start again from the shortest once a transport has lasted this long."""
TELL_AFTER_FAILURES = 8
CANCEL_SECONDS = 3


class Connection:
    def __init__(self, runtime: Runtime, control: Waker, channel: Channel) -> None:
        self._runtime, self._store, self._control, self._channel = runtime, runtime.store, control, channel
        self._channels = Channels(runtime.store)
        self._secrets: dict[str, str] = {}
        self._courier: Courier | None = None
        self.kind: kinds.Kind | None = None
        self.task = asyncio.create_task(self._keep_up())

    def fits(self, channel: Channel) -> bool:
        """Whether it runs with what the channel has now. Who may write is read at each message."""
        if channel.run != self._channel.run:
            return False
        return (
            self.kind is None or kinds.stored_secrets(self._store, self.kind, channel.name) == self._secrets
        )

    def look(self) -> None:
        if self._courier:
            self._courier.look()

    async def flush(self) -> None:
        if self._courier:
            await self._courier.flush()

    def stop(self) -> None:
        if not self.task.cancelling():
            self.task.cancel()

    async def _keep_up(self) -> None:
        name, failures, told = self._channel.name, 0, False
        try:
            while True:
                began = time.monotonic()
                try:
                    await self._run()
                except Exception as error:
                    refused, why = isinstance(error, Refused | BadInput), describe(self._store, error)
                if self.task.cancelling():
                    return
                if time.monotonic() > began + STEADY_SECONDS:
                    failures, told = 0, False
                pause = min(FIRST_PAUSE_SECONDS * 2 ** min(failures, 20), LONGEST_PAUSE_SECONDS)
                failures += 1
                log.warning("Channel %s failed: %s", name, why)
                self._channels.note_state(name, "failing", why)
                if not told and (told := refused or failures >= TELL_AFTER_FAILURES):
                    self._store.notices.tell(f"The channel {name} is down. {why}")
                await asyncio.sleep(REFUSED_PAUSE_SECONDS if refused else pause)
        finally:
            self._channels.note_state(name, "stopped")

    async def _run(self) -> NoReturn:
        channel = self._channel
        # Some of the libraries take a second to import.
        kind = self.kind = await asyncio.to_thread(kinds.load, channel.kind)
        self._secrets = kinds.stored_secrets(self._store, kind, channel.name)
        secrets = kinds.complete_secrets(self._store, kind, channel.name, self._secrets)
        transport = kind.connect(kinds.read_options(kind, channel.options), secrets)
        reception = Reception(self._runtime, self._control, channel.name, kind.TRAITS)
        courier = Courier(self._runtime, channel.name, kind.TRAITS, transport)
        tasks: list[asyncio.Task[Any]] = [
            asyncio.create_task(transport.listen(reception)),
            asyncio.create_task(reception.follow_up()),
            asyncio.create_task(self._send_once_connected(reception, courier)),
        ]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            errors = (task.exception() for task in done if not task.cancelled())
            raise next(filter(None, errors), NotReady("The service closed the connection."))
        finally:
            self._courier = None
            try:
                await courier.close()
            finally:
                await _cancel(tasks)

    async def _send_once_connected(self, reception: Reception, courier: Courier) -> None:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                await reception.connected.wait()
        except TimeoutError:
            raise NotReady(f"No connection after {CONNECT_SECONDS} seconds. Check the network.") from None
        self._channels.note_state(self._channel.name, "connected")
        self._courier = courier
        courier.look()
        await asyncio.Event().wait()


async def _cancel(tasks: list[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
        # Or asyncio would log an exception that nobody has read, and so nobody has scrubbed.
        task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
    await asyncio.wait(tasks, timeout=CANCEL_SECONDS)
