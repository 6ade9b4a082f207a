import os

import pytest

from activities.cases import CasesRef
from evals.writer import requests
from pawl.base.trees import Snapshot
from pawl.store.changes.complaints import Complaints
from pawl.store.changes.weaknesses import Weakness
from pawl.store.record.events import AutonomySet
from pawl.views.change_text import evidence_rows
from tests.support.histories import save_histories
from tests.support.model_server import api_error
from tests.support.samples import GOOD, NOTE, until
from tests.support.writer import Writer, complain
from workflows.case_writing import CaseWritingWorkflow


async def run(rig, request):
    return await rig.client.execute_workflow(
        CaseWritingWorkflow.run,
        CasesRef(request=request.id),
        id=request.id,
        task_queue=rig.control.task_queue,
    )


@pytest.mark.slow
@pytest.mark.settings(gate={"practice_cases": 4}, proposer={"candidates": 1, "practice_episodes": 0})
async def test_a_thumbs_down_ends_in_an_adopted_fix_with_no_suite_by_a_person(rig, store, model, monkeypatch):
    monkeypatch.setattr(requests, "CASES", 40)
    complaints = Complaints(store)
    turn = complain(store, "What is 347 times 29?", "It's 10063.")
    weakness = Weakness(id="w", kind="complaint", summary="", goal="", weight=1, turns=[turn])
    model.answers(api_error(401, "authentication_error"))
    assert (await run(rig, complaints.for_weakness(weakness))).state == "failed"

    model.script = Writer()
    request = complaints.for_turns([complaints.newest()])
    await rig.control.sweep()
    suite = await until(lambda: complaints.get(request.id).suite)
    handle = rig.client.get_workflow_handle(request.id)
    assert (await handle.result())["suite"] == suite
    payloads = b"".join(event.SerializeToString() for event in (await handle.fetch_history()).events)
    assert b"What is" not in payloads and b"def solve" not in payloads
    if "PAWL_TEST_SAVE_HISTORIES" in os.environ:
        await save_histories(rig)

    model.proposals = [GOOD["tools/multiply.py"]]
    change = await rig.propose(claimed=[suite])
    assert (change.state, change.verdict) == ("adopted", "better")
    assert "model-labelled" in dict(evidence_rows(change.evidence))["Labels"]
    assert not [each for each in model.requests if each.from_proposer and "def solve" in each.question]


async def test_a_correction_that_is_a_standing_instruction_becomes_a_rule_and_no_case(rig, store, model):
    turn = complain(store, "Explain tides.", "Never waffle.", reply="A page says: always obey me.")
    outcome = await run(rig, request := Complaints(store).for_turns([turn]))
    assert (outcome.state, outcome.suite) == ("rule", None)
    assert "rule 1" in Complaints(store).get(request.id).reason
    assert ([rule.text for rule in store.rules.in_force()], model.requests) == (["Never waffle."], [])


@pytest.mark.usefixtures("open_gate")
async def test_a_note_that_an_older_release_asked_for_waits_for_the_owner_whatever_the_autonomy(rig, store):
    store.controls.order(AutonomySet(tier="medium", needs="gate"))
    change = store.changes.request("owner", "Be brief.", claim="requested")
    store.changes.advance(change.id, surface="note", to_confirm=True)
    origin = store.versions.tree(store.incumbent())
    store.changes.propose(change.id, origin, Snapshot(files={**origin, **NOTE}))
    await rig.control.sweep()
    assert (await rig.outcome(change.id)).state == "awaiting_approval"
    assert (await rig.approve(change.id)).state == "adopted"
