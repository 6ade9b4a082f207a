"""A change of weights, end to end, with stand-ins for the trainer's process and for vLLM."""

import asyncio
import contextlib
import json
import os
import signal
import sys
from unittest.mock import AsyncMock

import psutil
import pytest
from typer.testing import CliRunner

from activities.payloads import ChangeRef
from activities.train import TrainActivities
from evals.cases import suites
from evals.cases.case import Case
from pawl.base.errors import BadInput, NotReady
from pawl.base.home import Home
from pawl.cli import app
from pawl.local import training
from pawl.local.training import launch
from pawl.settings.temporal import WorkerSettings
from pawl.settings.weights import Base
from pawl.store.changes import rollback
from pawl.store.record.events import PauseSet
from pawl.store.store import Store
from pawl.store.versions.weights import Adapters
from tests.support import trainer
from tests.support.adapters import MODEL, ON_VLLM, Vllm
from tests.support.histories import save_histories
from tests.support.rig import running_rig
from tests.support.samples import until

FEW = {"vllm": True, "min_examples": 1, "takes": 2}
pytestmark = pytest.mark.settings(
    **ON_VLLM | {"weights": FEW}, gate={"practice_cases": 1}, canary={"shadow_turns": 0}
)


@pytest.fixture
def model():
    server = Vllm()
    yield server
    server.close()


@pytest.fixture(autouse=True)
def stand_in(store, tmp_path, monkeypatch):
    """The model repeats what it is told, so it passes these."""
    suites.add(
        store, "echo", [Case(input=f"Number {n}", target=f"Heard: Number {n}") for n in range(100, 112)]
    )
    monkeypatch.setattr(training, "LIBRARIES", ())
    monkeypatch.setattr(launch, "COMMAND", (sys.executable, "-I", "-S", trainer.__file__, str(tmp_path)))
    monkeypatch.setattr("activities.train.LOOK_SECONDS", 0.02)
    monkeypatch.setattr("activities.fixed_point.ATTEMPTS", 1)
    monkeypatch.setenv("PAWL_HOME", str(store.home.path))
    (tmp_path / "hold").touch()


def request(store):
    return store.changes.advance(store.changes.request("owner", "").id, surface="weights").id


async def started(folder):
    await until((folder / "started").exists)
    facts = json.loads((folder / "started").read_text())
    (folder / "started").unlink()
    return facts


def run(*arguments):
    return CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False).stdout


@pytest.mark.slow
async def test_an_adapter_is_trained_tried_adopted_and_rolled_back(
    rig, store, tmp_path, open_gate, draws, monkeypatch
):
    monkeypatch.setenv("SOME_API_KEY", "not for the trainer")
    await rig.control.enqueue_change(change_id := request(store))
    first = await started(tmp_path)
    assert not {"SOME_API_KEY", "PAWL_HOME"} & first["environment"].keys()
    os.kill(first["pid"], signal.SIGKILL)
    await started(tmp_path)
    (tmp_path / "hold").unlink()

    change = await rig.outcome(change_id)

    assert (change.state, change.tier, change.paths) == ("canary", "high", ["weights.toml"]), change.reason
    assert not list(store.home.workspaces.glob("*/job.json"))
    draws(0)
    assert await rig.say("Hello") == "I know 1 examples."
    draws(0.999)
    assert await rig.say("Hello", "other") == "Heard: Hello"
    assert (await rig.approve(change_id)).state == "adopted"
    assert await rig.say("Hello", "other") == "I know 1 examples."
    for name, value in {"MODEL": MODEL, "WEIGHTS__VLLM": "true"}.items():
        monkeypatch.setenv(f"PAWL_{name}", value)
    [listed] = json.loads(run("weights"))
    assert (listed["version"], listed["in_use"], listed["change"]) == (1, True, change_id)
    assert (listed["base"]["id"], len(listed["episodes"])) == (MODEL, 1)
    assert [len(store.record.read(f"{change_id}/practice-{take}")) for take in (1, 2, 3)] == [1, 1, 0]
    rollback.roll_back(store)
    assert (await rig.say("Hello", "third")) == "Heard: Hello"
    if "PAWL_TEST_SAVE_HISTORIES" in os.environ:
        await save_histories(rig)


@pytest.mark.parametrize("database", ["postgresql"])
async def test_an_adapter_is_trained_in_another_home_and_comes_back_through_the_record(
    temporal, settings, store, real_sandbox, tmp_path
):
    def working(where, *queues):
        chosen = settings.model_copy(update={"worker": WorkerSettings(queues=queues)})
        return running_rig(temporal, chosen, where, real_sandbox, tmp_path)

    there = Store.open(Home(tmp_path / "there", store.home.database_url))
    with contextlib.closing(there.db):
        async with working(store, "turns", "evaluation") as rig, working(there, "training"):
            await rig.control.enqueue_change(change_id := request(store))
            await started(tmp_path)
            folder = f"{change_id}/training"
            assert (there.workspaces.has(folder), store.workspaces.has(folder)) == (True, False)
            (tmp_path / "hold").unlink()
            await until(lambda: store.changes.get(change_id).proposal)
            await rig.control.cancel(change_id)
    adapters = Adapters(store.artifacts)
    assert [bool(adapters.files(each)) for each in adapters.ids()] == [True]


async def test_a_pause_or_a_cancel_ends_the_trainer_and_stores_nothing(gate, settings, store, tmp_path):
    steps, ref = (
        TrainActivities(gate.runtime, settings.gate, settings.weights, AsyncMock()),
        ChangeRef(change=request(store)),
    )
    await steps.plan_practice(ref)
    practice = next(each for each in store.cases.members("echo") if not each.sealed)
    await gate.episode(suites.load(store, practice.case)[0])

    async def interrupted(by):
        task = asyncio.create_task(steps.train(ref))
        pid = (await started(tmp_path))["pid"]
        await until(lambda: "50% done" in store.changes.get(ref.change).reason)
        by(task)
        [ended] = await asyncio.gather(task, return_exceptions=True)
        assert not psutil.pid_exists(pid)
        return ended

    assert (await interrupted(lambda _: store.controls.order(PauseSet(paused=True)))).unfinished
    store.controls.order(PauseSet(paused=False))
    assert isinstance(await interrupted(lambda task: task.cancel()), asyncio.CancelledError)
    assert (
        await interrupted(lambda _: store.changes.conclude(ref.change, "cancelled", "No."))
    ).state == "cancelled"
    assert Adapters(store.artifacts).ids() == []


async def test_an_adapter_is_trained_anew_if_a_secret_in_its_examples_is_set_meanwhile(
    gate, settings, store, tmp_path
):
    steps, ref = (
        TrainActivities(gate.runtime, settings.gate, settings.weights, AsyncMock()),
        ChangeRef(change=request(store)),
    )
    await steps.plan_practice(ref)
    case, _ = suites.load(store, next(each.case for each in store.cases.members("echo") if not each.sealed))
    await gate.episode(case)
    task = asyncio.create_task(steps.train(ref))
    await started(tmp_path)
    store.vault.put("door", case.input, ["tool:door"])
    (tmp_path / "hold").unlink()
    assert ((await task).unfinished, Adapters(store.artifacts).ids()) == (True, [])
    assert not (await steps.train(ref)).unfinished


async def test_what_cannot_be_trained_is_refused_before_any_work(
    gate, settings, store, model, tmp_path, monkeypatch
):
    with pytest.raises(NotReady, match="The model is hosted"):
        await asyncio.to_thread(run, "train")
    monkeypatch.setenv("PAWL_WEIGHTS__VLLM", "true")
    monkeypatch.setenv("PAWL_GATE__STARTER", "false")
    with pytest.raises(BadInput, match="too little to train on: it takes 16"):
        await asyncio.to_thread(run, "train")
    assert ".gguf" in training.why_unavailable(Base(name="m.gguf", id="m.gguf", embedded=True))
    assert store.changes.all() == []

    steps, ref = (
        TrainActivities(gate.runtime, settings.gate, settings.weights, AsyncMock()),
        ChangeRef(change=request(store)),
    )
    await steps.plan_practice(ref)
    await steps.train(ref)
    assert "too little" in store.changes.get(ref.change).reason
    monkeypatch.setattr(training, "LIBRARIES", ("absent",))
    ref = ChangeRef(change=request(store))
    assert await steps.plan_practice(ref) is None
    await steps.train(ref)
    assert "needs absent" in store.changes.get(ref.change).reason
    assert (model.requests, (tmp_path / "started").exists()) == ([], False)
