"""The short form of the chaos benchmark, and a planted violation for each of its checks."""

import json
import random
import subprocess
import sys
import urllib.request
from dataclasses import replace

import psutil
import pytest
from sqlalchemy import update

from benchmarks.chaos import checks, faults, script
from benchmarks.chaos.disk import full
from benchmarks.chaos.model import TOKENS_A_CALL, Bill, Misbehaviour, Model
from benchmarks.chaos.result import Result, Strike
from benchmarks.chaos.terms import Terms
from benchmarks.chaos.traffic import Sent
from pawl.agent.prompts.reading import READER
from pawl.settings.spend import SpendSettings
from pawl.store.changes import adoption, rollback
from pawl.store.conversations.turns import conversation_stream
from pawl.store.db.schema import agent, payloads
from pawl.store.record.chain import ROOT
from pawl.store.record.events import EpisodeScored, Replied, ToolFinished, TurnFailed, VersionAdopted
from pawl.store.record.events.memory import Heard
from pawl.store.spend.ledger import Reservation
from sandbox.protocol import Command
from tests.sandbox.support import REPOSITORY
from tests.support.postgres import find_programs

MAIN, REPLY = conversation_stream("main"), f"Answer to m1. {script.WORKED}"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="It needs Linux namespaces.")
@pytest.mark.timeout(600)
def test_one_fault_of_each_kind_breaks_no_promise(tmp_path):
    database, count = ("postgres", 8) if find_programs() else ("sqlite", 7)
    options = [
        f"--database={database}",
        f"--faults={count}",
        "--gap=1",
        "--workers=1",
        f"--out={tmp_path}/out",
    ]
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.chaos", *options], cwd=REPOSITORY, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    result = json.loads((tmp_path / "out" / database / "result.json").read_text())
    assert len({each["kind"] for each in result["struck"]}) == count
    counts = result["counts"]
    assert counts["Messages"]["told of a failure: the cap"] and counts["Changes"]


@pytest.fixture
def sent(store):
    """Acknowledged, with its tool's effect, and not answered yet."""
    text = script.message("m1", acts=True)
    effect(store, "once\n")
    return Sent("m1", "main", text, acknowledged=True, turns={store.turns.receive("main", text, "m1")})


def effect(store, lines):
    (folder := store.workspaces.live() / script.EFFECTS).mkdir(exist_ok=True)
    (folder / "m1").write_text(lines)


def answer(store, sent, text=REPLY):
    [turn] = sent.turns
    return store.turns.end(MAIN, Replied(turn=turn, text=text))


def found(store, sent, heard=()):
    outcomes = checks.outcomes(store, [sent])
    return " ".join(checks.lost(outcomes, heard)), " ".join(checks.twice(outcomes, heard))


def test_a_message_is_lost_until_its_sender_has_an_answer(store, sent):
    assert "not in the record" in found(store, replace(sent, text="Never stored."))[0]
    assert found(store, replace(sent, text="Refused.", acknowledged=False, turns=set())) == ("", "")
    assert "never answered" in found(store, sent)[0]
    answer(store, sent)
    assert found(store, sent) == ("", "")
    assert "does not answer it" in found(store, replace(sent, name="m2"))[0]
    assert "still owed" in found(store, replace(sent, conversation=None))[0]
    effect(store, "")
    assert "left no effect" in found(store, sent)[0]


def test_a_failure_that_is_told_is_no_loss(store, sent):
    [turn] = sent.turns
    store.turns.end(MAIN, TurnFailed(turn=turn, cause="outage", reason="No model."))
    assert found(store, replace(sent, conversation=None), [("a", "No model.")]) == ("", "")


def test_a_second_turn_ending_effect_or_delivery_is_seen(store, sent):
    ending, hooked = answer(store, sent), replace(sent, conversation=None)
    assert found(store, hooked, [("a", REPLY), ("a", REPLY), ("b", "A notice.")]) == ("", "")
    assert "under a new id" in found(store, hooked, [("a", REPLY), ("b", REPLY)])[1]
    assert "was told 'Other.'" in found(store, replace(sent, told="Other."))[1]
    effect(store, "once\nonce\n")
    assert "took effect 2 times" in found(store, sent)[1]
    store.turns.receive("main", sent.text, "another id")
    assert "2 turns and 1 endings" in found(store, sent)[1]
    store.record.append(MAIN, ending)
    assert "2 endings" in found(store, sent)[1]


def test_a_reading_that_is_lost_or_doubled_is_seen(store):
    text = script.message("m1", acts=False)
    turn = store.turns.receive("main", text, "m1", typed_chars=len(text))
    assert checks.misread(store) == []
    store.unheard.remove(*store.unheard.all())
    assert "0 times" in checks.misread(store)[0]
    store.record.append(MAIN, Heard(turn=turn, label="request"))
    assert checks.misread(store) == []
    store.unheard.add_message(turn)
    assert "2 times" in checks.misread(store)[0]


def test_a_reading_is_billed_and_neither_acts_nor_uses_up_a_fault():
    said = [{"role": "user", "content": [{"type": "text", "text": script.message("m1", acts=True)}]}]
    turn = {"messages": said, "max_tokens": TOKENS_A_CALL}
    reading = {**turn, "system": [{"text": READER}]}
    assert [script.respond(each)["type"] for each in (turn, reading)] == ["tool_use", "text"]
    model, fault = Model(Bill(cap_usd=1)), Misbehaviour("truncate", 1, random.Random(0))
    model.arm(fault)
    try:
        for request, struck in ((reading, False), (turn, True)):
            with urllib.request.urlopen(model.url, json.dumps(request).encode()) as response:
                assert b"stop_reason" not in response.read() and fault.struck.is_set() == struck
    finally:
        model.server.shutdown()
        model.server.server_close()
    assert model.bill.usd == 0.02


def proved(store):
    base, change = store.incumbent(), store.changes.request("owner", "")
    candidate = store.versions.commit({**store.versions.tree(base), "tools/a.py": ""}, base, change.id)
    return store.changes.advance(change.id, base=base, candidate=candidate, tier="low", verdict="better")


def move(store, version):
    store.db.execute(update(agent).values(incumbent=version))


def announce(store, change):
    store.record.append(
        ROOT, VersionAdopted(version=change.candidate, replaced=change.base, change=change.id)
    )


@pytest.mark.parametrize(
    "half",
    [
        lambda store, change: move(store, change.candidate),
        lambda store, change: (move(store, change.candidate), announce(store, change)),
        lambda store, change: store.changes.conclude(change.id, "adopted", ""),
        lambda store, change: (adoption.adopt(store, change.id), announce(store, change)),
        lambda store, change: (adoption.adopt(store, change.id), move(store, change.base)),
    ],
)
def test_any_part_of_an_adoption_without_the_rest_is_seen(store, half):
    assert adoption.adopt(store, proved(store).id).state == "adopted"
    rollback.roll_back(store)
    change = proved(store)
    assert checks.half_adoptions(store) == []
    half(store, change)
    assert checks.half_adoptions(store)


def test_a_stuck_change_and_a_stale_mirror_are_seen(store):
    change = proved(store)
    assert "is stuck" in next(checks.unfinished(store, Bill(cap_usd=0)))
    store.changes.advance(change.id, paused=True)
    assert not any(checks.unfinished(store, Bill(cap_usd=0)))
    assert "is stuck" in next(checks.unfinished(store, Bill(cap_usd=1)))
    move(store, change.candidate)
    assert "git mirror" in next(checks.unfinished(store, Bill(cap_usd=0)))


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
async def test_a_running_sandbox_and_a_left_workspace_are_seen(store, real_sandbox):
    def leaks():
        return set(checks.leaks(store, psutil.Process()))

    before = leaks()
    async with real_sandbox.start(Command(("sh", "-c", "echo; exec sleep 9999"))) as process:
        await process.read_line()
        new = " ".join(leaks() - before)
        assert "bwrap" in new and "sleep 9999" in new.replace("', '", " ")
    assert leaks() == before
    store.workspaces.scratch("change-1/episode")
    assert "throw-away workspace" in " ".join(leaks() - before)


def test_an_episode_that_is_scored_on_a_cut_off_call_is_seen(store):
    store.record.open_stream("episode", "sealed")
    store.record.append(
        "episode", ToolFinished(turn="", round=0, call_id="", name="", content="", failure="interrupted")
    )
    assert not any(checks.scored_outages(store))
    store.record.append("episode", EpisodeScored(case="", score=0))
    assert "was scored" in next(checks.scored_outages(store))


def test_a_call_past_the_cap_or_outside_the_ledger_is_seen(store):
    bill = Bill(cap_usd=0.01)
    bill.charge(TOKENS_A_CALL)
    assert "ledger has only $0.00" in next(checks.overspend(store, bill))
    store.spend.reserve(Reservation.of(0.02, "chat", "scripted", MAIN), SpendSettings())
    assert not any(checks.overspend(store, bill))
    bill.charge(TOKENS_A_CALL)
    assert "under a cap of $0.01" in next(checks.overspend(store, bill))


def test_a_broken_record_is_seen(store, pawl):
    store.db.execute(update(payloads).values(body=b"{}"))
    assert "was altered" in checks.unverified(pawl.run("verify", "--json", status=1))[0]


def test_a_run_passes_only_if_every_fault_struck_and_nothing_was_violated():
    strike, terms = Strike(kind="429", in_turn=True, in_change=True), Terms(database="sqlite", faults=1)
    sound = Result(terms=terms, struck=[strike], counts={}, violations={"lost": []})
    flawed = [sound.model_copy(update=flaw) for flaw in ({"struck": []}, {"violations": {"lost": ["m1"]}})]
    assert [each.passed for each in (sound, *flawed)] == [True, False, False]


def test_the_seed_decides_the_faults():
    first, again, other = (faults.plan(Terms(database="postgres", seed=seed)) for seed in (1, 1, 2))
    assert first == again != other
    assert {each.kind for each in first} == set(faults.KINDS)


def test_no_disk_but_its_own_is_filled(tmp_path):
    with pytest.raises(ValueError, match="not the benchmark's own"), full(tmp_path):
        pass
