import contextlib
from unittest.mock import AsyncMock

import pytest

from pawl.channels import connections, delivery, kinds, runner
from tests.support.chat_service import ChatService
from tests.support.samples import until
from workers.wiring import make_runtime


class Hub:
    """The real one, which a test can stop and start. Temporal's side is `control`, which only takes notes."""

    def __init__(self, runtime):
        self.runtime, self.control, self.services = runtime, AsyncMock(), {}
        self._stack = contextlib.AsyncExitStack()

    async def start(self):
        await self._stack.enter_async_context(runner.running_channels(self.runtime, self.control))
        await until(lambda: all(each.inbox for each in self.services.values()))

    async def stop(self):
        await self._stack.aclose()

    async def restart(self):
        await self.stop()
        await self.start()

    async def add(self, name, **traits):
        service = self.services[name] = ChatService(self.runtime.store, name, **traits)
        service.add()
        await until(lambda: service.inbox)
        return service


@pytest.fixture
async def running(settings, store, real_sandbox, monkeypatch):
    for module, name in [
        (runner, "IDLE_SECONDS"),
        (connections, "GLANCE_SECONDS"),
        (connections, "FIRST_PAUSE_SECONDS"),
        (delivery, "FIRST_PAUSE_SECONDS"),
    ]:
        monkeypatch.setattr(module, name, 0.01)
    made, load = Hub(make_runtime(settings, store, real_sandbox)), kinds.load
    monkeypatch.setattr(kinds, "load", lambda kind: made.services.get(kind) or load(kind))
    await made.start()
    yield made
    await made.stop()


@pytest.fixture
async def chat(running):
    """A channel that authenticates, with its owner paired."""
    return await running.add("chat")
