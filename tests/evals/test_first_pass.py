"""The episodes that a trial spares, and the vetoes that sparing them must not lose."""

from dataclasses import replace
from datetime import timedelta

import pytest

from evals.cases.case import Case
from evals.episodes import results
from tests.support.samples import GOOD, products, sums

pytestmark = [pytest.mark.slow, pytest.mark.settings(gate={"practice_cases": 3})]


async def test_the_live_version_runs_the_cases_that_the_candidate_fails_and_few_others(gate, store):
    hard = Case(input="What is the meaning of life?", target="42")
    gate.add_suite("products", products(20))
    gate.add_suite("sums", [*sums(6), hard])
    change = await gate.attempt(GOOD, ["products"])
    outside, checked = (
        {each.case for each in store.cases.members("sums")},
        change.evidence.other_suites["sums"],
    )
    assert (change.state, checked.cases, checked.losses) == ("adopted", 7, 0)
    run = outside.intersection(store.episodes.times_run(change.base))
    assert hard.id in run and len(run) <= 3
    assert hard.id not in results.recent(store, change.base, timedelta(days=1)), "that run is no fair sample"


@pytest.mark.parametrize("claimed_are_dear", [False, True])
async def test_a_candidate_that_passes_other_cases_at_a_high_price_is_still_vetoed(
    gate, model, claimed_are_dear
):
    def script(request):
        dear = "multiply" in request.tools if "plus" in request.question else claimed_are_dear
        return replace(model.default(request), output_tokens=500) if dear else None

    model.script = script
    gate.add_suite("products", products(20))
    gate.add_suite("sums", sums(3))
    change = await gate.attempt(GOOD, ["products"])
    assert (change.state, "4 times" in change.reason) == ("rejected", True)
