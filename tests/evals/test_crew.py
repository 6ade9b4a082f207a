"""One run's episodes on several workers, each with a home of its own."""

import asyncio
import contextlib
import json
from datetime import timedelta

import pytest

from evals.cases import suites
from evals.cases.case import Case
from evals.episodes import crew, evaluations, plans, results
from evals.episodes.episode import run_episode
from evals.gate import Ledger
from pawl.base.errors import ModelDenied
from pawl.base.home import Home
from pawl.store.roster import Member, Roster
from pawl.store.store import Store
from sandbox.protocol import Command, run
from tests.support.model_server import Hold, api_error
from tests.support.samples import products, questions, tool, until
from workers import episode_throttle
from workers.wiring import make_runtime

WRITES = Case(
    input=f"call shell {json.dumps({'command': 'cp given made'})}",
    files={"given": "milk"},
    checks=[{"type": "workspace", "outputs": ["made"], "command": "cat made", "stdout": "milk"}],
)


@pytest.fixture
def host(settings, store, real_sandbox, tmp_path, monkeypatch):
    """`host(name)` is a runtime that shares only the record."""
    for name in ("LOOK_SECONDS", "IDLE_SECONDS", "ALONE_SECONDS"):
        monkeypatch.setattr(crew, name, 0.04)
    with contextlib.ExitStack() as stack:

        def make(name):
            home = Home(tmp_path / name, store.home.database_url)
            home.path.mkdir()
            if not store.db.is_postgresql:
                home.database.symlink_to(store.home.database)
            stack.callback((there := Store.open(home)).db.close)
            return make_runtime(settings, there, real_sandbox)

        yield make


@contextlib.asynccontextmanager
async def lending(runtime, name, lanes=1):
    """It stays in the roster afterwards, as a worker that died does."""
    member = Member(id=name, host=name, pid=1, queues=("evaluation",), lanes=lanes)
    Roster(runtime.store.db).sign(member)
    serving = asyncio.create_task(crew.Lanes(runtime, name, lanes).serve())
    try:
        yield
    finally:
        serving.cancel()
        await asyncio.wait([serving])


def plan(store, cases):
    members = suites.enrol(store, "some", cases)
    plans.save(
        store, "eval", evaluations.Evaluation(version=store.incumbent(), cases=[m.case for m in members])
    )


@pytest.fixture(autouse=True)
def never_lapsing(monkeypatch):
    monkeypatch.setattr("pawl.store.roster.LAPSE_SECONDS", 600)


@pytest.mark.settings(gate={"parallel": 1})
async def test_a_trial_takes_its_evidence_in_the_order_drawn_whatever_finishes_first(
    gate, host, model, store
):
    gate.add_suite("products", products(48))
    sealed = questions(store, "products", True)
    model.script = hold = Hold(lambda request: request.question in sealed)
    patchy = {"tools/multiply.py": tool("multiply", "return a * b + (a % 7 == 0)")}
    async with lending(host("a"), "a"), lending(host("b"), "b"):
        attempt = asyncio.create_task(gate.attempt(patchy))
        await until(hold.reached.is_set)
        [running] = store.changes.all("running")
        drawn = gate.plan(running)
        await until(lambda: sum(each.case in drawn.sealed for each in gate.episodes(running)) >= 4)
        assert store.changes.get(running.id).evidence.sealed.cases == 0
        hold.release.set()
        change = await attempt

    scores = {(each.case, each.version): each.score for each in gate.episodes(change)}
    alone = Ledger().open(drawn.practice, drawn.sealed, drawn.seed)
    while asked := alone.ask():
        alone.tell(asked, scores[asked.case, getattr(drawn, asked.side)])
    assert (change.state, change.evidence.curve) == ("adopted", list(alone.report().curve))
    assert 0 < change.evidence.sealed.wins < change.evidence.sealed.cases
    assert not crew._offers(store).all()
    taken_in = change.evidence.practice.cases + change.evidence.sealed.cases
    assert len(results.kept(gate.runtime, drawn.incumbent, timedelta(days=1))) == taken_in


async def test_a_worker_that_is_not_in_the_roster_takes_nothing_as_others_would_run_it_too(gate, store):
    job = crew.Job(run="eval", case="any", versions=(store.incumbent(),))
    crew.Crew(gate.runtime, "eval", 1)._offer([job])
    crew.Lanes(gate.runtime, "unsigned", 1)._look()
    assert crew._offers(store).get("eval").holders == {}


async def test_the_cases_of_a_worker_that_died_are_run_afresh_by_another(gate, host, model, store):
    """It is cut off after its tool call, whose file is only in its own home."""
    plan(store, [WRITES])
    model.script = hold = Hold(lambda request: request.result is not None)
    second = host("b")
    Roster(store.db).sign(Member(id="idle", host="", pid=1, queues=("evaluation",), lanes=1))
    async with lending(host("a"), "a"):
        evaluation = asyncio.create_task(evaluations.run(gate.runtime, "eval", 1))
        await until(hold.reached.is_set)
    Roster(store.db).leave("a")
    async with lending(second, "b"):
        await evaluation
    hold.release.set()

    [episode] = results.finished(store, "eval").values()
    assert (episode.passed, episode.stream.rpartition("/")[2]) == (True, "attempt-2")
    assert await run_episode(gate.runtime, "eval", episode.case, episode.version) == episode


async def test_two_who_run_one_episode_in_one_home_keep_apart_and_the_first_result_stands(gate, model, store):
    [member] = suites.enrol(store, "one", [WRITES])
    model.script = hold = Hold(lambda request: request.result is not None)
    first = asyncio.create_task(run_episode(gate.runtime, "eval", member.case, store.incumbent()))
    await until(hold.reached.is_set)
    second = await run_episode(gate.runtime, "eval", member.case, store.incumbent())
    hold.release.set()
    assert (await first, second.passed, second.stream.rpartition("/")[2]) == (second, True, "attempt-2")
    assert list(store.home.workspaces.iterdir()) == [store.workspaces.live()]


async def test_an_error_on_another_worker_reaches_the_driver_and_ends_the_offer(gate, host, model, store):
    plan(store, products(2))
    model.script = lambda request: api_error(401, "authentication_error")
    async with lending(host("a"), "a"), lending(host("b"), "b"):
        with pytest.raises(ModelDenied):
            await evaluations.run(gate.runtime, "eval", 1)
    assert (results.count(store, "eval"), crew._offers(store).all()) == (0, {})


async def test_a_message_holds_episodes_back_and_never_for_long(store, real_sandbox, monkeypatch):
    monkeypatch.setattr(episode_throttle, "RIGHT_OF_WAY_SECONDS", 600)
    monkeypatch.setattr(episode_throttle, "LONGEST_WAIT_SECONDS", 600)
    sandbox = episode_throttle.Throttled(real_sandbox, store)
    store.turns.receive("main", "Hello", None)
    waiting = asyncio.create_task(run(sandbox, Command(("true",))))
    monkeypatch.setattr(episode_throttle, "LOOK_SECONDS", 0.01)
    await asyncio.sleep(0)
    monkeypatch.setattr(episode_throttle, "LONGEST_WAIT_SECONDS", 0.05)
    assert (await run(sandbox, Command(("true",)))).exit_code == 0
    assert not waiting.done()
    store.turns.stop("main")
    assert (await waiting).exit_code == 0
