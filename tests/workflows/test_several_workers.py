"""One run's episodes on several workers, each with a home of its own."""

import asyncio
import contextlib
import json
from datetime import timedelta
from unittest.mock import patch

import pytest
from temporalio.client import WorkflowFailureError

from evals.cases import suites
from evals.cases.case import Case
from evals.episodes import evaluations, plans, results
from evals.episodes.episode import run_episode
from evals.episodes.jobs import JobsWanted, Pool
from evals.gate import Ledger
from pawl.base.errors import DailyCapReached, NotReady
from pawl.base.home import Home
from pawl.settings.temporal import WorkerSettings
from pawl.store import decisions
from pawl.store.changes.initiative.campaigns import Attempt, Campaign
from pawl.store.processes import WorkerInfo
from pawl.store.record.events import PauseSet
from pawl.store.store import Store
from tests.support.model_server import Hold, api_error
from tests.support.rig import running_rig
from tests.support.samples import GOOD, products, questions, tool, until

pytestmark = pytest.mark.settings(gate={"parallel": 1})

WRITES = Case(
    input=f"call shell {json.dumps({'command': 'cp given made'})}",
    files={"given": "milk"},
    checks=[{"type": "workspace", "outputs": ["made"], "command": "cat made", "stdout": "milk"}],
)


@pytest.fixture
def worker(temporal, settings, store, real_sandbox, tmp_path, monkeypatch):
    """`worker(name, queue)` runs one as if on another machine, which shares only the record and Temporal."""
    monkeypatch.setattr("workers.wiring.DRAIN", timedelta(0))

    @contextlib.asynccontextmanager
    async def working(name, queue="evaluation"):
        async with contextlib.AsyncExitStack() as stack:
            there = store
            if queue != "turns":
                home = Home(tmp_path / name, store.home.database_url)
                home.path.mkdir()
                if not store.db.is_postgresql:
                    home.database.symlink_to(store.home.database)
                stack.callback((there := Store.open(home)).db.close)
            chosen = settings.model_copy(update={"worker": WorkerSettings(queues=(queue,))})
            described = WorkerInfo(id=name, host=name, pid=1, lanes=1, trains=False)
            with patch("workers.wiring.describe_worker", return_value=described):
                rig = await stack.enter_async_context(
                    running_rig(temporal, chosen, there, real_sandbox, tmp_path)
                )
            while name not in [each.id for each in await rig.control.workers(queue)]:
                await asyncio.sleep(0.02)
            yield rig

    return working


@pytest.fixture
async def rig(worker):
    async with worker("main", "turns") as main, worker("a"), worker("b"):
        yield main


def plan(store, cases):
    run, members = f"eval-{store.agent_id}", suites.enrol(store, "some", cases)
    plans.save(store, run, evaluations.Evaluation(version=store.incumbent(), cases=[m.case for m in members]))
    return run


def trial_of(store, change_id):
    return f"trial-{store.changes.get(change_id).candidate[:12]}-of-{change_id}"


async def scheduled(rig, workflow_id):
    """The names of a workflow's activities, and its whole history as bytes, over all of its runs."""
    names, whole, run_id = [], b"", None
    while run_id != "":
        events = (await rig.client.get_workflow_handle(workflow_id, run_id=run_id).fetch_history()).events
        names += [each.activity_task_scheduled_event_attributes.activity_type.name for each in events]
        whole += b"".join(each.SerializeToString() for each in events)
        run_id = events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    return names, whole


@pytest.mark.slow
async def test_a_trial_takes_its_evidence_in_the_order_drawn_and_its_history_names_no_case(
    rig, gate, model, store
):
    rig.add_suite("products", products(48))
    sealed = questions(store, "products", True)
    model.script = hold = Hold(lambda request: request.question in sealed)
    change_id = await rig.submit({"tools/multiply.py": tool("multiply", "return a * b + (a % 7 == 0)")})
    await until(hold.reached.is_set)
    drawn = gate.plan(running := store.changes.get(change_id))
    await until(lambda: sum(each.case in drawn.sealed for each in gate.episodes(running)) >= 4)
    assert store.changes.get(change_id).verdict is None
    hold.release.set()
    await until(lambda: store.changes.get(change_id).verdict)

    change = store.changes.get(change_id)
    scores = {(each.case, each.version): each.score for each in gate.episodes(change)}
    alone = Ledger().open(drawn.practice, drawn.sealed, drawn.seed)
    while asked := alone.ask():
        alone.tell(asked, scores[asked.case, getattr(drawn, asked.side)])
    assert (change.verdict, change.evidence.curve) == ("better", list(alone.report().curve))
    assert 0 < change.evidence.sealed.wins < change.evidence.sealed.cases
    await rig.outcome(change_id)
    taken_in = change.evidence.practice.cases + change.evidence.sealed.cases
    assert len(results.kept(gate.runtime, drawn.incumbent, timedelta(days=1))) == taken_in
    names, history = await scheduled(rig, trial_of(store, change_id))
    assert names.count("run_episodes") >= taken_in
    assert [case for case in drawn.sealed if case.encode() in history] == []


async def test_the_cases_of_a_worker_that_is_gone_are_run_afresh_by_another(worker, gate, model, store):
    """It is cut off after its tool call, whose file is only in its own home."""
    run = plan(store, [WRITES])
    model.script = hold = Hold(lambda request: request.result is not None)
    async with worker("main", "turns") as rig:
        async with worker("a"):
            two = [WorkerInfo(id=name, host=name, pid=1, lanes=1, trains=False) for name in "ab"]
            with patch("workers.temporal.control.polling", return_value=two):
                evaluation = asyncio.create_task(rig.control.evaluate(run))
                await until(hold.reached.is_set)
        async with worker("b"):
            await evaluation
        hold.release.set()
        assert (await scheduled(rig, run))[0].count("run_episodes") == 1

    [episode] = results.finished(store, run).values()
    assert (episode.passed, episode.stream.rpartition("/")[2]) == (True, "attempt-2")
    assert await run_episode(gate.runtime, run, episode.case, episode.version) == episode


async def test_two_who_run_one_episode_in_one_home_keep_apart_and_the_first_result_stands(gate, model, store):
    [member] = suites.enrol(store, "one", [WRITES])
    model.script = hold = Hold(lambda request: request.result is not None)
    first = asyncio.create_task(run_episode(gate.runtime, "eval", member.case, store.incumbent()))
    await until(hold.reached.is_set)
    second = await run_episode(gate.runtime, "eval", member.case, store.incumbent())
    hold.release.set()
    assert (await first, second.passed, second.stream.rpartition("/")[2]) == (second, True, "attempt-2")
    assert list(store.home.workspaces.iterdir()) == [store.workspaces.live()]


async def test_a_single_worker_needs_no_activity_for_an_episode(worker, store):
    run = plan(store, products(2))
    async with worker("main", "turns") as rig, worker("a"):
        await rig.control.evaluate(run)
        assert (results.count(store, run), (await scheduled(rig, run))[0].count("run_episodes")) == (2, 0)


async def test_a_pause_does_not_hold_the_jobs_of_the_owners_evaluation(gate, store):
    run = plan(store, products(2))
    store.controls.order(PauseSet(paused=True))
    with pytest.raises(JobsWanted) as wanted:
        await evaluations.run(gate.runtime, run, 1, pool=Pool(lanes=1))
    [job] = wanted.value.needed
    await job.do(gate.runtime)
    assert results.count(store, run) == 2


async def test_a_practice_runs_jobs_shrink_to_its_end_and_stay_the_same_across_a_pause(gate, store):
    run = plan(store, products(9))
    store.campaigns.begin(campaign := Campaign(id="campaign", rounds=1))
    store.campaigns.keep(Attempt(id=run, campaign=campaign.id, kind="measure"))

    async def handed_out():
        with pytest.raises(JobsWanted) as wanted:
            await evaluations.run(gate.runtime, run, 1, pool=Pool(lanes=2))
        return [*wanted.value.needed, *wanted.value.ahead]

    first, *others = await handed_out()
    assert [1 + len(job.further) for job in (first, *others)] == [4, 2, 1, 1]
    with patch.object(store.controls, "paused", return_value=True):
        assert len(await first.do(gate.runtime)) == 1
    assert await handed_out() == [first, *others]
    assert [each.case for each in await first.do(gate.runtime)] == [first.case, *first.further]
    assert (await handed_out())[:-1] == others


async def test_an_error_on_another_worker_ends_an_evaluation_with_its_cause(rig, model, store):
    run = plan(store, products(6))
    model.script = lambda request: api_error(401, "authentication_error")
    with pytest.raises(NotReady, match="authentication_error"):
        await rig.control.evaluate(run)
    assert (results.count(store, run), (await scheduled(rig, run))[0].count("run_episodes")) == (0, 4)


async def test_a_spend_cap_met_on_other_workers_pauses_the_trial(rig, store, monkeypatch):
    async def capped(*_, **__):
        raise DailyCapReached("The daily spend cap is reached.")

    monkeypatch.setattr("evals.episodes.jobs.run_episode", capped)
    rig.add_suite("products", products(48))
    change_id = await rig.submit(GOOD)
    await until(lambda: store.changes.get(change_id).paused)
    change = store.changes.get(change_id)
    assert (change.state, change.waits_for) == ("running", "daily_cap")
    assert "run_episodes" in (await scheduled(rig, trial_of(store, change_id)))[0]


async def test_a_cancel_cuts_off_the_episodes_on_other_workers(rig, gate, model, store):
    rig.add_suite("products", products(48))
    model.script = hold = Hold(lambda request: "times" in request.question)
    change_id = await rig.submit(GOOD)
    await until(hold.reached.is_set)
    decisions.close(store, change_id, "cancelled")
    await rig.control.cancel(change_id)
    trial = rig.client.get_workflow_handle(trial_of(store, change_id))
    with pytest.raises(WorkflowFailureError):
        await trial.result()
    ended = await trial.describe()
    hold.release.set()
    assert (ended.status.name, list(ended.raw_description.pending_activities)) == ("CANCELED", [])


async def test_the_agents_own_practice_runs_are_spread_too(rig, store):
    rig.add_suite("products", products(12))
    store.campaigns.begin(campaign := Campaign(id=f"campaign-{store.agent_id}", rounds=1))
    await rig.control.wake_campaign(campaign.id)
    [measured, *_] = await until(
        lambda: [each for each in store.campaigns.attempts(campaign.id) if each.outcome]
    )
    names, _ = await scheduled(rig, campaign.id)
    await rig.control.cancel(campaign.id)
    assert 0 < names.count("run_episodes") <= results.count(store, measured.id)
