"""The promise itself. Expectations are computed exactly, over every outcome, so no test here is a sample."""

import itertools
import math
from collections.abc import Sequence
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evals.gate import Ledger, threshold
from evals.gate.effort import DEFAULT, THOROUGH, Effort
from evals.gate.evidence import Evidence, fewest_cases
from evals.gate.pairs import Pairs
from evals.gate.sealed import SealedTest

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
differences = st.sampled_from([-1.0, 0.0, 1.0]) | st.floats(-1, 1)
# What the screen saw steers the bets: nothing, or a sweep that calls for the highest stakes.
SWEEP = Pairs(cases=20, wins=20, candidate=20, lead=20, squares=20)
openings = st.tuples(st.sampled_from([Pairs(), SWEEP]), st.sampled_from([DEFAULT, THOROUGH]))
thresholds = st.floats(1.1, 200)
ROUNDING = 1e-9


def evidence_at_stop(outcomes: Sequence[float], goal: float, opening: tuple[Pairs, Effort]) -> float:
    practice, effort = opening
    test = SealedTest([str(i) for i in range(len(outcomes))], goal, practice, effort, Random(0))
    for difference in outcomes:
        test.add(max(0.0, -difference), max(0.0, difference))
        assert test.evidence.value > 0
        if test.stop():
            break
    return test.evidence.value


@quick
@given(st.floats(0.01, 1), st.floats(0.01, 1), st.floats(0, 1), thresholds, openings)
def test_evidence_averages_at_most_one_on_independent_cases_with_no_gain(win, loss, disagree, goal, opening):
    chances = {win: disagree * loss / (win + loss), -loss: disagree * win / (win + loss), 0.0: 1 - disagree}
    mean = sum(
        math.prod(chances[difference] for difference in outcomes) * evidence_at_stop(outcomes, goal, opening)
        for outcomes in itertools.product(chances, repeat=5)
    )
    assert mean <= 1 + ROUNDING


@quick
@given(st.lists(differences, min_size=1, max_size=5), thresholds, openings)
def test_evidence_averages_at_most_one_over_the_orders_of_a_fixed_set_with_no_gain(outcomes, goal, opening):
    if sum(outcomes) > 0:
        outcomes = [-difference for difference in outcomes]
    values = [evidence_at_stop(order, goal, opening) for order in itertools.permutations(outcomes)]
    assert sum(values) / len(values) <= 1 + ROUNDING


@quick
@given(st.lists(st.tuples(st.floats(0, 100), differences), min_size=1, max_size=30))
def test_no_bet_can_bankrupt_the_evidence(rounds):
    evidence = Evidence(len(rounds))
    for bet, difference in rounds:
        evidence.settle(bet, difference)
        assert evidence.value > 0


@quick
@given(st.floats(0.001, 0.5), st.lists(st.booleans(), min_size=1, max_size=50))
def test_a_life_spends_at_most_alpha_however_thorough_is_switched(alpha, switches):
    life = itertools.islice(itertools.cycle(switches), 2000)
    assert sum(1 / threshold(alpha, t, 0, thorough) for t, thorough in enumerate(life, 1)) <= alpha


def test_thorough_asks_for_more_evidence_until_the_first_proof():
    assert threshold(0.1, 9, 0, thorough=True) > threshold(0.1, 9, 0)
    assert threshold(0.1, 9, 1, thorough=True) == threshold(0.1, 9, 1)


def test_each_better_verdict_earns_budget():
    assert threshold(0.1, 9, 3) == pytest.approx(threshold(0.1, 9, 0) / 4)


@pytest.mark.parametrize("trials", [0, 3, 40])
def test_the_smallest_set_that_is_charged_can_be_proved(trials):
    ledger = Ledger(trials=trials)
    size = fewest_cases(threshold(0.1, trials + 1, 0))
    trial = ledger.open([], [f"s{i}" for i in range(size)])
    while run := trial.ask():
        trial.tell(run, float(run.side == "candidate"))
    assert trial.verdict == "better"


def test_sealed_order_ignores_kept_scores_and_treats_all_cases_alike():
    sealed = ["a", "b", "c", *(f"s{i}" for i in range(9))]
    known = {"a": 0.0, "b": 1.0}
    first = [Ledger().open([], sealed, seed, known).ask().case for seed in range(1200)]
    assert first == [Ledger().open([], sealed, seed).ask().case for seed in range(1200)]
    assert all(60 < first.count(case) < 140 for case in sealed)
