"""A loop that outlasts errors ends when it is cancelled, even if its clean-up then meets an outage."""

import asyncio
import contextlib

import pytest

from pawl.base.errors import DatabaseUnavailable
from pawl.channels import runner
from pawl.improve.hearing import Hearing
from pawl.settings.sections import HearingSettings
from workers import worker


@pytest.mark.parametrize("loop", ["hearing", "channels", "duty"])
async def test_a_cancel_is_not_lost_in_an_outage(gate, monkeypatch, loop):
    began, calls = asyncio.Event(), []

    async def work(*_):
        calls.append(began.set())
        try:
            await asyncio.Event().wait()
        finally:
            if len(calls) == 1:
                raise DatabaseUnavailable("The database does not answer.")

    monkeypatch.setattr(Hearing, "catch_up", work)
    monkeypatch.setattr(runner, "_serve", work)
    monkeypatch.setattr(runner.Channels, "all", lambda _: {"phone": None})
    loops = {
        "hearing": Hearing(gate.runtime, HearingSettings(), patience=0)._serve,
        "channels": lambda: runner._run(gate.runtime, None),
        "duty": lambda: worker._every(60, work),
    }
    task = asyncio.create_task(loops[loop]())
    await began.wait()
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await asyncio.wait_for(asyncio.shield(task), 10)
    assert task.cancelled()
