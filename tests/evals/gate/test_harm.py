"""The no-harm check's statistics: it finds a family that was lost, and seldom one that was not."""

import math

import pytest

from benchmarks.gate.lives import summarise
from benchmarks.gate.vetoes import measure
from benchmarks.gate.worlds import World
from evals.gate.harm import Family, HarmCheck, log_evidence
from evals.gate.pairs import Pairs

CASES = [str(number) for number in range(150)]


def run(families, scores, told=(), spare=40):
    """The finished check, and the cases that it asked for."""
    check, asked = HarmCheck(families, spare), []
    for case in told:
        check.tell(case, *scores(int(case)))
    while cases := check.ask(4):
        for case in cases:
            check.tell(case, *scores(int(case)))
        asked += cases
    return check, asked


@pytest.mark.parametrize("chance", [0.1, 0.5, 0.8])
def test_an_equal_candidates_evidence_has_a_mean_of_at_most_one(chance):
    cases, differs, mean = 9, chance * (1 - chance), 0
    for losses in range(cases + 1):
        for wins in range(cases + 1 - losses):
            ways = math.comb(cases, losses) * math.comb(cases - losses, wins)
            share = ways * differs ** (losses + wins) * (1 - 2 * differs) ** (cases - losses - wins)
            mean += share * math.exp(log_evidence(Pairs(cases, wins, losses)))
    assert mean <= 1 + 1e-9


@pytest.mark.parametrize("lost_every", [1, 2, 4])
def test_a_family_that_the_proof_never_met_is_found_behind_a_large_gain(lost_every):
    def scores(case):
        return (0, 1) if case < 100 else (1, case % lost_every != 0)

    check, _ = run([Family(CASES[:100], 8), Family(CASES[100:], 8), Family(CASES, 0)], scores, CASES[:10])
    assert check.harmed() == [1]


def test_a_proof_on_one_family_needs_no_more_cases():
    assert run([Family(CASES, 0)], lambda case: (case % 2, 1), CASES[:14])[1] == []


def test_a_loss_within_the_claims_margin_is_no_harm():
    def scores(case):
        return 1, case % 12 != 0

    assert run([Family(CASES, 0)], scores, CASES)[0].harmed() == [0]
    check, _ = run([Family(CASES, 0, allowance=0.1)], scores, CASES)
    assert (check.harmed(), check.doubts()) == ([], {})


def test_a_tiny_family_is_in_doubt_unless_losses_are_as_common_elsewhere():
    families = [Family(CASES[start : start + 3], 3) for start in range(0, 60, 3)]
    assert run(families, lambda case: (1, case > 2))[0].doubts() == {0: CASES[:3]}
    assert run(families, lambda case: (case % 4 != 3, case > 2 and case % 4 != 0))[0].doubts() == {}


def test_guesses_share_their_spare_cases_and_a_loss_among_them_is_followed_up():
    guesses = [Family(CASES[start::15], 2, listed=False) for start in range(15)]
    assert len(run(guesses, lambda case: (1, 1), spare=12)[1]) == 12
    assert run(guesses, lambda case: (1, case % 15 != 7))[0].harmed() == [7]


def test_an_equal_candidate_is_seldom_vetoed():
    assert measure("20 families of 30", "very noisy", range(60), harmful=False)[0] <= 0.05


def test_a_life_seldom_adopts_a_gain_that_hides_a_harmed_family():
    world = World(proposals=10, good_share=0.6, fixes=(0.3, 0.4), families=10, breaking_share=0.5)
    assert summarise(world, "Pawl", range(8)).false_share <= 0.1
    assert summarise(world, "Pawl, without families", range(8)).false_share > 0.3
