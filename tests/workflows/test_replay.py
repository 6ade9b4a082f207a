"""Histories that a release left open must replay in every later one.

Never edit or remove a saved history. To add a set, run this file with PAWL_TEST_SAVE_HISTORIES=NAME.
"""

import json
import os

import pytest
from temporalio.client import WorkflowHistory
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Replayer
from temporalio.workflow import NondeterminismError

from pawl.store.changes import rollback
from pawl.store.record.events import PauseSet
from tests.support.histories import FOLDER, save_histories
from tests.support.model_server import Hold, api_error
from tests.support.samples import GOOD, NOTE, USELESS, products, until
from tests.support.schedules import add_task, reports
from workers.wiring import WORKFLOWS

SAVED = sorted(FOLDER.glob("*/*.json"))


async def replay(text):
    saved = json.loads(text)
    history = WorkflowHistory.from_json(saved["id"], {"events": saved["events"]})
    await Replayer(workflows=WORKFLOWS, data_converter=pydantic_data_converter).replay_workflow(history)


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
async def test_a_saved_history_replays(path):
    await replay(path.read_text())


def test_every_workflow_has_a_saved_history():
    assert {path.stem.partition("-")[0] for path in SAVED} == {workflow.__name__ for workflow in WORKFLOWS}


async def test_a_history_with_another_step_does_not_replay():
    text = next(path for path in SAVED if path.stem.startswith("Improvement")).read_text()
    with pytest.raises(NondeterminismError):
        await replay(text.replace('"plan_baseline"', '"another_step"'))


@pytest.mark.skipif("PAWL_TEST_SAVE_HISTORIES" not in os.environ, reason="only run to add histories")
async def test_save_histories(rig, model, store):
    rig.add_suite("products", products())
    model.answers(api_error(401, "authentication_error"))
    await rig.ending(await rig.send("This turn fails."))
    for _ in range(2):
        await rig.say("call list_changes {}")
    model.proposals = [GOOD["tools/multiply.py"]]
    await rig.propose()
    rollback.roll_back(store)
    store.controls.order(PauseSet(paused=True))
    held = await rig.submit({})
    await until(lambda: store.changes.get(held).paused)
    store.controls.order(PauseSet(paused=False))
    await rig.control.sweep()
    waiting = await rig.improve(NOTE)
    await rig.approve((await rig.improve(USELESS)).id)
    await until(lambda: len(store.watches.of(waiting.id)) == 2)
    assert (await rig.approve(waiting.id)).state == "adopted"
    rollback.roll_back(store)
    high = await rig.improve(GOOD | {"prompts/system.md": "Be brief."})
    assert (await rig.approve(high.id)).state == "adopted"
    rollback.roll_back(store)
    model.script = hold = Hold(lambda request: True)
    cancelled = await rig.submit(GOOD)
    await until(hold.reached.is_set)
    await rig.control.cancel(cancelled)
    await rig.outcome(cancelled)
    add_task(store, command="echo hello", after="1s")
    await rig.control.sweep()
    await until(lambda: reports(store))
    await rig.say("Are you there?")
    await save_histories(rig)
