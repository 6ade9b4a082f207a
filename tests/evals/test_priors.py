import json
from dataclasses import replace

from benchmarks.priors.lives import RULES, live
from benchmarks.priors.worlds import WORLDS
from evals.weaknesses import priors
from evals.weaknesses.priors import Outcome
from pawl.base.messages import ModelResponse, Usage
from pawl.store.changes.evidence import Evidence
from pawl.store.changes.rollback import roll_back
from pawl.store.changes.weaknesses import Weakness
from pawl.store.record.events import ModelCalled, TurnFailed
from tests.support.record import adopt


def weakness(name="w", kind="failing_cases", **fields):
    return Weakness(
        **{"id": name, "kind": kind, "summary": "", "goal": "", "weight": 1, "cases": ["a"], **fields}
    )


def first(past, *weaknesses):
    best = priors.order(past, weaknesses)[0]
    return best.weakness.id, best.surface


def test_what_fixed_a_kind_of_weakness_is_tried_first_on_that_kind():
    past = [
        Outcome(
            "c",
            kind,
            surface,
            "adopted" if (kind, surface) in (("waste", "loop"), ("complaint", "note")) else "no_gain",
        )
        for kind in ("waste", "complaint")
        for surface in ("tool", "note", "loop")
    ] * 3
    assert first([], weakness(kind="waste")) == ("w", "tool")
    assert first([], weakness(surfaces=["compaction"])) == ("w", "compaction")
    assert first(past, weakness(kind="waste")) == ("w", "loop")
    assert first(past, weakness(kind="complaint")) == ("w", "note")
    assert first([], weakness("light"), weakness("heavy", weight=2))[0] == "heavy"
    assert priors.order(past, [weakness("a"), weakness("b")]) == priors.order(
        past, [weakness("b"), weakness("a")]
    )


def test_of_two_surfaces_that_work_alike_the_cheaper_comes_first():
    past = [
        Outcome("c", "failing_cases", surface, "adopted", tokens=1000) for surface in ("tool", "note")
    ] * 3
    dear = [replace(each, tokens=50_000) if each.surface == "tool" else each for each in past]
    assert (first(past, weakness())[1], first(dear, weakness())[1]) == ("tool", "note")


def test_a_weakness_is_given_up_until_its_evidence_is_new():
    past = []
    while attempts := priors.order(past, [weakness()]):
        past.append(Outcome("c", "failing_cases", attempts[0].surface, "worse", "w", frozenset("a")))
    assert len(past) == priors.TRIES_OF_A_WEAKNESS and past[0].surface != past[1].surface
    assert not priors.order(past, [weakness(cases=["a", "b"])])
    assert priors.order(past, [weakness(cases=["b"])])
    outages = [replace(each, result="stopped") for each in past]
    assert priors.order(outages, [weakness()]) == priors.order([], [weakness()])
    assert {each.surface for each in priors.order([], [weakness()], ["note"])} == {"note"}


def test_outcomes_hold_how_changes_ended_and_nothing_of_their_trials(store):
    def spend(stream, scope, tokens):
        store.record.open_stream(stream, scope)
        response = ModelResponse(content=[], stop="done", usage=Usage(input_tokens=tokens))
        call = {"turn": "t", "round": 0, "model": "m", "request": "", "fingerprint": "", "seconds": 1}
        store.record.append(stream, ModelCalled(**call, response=response, cost_usd=tokens / 1000))

    def end(state, **fields):
        change = store.changes.request("agent", "goal")
        store.changes.conclude(
            change.id, state, "Why.", **{"weakness": weakness(), "surface": "note", **fields}
        )
        return change.id

    lost = end("rejected", verdict="worse", evidence=Evidence(model="m", e_value=7.77))
    for name, scope, tokens in [
        ("proposal", "practice", 400),
        ("2/proposal", "practice", 200),
        ("trial-1/a/v", "sealed", 777),
        ("trial-1/b/v", "practice", 777),
    ]:
        spend(f"{lost}/{name}", scope, tokens)
    end("inconclusive", verdict="inconclusive")
    end("rejected", proposal="artifact", base=store.incumbent(), candidate=store.incumbent())
    end("rejected", verdict="better")
    spend(stream := f"{end('failed')}/proposal", "practice", 0)
    store.record.append(stream, TurnFailed(turn="t", cause="ceiling", reason=""))
    end("failed")
    end("inconclusive", source="/the/owner/wrote/it")
    adopt(store)
    adopt(store)
    roll_back(store, store.anchor())
    store.changes.request("agent", "still open")

    past = priors.outcomes(store)
    assert [each.result for each in past] == [
        "worse",
        "no_gain",
        "did_not_build",
        "turned_down",
        "no_edit",
        "stopped",
        "rolled_back",
        "adopted",
    ]
    note, tool = priors.table(past)
    assert (note["tried"], note["mean_proposal_tokens"], note["mean_proposal_usd"]) == (5, 120, 0.12)
    assert (tool["surface"], tool["adopted"], tool["rolled_back"]) == ("tool", 1, 1)
    told = priors.summary(past, weakness())
    assert (
        len(told["on_this_weakness"]) == 5
        and "77" not in json.dumps(told)
        and "change-" not in json.dumps(told)
    )
    assert priors.summary(past, weakness("other", "waste")) == {}


def test_in_simulation_priors_save_proposals_where_there_is_something_to_learn():
    with_priors, without = (
        [live(WORLDS["by kind"], RULES[rule], seed, 30) for seed in range(4)]
        for rule in ("priors", "uniform")
    )
    assert sum(each.proposals for each in with_priors) < sum(each.proposals for each in without)
    assert sum(each.adoptions for each in with_priors) >= sum(each.adoptions for each in without)
