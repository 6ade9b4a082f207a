"""What the gate decides, and at what cost, on the kinds of suite that owners have."""

from random import Random

import pytest

from evals.gate import Ledger, Report, Tally


def suite(size):
    """Case ids, a quarter of them practice."""
    cases = [f"case-{i}" for i in range(size)]
    return cases[: size // 4], cases[size // 4 :]


def decide(ledger, cases, incumbent, candidate, seed=0):
    """The finished trial, and the episodes that it took."""
    trial, episodes = ledger.open(*cases, seed), 0
    while run := trial.ask():
        trial.tell(run, (candidate if run.side == "candidate" else incumbent)(run.case))
        episodes += 1
    return trial, episodes


def passing(rate, rng):
    return lambda case: float(rng.random() < rate)


def failing(every):
    """A deterministic agent that fails one case in `every`."""
    return lambda case: float(int(case.removeprefix("case-")) % every != 0)


def always(score):
    return lambda case: score


@pytest.mark.parametrize("seed", range(10))
def test_an_obvious_gain_is_proved_in_few_episodes_after_duds_that_cost_little(seed):
    ledger, rng = Ledger(), Random(seed)
    for attempt in range(2):
        dud, episodes = decide(ledger, suite(60), passing(0.05, rng), passing(0.05, rng), attempt)
        assert (dud.verdict, dud.report().stop) == ("inconclusive", "screened_out") and episodes <= 30
    trial, episodes = decide(ledger, suite(60), passing(0.05, rng), passing(0.9, rng), seed)
    assert trial.verdict == "better" and episodes <= 45


@pytest.mark.parametrize("size", [40, 60, 100])
@pytest.mark.parametrize("fixed", [always(1.0), failing(10)], ids=["all", "most"])
@pytest.mark.parametrize("failed_trials", [0, 4])
def test_a_small_suite_proves_a_candidate_that_fixes_its_failures(size, fixed, failed_trials):
    cases, incumbent = suite(size), failing(2)
    for seed in range(10):
        ledger = Ledger()
        for attempt in range(failed_trials):
            decide(
                ledger, cases, incumbent, lambda case: 1.0 if case in cases[0] else incumbent(case), attempt
            )
        assert (ledger.trials, ledger.better) == (failed_trials, 0)
        assert decide(ledger, cases, incumbent, fixed, seed)[0].verdict == "better"


def test_a_gain_in_partial_scores_is_proved():
    assert decide(Ledger(), suite(100), always(0.5), always(0.7))[0].verdict == "better"


def test_a_fix_is_tried_on_the_sealed_cases_when_practice_has_nothing_left_to_fix():
    cases = suite(60)
    trial, _ = decide(Ledger(), cases, lambda case: float(case in cases[0]), always(1.0))
    assert trial.verdict == "better"


@pytest.mark.parametrize("thorough", [False, True])
def test_an_unchanged_candidate_costs_no_error_budget(thorough):
    ledger = Ledger(thorough=thorough)
    trial, _ = decide(ledger, suite(100), failing(2), failing(2))
    assert (trial.verdict, trial.report().more_cases, ledger.trials) == ("inconclusive", None, 0)


@pytest.mark.parametrize("seed", range(10))
def test_a_broken_candidate_is_called_worse_by_the_screen(seed):
    ledger = Ledger()
    decide(ledger, suite(60), failing(2), failing(2))
    trial, _ = decide(ledger, suite(60), failing(2), always(0.0), seed)
    assert (trial.verdict, trial.report().stop, ledger.trials) == ("worse", "screened_out", 0)


def test_a_candidate_that_memorised_the_practice_cases_is_given_up_on_early():
    cases, incumbent = suite(800), failing(2)
    trial, _ = decide(Ledger(), cases, incumbent, lambda case: 1.0 if case in cases[0] else incumbent(case))
    assert (trial.verdict, trial.report().stop) == ("inconclusive", "futile")
    assert trial.report().sealed.cases < 200


def test_a_set_too_small_to_prove_anything_gives_the_practice_results_for_free():
    ledger = Ledger()
    trial, _ = decide(ledger, (suite(80)[0], ["s1", "s2", "s3"]), always(0.0), always(1.0))
    assert (trial.verdict, ledger.trials) == ("inconclusive", 0)
    assert trial.report() == Report(
        stage="screen",
        stop="too_few_cases",
        practice=Tally(cases=20, wins=20, losses=0, incumbent=0.0, candidate=1.0),
        sealed=Tally(cases=0, wins=0, losses=0, incumbent=0.0, candidate=0.0),
        evidence=1.0,
        threshold=None,
        curve=(),
        more_cases=pytest.approx(5, abs=1),
    )


def test_an_unproved_gain_says_how_many_more_cases_would_settle_it():
    practice, sealed = suite(40)
    report = decide(Ledger(), (practice, sealed), failing(6), always(1.0))[0].report()
    assert report.stop in ("futile", "exhausted") and report.more_cases
    larger = [f"case-{i}" for i in range(10, 40 + 2 * report.more_cases)]
    assert decide(Ledger(), (practice, larger), failing(6), always(1.0))[0].verdict == "better"


def test_the_report_of_a_proof_shows_the_evidence_crossing_the_threshold():
    report = decide(Ledger(), suite(60), failing(2), always(1.0))[0].report()
    assert (report.stage, report.stop, report.more_cases) == ("sealed", "proved", None)
    assert len(report.curve) == report.sealed.cases
    assert max(report.curve[:-1]) < report.threshold <= report.curve[-1] == report.evidence


def test_a_running_trial_has_a_report_and_no_verdict():
    trial = Ledger().open(*suite(60))
    assert (trial.verdict, trial.report().stop, trial.report().practice.cases) == (None, None, 0)


def large(sealed):
    """A trial takes 60 practice cases at most."""
    return [f"case-{i}" for i in range(60)], [f"case-{i}" for i in range(60, 60 + sealed)]


@pytest.mark.parametrize("sealed", [4_500, 37_500])
def test_an_obvious_gain_costs_as_little_to_prove_in_the_largest_suite(sealed):
    for seed in range(4):
        trial, episodes = decide(Ledger(), large(sealed), failing(3), always(1.0), seed)
        assert (trial.verdict, episodes < 150) == ("better", True)


def test_more_cases_do_not_lower_the_chance_of_proving_a_modest_gain():
    def proofs(sealed):
        agents = [(passing(0.6, rng), passing(0.68, rng)) for rng in map(Random, range(30))]
        return sum(decide(Ledger(), ([], large(sealed)[1]), *pair)[0].verdict == "better" for pair in agents)

    assert 5 < proofs(300) <= proofs(1_500) <= proofs(6_000) + 3


def test_cases_that_both_sides_pass_do_not_drown_a_fix():
    for seed in range(4):
        assert decide(Ledger(), large(6_000), failing(250), always(1.0), seed)[0].verdict == "better"


def test_a_large_suite_is_not_run_through_for_a_candidate_that_fixes_nothing():
    cases, incumbent = large(37_500), failing(3)
    trial, _ = decide(Ledger(), cases, incumbent, lambda case: 1.0 if case in cases[0] else incumbent(case))
    assert (trial.report().stop, trial.report().sealed.cases < 200) == ("futile", True)
