import itertools
import math

import pytest

from evals.gate.margin import MarginTest, ties_to_prove


def run(differences, margin):
    test = MarginTest(margin, len(differences))
    for difference in differences:
        test.add(difference)
    return test


@pytest.mark.parametrize(("margin", "win"), [(0, 0.3), (0.05, 0), (0.05, 0.2), (0.1, 0.1)])
def test_the_evidence_has_mean_at_most_one_for_a_candidate_right_at_the_margin(margin, win):
    chance = {1: win, -1: win + margin, 0: 1 - 2 * win - margin}
    mean = sum(
        math.prod(chance[each] for each in differences) * run(differences, margin).evidence.value
        for differences in itertools.product(chance, repeat=7)
    )
    assert 0.5 < mean <= 1 + 1e-9


@pytest.mark.parametrize(("margin", "cases"), [(0.05, 68), (0.1, 37)])
def test_how_many_ties_prove_a_margin(margin, cases):
    assert (run([0] * (cases - 1), margin).proved, run([0] * cases, margin).proved) == (False, True)
    assert ties_to_prove(margin) == cases


def test_a_candidate_far_past_the_margin_is_given_up_early():
    test = run([0, 0, -1] * 100, 0.1)
    assert (test.failed, len(test.curve)) == (True, 25)
