from dataclasses import replace
from datetime import UTC, datetime, timedelta
from unittest.mock import AsyncMock

import pytest

from pawl.agent.context import ToolContext
from pawl.agent.tools.builtin import guardian as guardian_tool
from pawl.store.conversations.people import OWNER, PAWL, Sender
from pawl.store.conversations.turns import conversation_stream
from pawl.store.record import guardian_log
from pawl.store.record.events import Replied
from pawl.store.record.guardian_log import MAX_REQUESTS_AN_HOUR, Supervision
from workers.guardian.status import GuardianStatus

MAIN = conversation_stream("main")


class WithGuardian(GuardianStatus):
    def processes(self):
        return {"temporal": True, "model": True, "worker": True}


@pytest.fixture
def site(runtime, store):
    """Each call gives the site of a new live turn."""

    def site(sender=OWNER, guardian=WithGuardian):
        turn = store.turns.receive("main", "Hello.", sender=sender)
        seen = replace(runtime, guardian=guardian(store))
        return ToolContext(seen, store.incumbent(), store.home.workspace, MAIN, turn)

    return site


def act(site, action):
    return guardian_tool.TOOLS[0].live(site, {"action": action})


def pending(store):
    return [request.action for request in Supervision(store).pending()]


@pytest.mark.parametrize("action", [*guardian_tool.ACTIONS, "status; reboot"])
async def test_an_episode_gets_the_answer_of_a_new_agent_and_has_no_effect(site, store, action):
    here = site()
    tested = await guardian_tool.TOOLS[0].tested(here, {"action": action})
    assert Supervision(store).latest(1) == []
    assert tested == await act(here, action)
    assert tested.is_error == (action not in guardian_tool.ACTIONS)


async def test_restart_scheduler_syncs_the_schedules_and_stops_no_process(site, store):
    control = AsyncMock()
    await act(replace(site(), control=control), "restart_scheduler")
    control.sync_schedules.assert_awaited_once()
    assert pending(store) == []


async def test_with_no_guardian_nothing_is_promised(site, store):
    assert "No guardian is running" in (await act(site(guardian=GuardianStatus), "restart_all")).content
    assert pending(store) == []


async def test_a_call_that_is_run_again_asks_once(site, store):
    here = site()
    assert await act(here, "restart_all") == await act(here, "restart_all")
    assert pending(store) == ["restart_all"]


@pytest.mark.parametrize("sender", [PAWL, Sender(verified=False)])
async def test_a_turn_without_the_owners_authority_can_look_but_not_restart(site, store, sender):
    here = site(sender)
    assert not (await act(here, "status")).is_error
    assert (await act(here, "restart_all")).is_error
    assert pending(store) == []


async def test_restarts_are_limited_by_the_hour(site, store, monkeypatch):
    refused = [(await act(site(), "restart_services")).is_error for _ in range(MAX_REQUESTS_AN_HOUR + 1)]
    assert refused == [False] * MAX_REQUESTS_AN_HOUR + [True]

    class InAnHour:
        now = staticmethod(lambda _: datetime.now(UTC) + timedelta(hours=1))

    monkeypatch.setattr(guardian_log, "datetime", InAnHour)
    assert not (await act(site(), "restart_services")).is_error


async def test_start_services_withdraws_a_stop(site, store):
    here = site()
    await act(here, "stop_services")
    assert "pending: stop_services" in (await act(here, "status")).content
    assert "withdrawn" in (await act(here, "start_services")).content
    assert (await act(here, "stop_services")).is_error
    store.turns.end(MAIN, Replied(turn=here.turn, text="Never mind."))
    assert Supervision(store).due() == []


async def test_logs_are_the_guardians_own_words_and_nothing_that_a_process_printed(site, store):
    store.home.logs.mkdir()
    for name in ("worker", "guardian"):
        (store.home.logs / f"{name}.log").write_text("Traceback: the text of a sealed case")
    here = site()
    await act(here, "restart_all")
    [line] = (await act(here, "logs")).content.splitlines()
    assert line.endswith("UTC  You asked for restart_all.")


@pytest.mark.parametrize("view", ["all", "loop"])
async def test_build_finds_a_checkout_that_was_changed(site, store, view):
    assert not (await act(site(), "build")).is_error
    checkout = store.versions.checkout(store.incumbent(), view)
    (checkout / "agent.py").unlink()
    (checkout / "context.py").write_text("")
    assert "stored version: agent.py, context.py." in (await act(site(), "build")).content


def test_build_finds_a_version_that_fails_the_static_checks(store):
    broken = store.versions.commit({"agent.py": "undefined()\n"}, store.incumbent(), "Broken")
    assert "agent.py: line 1" in GuardianStatus(store).check(broken)


async def test_a_request_falls_with_a_turn_that_the_user_stops(site, store):
    await act(site(), "stop_services")
    store.turns.stop("main")
    assert (pending(store), Supervision(store).due()) == ([], [])
