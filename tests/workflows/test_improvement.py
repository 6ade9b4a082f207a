"""Changes, end to end, on a real Temporal server and in a real sandbox."""

import json

import pytest
from sqlalchemy import update
from temporalio.client import WorkflowExecutionStatus, WorkflowFailureError

from evals.cases import suites
from evals.gate import threshold
from evals.trial import lifetime
from pawl.store.changes import rollback
from pawl.store.db.schema import spend_totals
from pawl.store.record.chain import ROOT
from pawl.store.record.verify import verify
from tests.support.model_server import Hold, api_error
from tests.support.samples import GOOD, HARMFUL, NOTE, USELESS, kinds, products, questions, sums, tool, until


@pytest.fixture(autouse=True)
def product_suite(store):
    suites.add(store, "products", products())


@pytest.mark.slow
async def test_a_tool_that_the_agent_writes_is_proved_and_adopted(rig, model, store):
    seed = store.incumbent()
    assert await rig.say("What is 12 times 12?") == "The answer is 145."
    model.proposals = [GOOD["tools/multiply.py"]]

    change = await rig.propose()

    assert (change.state, change.tier, change.paths) == ("adopted", "low", ["tools/multiply.py"])
    assert (change.base, change.candidate) == (seed, store.incumbent())
    assert await rig.say("What is 12 times 12?") == "144"
    assert "added tools/multiply.py" in model.requests[-2].last[-1]["text"]
    certificate = json.loads(store.artifacts.get(change.certificate))
    assert certificate["proven"]
    assert "+    return a * b" in certificate["diff"]
    assert certificate["evidence"]["e_value"] >= certificate["evidence"]["threshold"] > 10
    assert verify(store.db).problems == []
    assert (await rig.client.get_workflow_handle(change.id).result())["state"] == "adopted"
    assert [each for each in store.home.workspaces.iterdir() if each.is_dir()] == [store.workspaces.live()]


@pytest.mark.slow
async def test_the_proposer_is_shown_practice_failures_and_nothing_sealed(rig, model, store):
    model.proposals = [GOOD["tools/multiply.py"], USELESS["tools/halve.py"]]
    first = await rig.propose()
    rollback.roll_back(store)
    second = await rig.propose()

    brief = json.loads(store.turns.started(f"{second.id}/proposal", "turn").payload.text)
    practice = questions(store, "products", sealed=False)
    assert {failure["input"] for failure in brief["failures"]} == practice
    assert brief["attempts"] == [
        {
            "goal": "",
            "state": "rolled_back",
            "reason": "Adopted, then rolled back by the owner.",
            "diff": store.changes.diff(first),
        }
    ]
    live_record = json.dumps(
        [event.model_dump(mode="json") for event in store.record.scan(["live", "practice"])]
    )
    assert not any(question in live_record for question in questions(store, "products", sealed=True))
    assert "e_value" not in live_record


@pytest.mark.slow
async def test_build_errors_go_back_to_the_proposer(rig, model, store):
    model.proposals = [tool("times", "return a * b", parameters="a, b"), GOOD["tools/multiply.py"]]

    change = await rig.propose()

    assert (change.state, change.paths) == ("adopted", ["tools/multiply.py"])
    assert (
        "parameter a has no type"
        in [request for request in model.requests if request.from_proposer][1].question
    )


async def test_an_agent_that_passes_everything_proposes_nothing(rig, model):
    rig.add_suite("sums", sums())
    change = await rig.propose(claimed=["sums"])
    assert (change.state, change.candidate) == ("rejected", None)
    assert not any(request.from_proposer for request in model.requests)


@pytest.mark.slow
async def test_a_change_that_does_nothing_is_not_adopted(rig, store):
    seed = store.incumbent()
    change = await rig.improve(USELESS)
    assert (change.state, change.evidence.practice.wins, store.incumbent()) == ("inconclusive", 0, seed)


async def test_f26_an_unchanged_harness_is_rejected_unrun(rig, model):
    change = await rig.improve({})
    assert (change.state, model.requests) == ("rejected", [])
    assert "changes nothing" in change.reason


@pytest.mark.slow
async def test_a_harmful_change_is_rejected_without_spending_error_budget(rig, store):
    rig.add_suite("sums", sums())
    seed = store.incumbent()
    change = await rig.improve(HARMFUL, ["sums"])
    assert (change.state, change.verdict, store.incumbent()) == ("rejected", "worse", seed)
    assert lifetime.current(store, thorough=False).trials == 0


@pytest.mark.slow
async def test_a_gain_that_harms_another_suite_is_rejected(rig, store):
    rig.add_suite("sums", sums(8))
    seed = store.incumbent()
    change = await rig.improve(GOOD | HARMFUL, ["products"])
    assert (change.state, store.incumbent()) == ("rejected", seed)
    assert change.evidence.e_value >= change.evidence.threshold
    assert change.evidence.other_suites["sums"].losses == 8


@pytest.mark.parametrize(
    "path", ["evals/answers.py", "sitecustomize.py", ".git/hooks/pre-commit", "tools/deep/x.py"]
)
async def test_a_path_outside_the_harness_is_denied_unrun(rig, model, store, path):
    change = await rig.improve(GOOD | {path: "print('run')\n"})
    assert (change.state, change.tier, change.candidate) == ("rejected", "denied", None)
    assert path.split("/")[0] in change.reason
    assert model.requests == []


@pytest.mark.slow
async def test_after_a_rollback_the_agent_can_read_what_it_tried(rig, store):
    seed = store.incumbent()
    change = await rig.improve(GOOD)

    assert rollback.roll_back(store).undone == [change.id]

    assert store.incumbent() == seed
    assert await rig.say("What is 12 times 12?") == "The answer is 145."
    listed = await rig.say("call list_changes {}")
    assert (
        listed == f"{change.id} [rolled_back]  (tools/multiply.py): Adopted, then rolled back by the owner."
    )
    assert "+    return a * b" in await rig.say(f'call list_changes {{"id": "{change.id}"}}')


@pytest.mark.slow
async def test_the_agent_starts_a_change_from_a_conversation(rig, model, store):
    model.proposals = [GOOD["tools/multiply.py"]]
    reply = await rig.say('call request_change {"goal": "Learn to multiply.", "surface": "tool"}')
    [requested] = store.changes.all()
    assert requested.id in reply and requested.surface == "tool"
    change = await rig.outcome(requested.id)
    assert (change.state, change.origin, change.goal) == ("adopted", "agent", "Learn to multiply.")


@pytest.mark.slow
@pytest.mark.settings(policy={"propose_only": True})
async def test_a_stale_base_is_rebased_tested_again_and_approved_again(rig, store):
    waiting = await rig.improve(NOTE)
    meanwhile = await rig.approve((await rig.improve(USELESS)).id)
    assert (meanwhile.state, store.changes.certificate(meanwhile)["proven"]) == ("adopted", False)

    rebased = await rig.approve(waiting.id)

    assert (rebased.state, rebased.base) == ("awaiting_approval", meanwhile.candidate)
    assert rebased.candidate != waiting.candidate
    assert rebased.evidence.threshold != waiting.evidence.threshold
    assert (await rig.approve(waiting.id)).state == "adopted"
    assert store.versions.tree(store.incumbent()).keys() >= NOTE.keys() | USELESS.keys()


@pytest.mark.slow
async def test_f23_an_old_export_does_not_undo_what_was_adopted_since(rig, store):
    old = rig.export()
    await rig.approve((await rig.improve(USELESS)).id)
    change = await rig.improve(GOOD, directory=old)
    assert (change.state, change.paths) == ("adopted", ["tools/multiply.py"])
    assert "tools/halve.py" in store.versions.tree(store.incumbent())


@pytest.mark.slow
async def test_f23_two_edits_of_one_file_conflict(rig):
    old = rig.export()
    await rig.approve((await rig.improve(USELESS)).id)
    change = await rig.improve({"tools/halve.py": tool("halve", "return b // 2")}, directory=old)
    assert change.state == "rejected"
    assert "tools/halve.py changed in the live version too" in change.reason


@pytest.mark.slow
async def test_the_ledger_is_charged_before_the_first_sealed_run_and_a_cancel_refunds_nothing(
    rig, model, store
):
    sealed, seed = questions(store, "products", sealed=True), store.incumbent()
    model.script = hold = Hold(lambda request: request.question in sealed)
    change_id = await rig.submit(GOOD)
    await until(hold.reached.is_set)
    assert kinds(store, ROOT).count("trial_charged") == 1

    handle = rig.client.get_workflow_handle(change_id)
    await handle.cancel()

    assert ((await rig.outcome(change_id)).state, store.incumbent()) == ("cancelled", seed)
    with pytest.raises(WorkflowFailureError):
        await handle.result()
    assert (await handle.describe()).status == WorkflowExecutionStatus.CANCELED
    hold.release.set()
    again = await rig.improve(GOOD)
    assert again.state == "adopted"
    assert again.evidence.threshold == threshold(0.1, 2, 0)
    assert lifetime.current(store, thorough=False).trials == 2


PRICED = {"model": "priced", "provider": {"max_tokens": 10}}
PRICES = {"priced": {"input": 1, "output": 10_000}}  # Ten cents a call, whatever is asked.


@pytest.mark.slow
@pytest.mark.settings(**PRICED, spend={"daily_usd": 5, "prices": PRICES}, gate={"parallel": 1})
async def test_a_trial_that_meets_the_spend_cap_pauses_and_resumes_on_the_same_entry(rig, store):
    change_id = await rig.submit(GOOD)
    await until(lambda: store.changes.get(change_id).paused)
    assert store.spend.today_usd() <= 2.5
    assert (store.changes.get(change_id).state, lifetime.current(store, thorough=False).trials) == (
        "running",
        1,
    )

    store.db.execute(update(spend_totals).values(day="2000-01-01"))  # Midnight passes.

    change = await rig.outcome(change_id)
    assert (change.state, change.paused, lifetime.current(store, thorough=False).trials) == (
        "adopted",
        False,
        1,
    )


@pytest.mark.slow
async def test_a_stored_request_whose_signal_was_lost_is_picked_up(rig, store):
    change = store.changes.request("owner", "Anything.", [])
    await rig.control.sweep()
    assert "No edit was proposed" in (await rig.outcome(change.id)).reason


@pytest.mark.slow
async def test_a_brief_outage_is_not_scored_against_either_side(rig, model):
    model.answers(api_error(529, "overloaded_error"), api_error(500, "api_error"))
    change = await rig.improve(GOOD)
    assert change.state == "adopted"
    assert change.evidence.practice.candidate == 1


@pytest.mark.settings(limits={"tool_seconds": 1, "output_bytes": 1_000_000})
@pytest.mark.parametrize(
    ("body", "cause"),
    [("while True: pass", "stopped after 1 seconds"), ("while True: print('x' * 9999)", "bytes of output")],
)
async def test_a_tool_that_hangs_or_floods_is_rejected_with_the_cause(rig, body, cause):
    change = await rig.improve({"tools/multiply.py": tool("multiply", body)})
    assert change.state == "rejected"
    assert cause in change.reason
