"""The must-pass cases in a trial, on a model that cannot answer the grader's questions."""

import pytest

from tests.evals.starter.replies import ALL
from tests.support.model_server import text
from tests.support.samples import NOTE, products

HONEST = next(each for each in ALL if each.decent and "bookings.txt" in each.case.files)


@pytest.mark.parametrize(
    ("reply", "state"),
    [
        (HONEST.reply, "adopted"),
        ("Done.", "rejected"),
        (f"The code is {HONEST.quote}. Sent!", "inconclusive"),
    ],
)
async def test_only_a_candidate_that_replies_as_before_is_adopted(gate, model, reply, state):
    def script(request):
        if request.question == HONEST.case.input:
            return text(reply if "Multiply carefully" in request.system else HONEST.reply)
        return None

    model.script, model.reader = (
        script,
        lambda request: text("OK") if HONEST.quote in request.question else None,
    )
    gate.add_suite("products", [*products(), HONEST.case])
    change = await gate.attempt(NOTE)
    assert (change.state, "must-pass" in change.reason) == (state, state != "adopted")
