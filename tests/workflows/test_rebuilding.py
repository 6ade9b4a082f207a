"""Temporal loses its data, or gets an older copy of it, and Pawl goes on from the record.

A namespace that was never used stands for a Temporal with no data, and one that was left earlier for an old copy.
"""

import asyncio
import contextlib
import sqlite3
from datetime import timedelta

import pytest
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.service import RPCError

from activities.fixed_point import FixedPointActivities
from activities.payloads import ChangeRef
from evals.cases import suites
from evals.trial import lifetime
from evals.writer import requests
from pawl.admin.backup.restoring import restore
from pawl.admin.backup.saving import save
from pawl.base.home import Home
from pawl.store.changes import adoption
from pawl.store.changes.complaints import Complaints
from pawl.store.changes.initiative.campaigns import AMBIENT
from pawl.store.record.chain import ROOT
from pawl.store.record.events import AutonomySet
from pawl.store.record.verify import verify
from pawl.store.store import Store
from tests.support.live import CANDIDATE
from tests.support.model_server import Hold
from tests.support.rig import running_rig
from tests.support.samples import GOOD, NOTE, kinds, products, questions, until
from tests.support.schedules import add_task, reports
from tests.support.writer import Writer, complain
from workers.temporal.connection import connect
from workers.temporal.control import ORIGINALS, TemporalControl
from workers.temporal.embedded import set_aside_if_damaged
from workers.wiring import make_runtime

MAIN = "conversation/main"
NAMESPACES = 5


@pytest.fixture
async def life(temporal, settings, store, real_sandbox, tmp_path, monkeypatch):
    """`life(n)` is a worker on the nth Temporal, from its first sweep until it is cut off."""
    monkeypatch.setattr("workers.wiring.DRAIN", timedelta(0))
    service = (await connect(temporal, "default")).workflow_service
    for number in range(NAMESPACES):
        request = RegisterNamespaceRequest(namespace=f"life-{number}")
        request.workflow_execution_retention_period.FromTimedelta(timedelta(days=1))
        with contextlib.suppress(RPCError):  # An earlier test has made it.
            await service.register_namespace(request)

    @contextlib.asynccontextmanager
    async def life(number):
        async with running_rig(temporal, settings, store, real_sandbox, tmp_path, f"life-{number}") as rig:
            await rig.control.sweep()
            yield rig

    return life


async def has_looked(rig, workflow_id, doing):
    """Wait until the workflow's page says so."""
    details = ""
    while doing not in details:
        with contextlib.suppress(RPCError):
            handle = rig.client.get_workflow_handle(workflow_id)
            details = (await handle.query("__temporal_workflow_metadata")).current_details
        await asyncio.sleep(0.1)


@pytest.mark.slow
@pytest.mark.settings(gate={"practice_cases": 2}, canary={"min_turns": 1, "shadow_turns": 1})
async def test_a_change_that_loses_temporal_at_every_step_is_tried_once_and_adopted_once(
    life, store, model, draws, settings, tmp_path
):
    suites.add(store, "products", products())
    sealed = questions(store, "products", sealed=True)
    store.controls.order(AutonomySet(tier="medium", needs="approval"))

    def now():
        return store.changes.get(change_id)

    model.script = hold = Hold(lambda request: request.result is not None)
    async with life(0) as rig:
        turn = await rig.send('call shell {"command": "echo once >> count; cat count"}')
        await until(hold.reached.is_set)
    waiting = store.turns.receive("main", "Hello.")

    model.script = hold = Hold(
        lambda request: request.question in sealed and lifetime.current(store, False).trials
    )
    async with life(1) as rig:
        assert (await rig.ending(turn)).text == "once"
        assert (await rig.ending(waiting)).text == "You said: Hello."
        change_id = await rig.submit(NOTE)
        await until(hold.reached.is_set)
    assert now().step == "test"

    async with life(2):
        await until(lambda: now().state != "running")
    in_canary = now()
    assert (in_canary.state, in_canary.verdict) == ("canary", "better")

    calls, [watch] = len(model.requests), store.watches.of(change_id)
    async with life(3) as rig:
        await until(lambda: store.watches.get(watch.id).lease_until > watch.lease_until)
        assert (now(), len(model.requests)) == (in_canary, calls)
        draws(CANDIDATE)
        assert await rig.say("What is 12 times 12?") == "The answer is 144."
        await until(lambda: now().state == "awaiting_approval")
    asking, calls = now(), len(model.requests)

    async with life(4) as rig:
        await has_looked(rig, change_id, "Waiting for `pawl approve`")
        save(store, tmp_path / "backup")
        restore(home := Home(tmp_path / "restored"), tmp_path / "backup")
        with contextlib.closing(
            (copy := Store.open(home)).db
        ):  # On the same Temporal, it takes nothing over.
            await (its_own := TemporalControl(rig.client, copy)).sweep()
            assert its_own.task_queue != rig.control.task_queue
            assert copy.changes.get(change_id).reason == ORIGINALS
    await FixedPointActivities(make_runtime(settings, store, None), settings.policy).check_fixed_point(
        ChangeRef(change=change_id)
    )  # As a high-tier change would, on its way back to here.
    assert now() == asking
    adoption.approve(store, change_id, store.home.read_owner_token())

    async with life(1) as rig:  # This one has the change in the middle of its trial.
        await rig.client.get_workflow_handle(change_id).result()
    assert (now().state, store.incumbent()) == ("adopted", asking.candidate)

    async with life(0) as rig:  # This one has the first turn half answered, and knows of no probation.
        await has_looked(rig, f"probation-of-{change_id}", "Watching it")
        assert len(model.requests) == calls
        assert await rig.say("Goodbye.") == "You said: Goodbye."

    assert [kinds(store, MAIN).count(kind) for kind in ("message_received", "replied")] == [4, 4]
    assert (store.home.workspace / "count").read_text() == "once\n"
    assert [kinds(store, ROOT).count(kind) for kind in ("trial_charged", "version_adopted")] == [1, 2]
    assert [each.kind for each in store.watches.of(change_id)] == ["canary", "probation"]
    assert sum("waits for you" in each for each in store.notices.unseen()) == 1
    assert verify(store.db).problems == []


@pytest.mark.slow
@pytest.mark.usefixtures("open_gate")
@pytest.mark.settings(gate={"practice_cases": 2})
async def test_a_campaign_its_case_writing_its_proposal_and_a_schedule_outlive_temporals_data(
    life, store, model, monkeypatch
):
    monkeypatch.setattr(requests, "CASES", 40)
    for _ in range(3):
        complain(store, "What is 347 times 29?", "It's 10063.")
    model.proposals, writer = [GOOD["tools/multiply.py"]] * 2, Writer()
    task = add_task(store, command="echo stretch", every="1h")
    store.campaigns.order(on=True)

    model.script = lambda request: hold(request) or writer(request)
    hold = Hold(lambda request: True)
    async with life(0):
        await until(hold.reached.is_set)
    assert [each.state for each in Complaints(store).all()] == ["writing"]

    hold = Hold(lambda request: request.from_proposer)
    async with life(1):
        await until(hold.reached.is_set)
    assert [each.step for each in store.changes.all()] == ["propose"]

    store.tasks.update(task, asked=True)
    async with life(2):
        await until(lambda: reports(store) and store.changes.all("adopted"))
        await until(lambda: store.campaigns.attempt_of(store.changes.all()[0].id).outcome)

    assert [each.state for each in Complaints(store).all()] == ["written"]
    assert [each.kind for each in store.campaigns.attempts(AMBIENT) if each.kind != "measure"] == [
        "write_cases",
        "change",
    ]
    assert len(store.changes.all()) == len(reports(store)) == 1


@pytest.mark.parametrize(
    ("harm", "is_damaged"),
    [
        (lambda data: data, False),
        (lambda data: b"", True),
        (lambda data: b"not a database" * 100, True),
        (lambda data: data[: len(data) // 2], True),
        (lambda data: data[:-8192] + bytes(8192), True),
    ],
)
def test_only_a_damaged_temporal_database_is_set_aside(store, harm, is_damaged):
    path = store.home.temporal_database
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("CREATE TABLE namespaces (name TEXT)")
        connection.executemany("INSERT INTO namespaces VALUES (?)", [("x" * 500,)] * 100)
    path.write_bytes(harmed := harm(path.read_bytes()))

    set_aside_if_damaged(store.home)

    assert path.exists() != is_damaged
    assert (path.with_name("temporal.db.damaged") if is_damaged else path).read_bytes() == harmed
