"""The test behind the claims `cheaper` and `requested`: is the mean difference above minus `margin`?

It is the same bet as for `better`, on the difference plus the margin, held to a fixed threshold.
"""

import sys

from evals.gate.evidence import MAX_STAKE, Evidence

THRESHOLD = 20
"""The e-value to reach. A false claim reaches it at most 5% of the time."""
# Before any case, the sides are taken to differ seldom, so that a run of ties is bet on at once.
PRIOR_LEAD = 0.1
PRIOR_SQUARES = 0.1
FEWEST_TO_GIVE_UP = 25


class MarginTest:
    def __init__(self, margin: float, cases: int) -> None:
        self.evidence = Evidence(cases)
        self.curve: list[float] = []
        self._margin, self._lead, self._squares = margin, 0.0, 0.0

    @property
    def proved(self) -> bool:
        return self.evidence.value >= THRESHOLD

    @property
    def failed(self) -> bool:
        hopeless = len(self.curve) >= FEWEST_TO_GIVE_UP and self._lead <= 0 and self.evidence.value <= 1
        return not self.proved and (hopeless or self.evidence.cases_left == 0)

    def add(self, difference: float) -> None:
        """Take in the next case, whose `difference` is from -1 to 1. A test that has ended ignores it."""
        if self.proved or self.failed:
            return
        # The Kelly bet for what was seen so far. It is made before this case is taken in.
        bet = min(MAX_STAKE, max(0.0, (PRIOR_LEAD + self._lead) / (PRIOR_SQUARES + self._squares)))
        shifted = (difference + self._margin) / (1 + self._margin)
        self.evidence.settle(bet, shifted)
        self._lead += shifted
        self._squares += shifted**2
        self.curve.append(self.evidence.value)


def ties_to_prove(margin: float) -> int:
    """How many cases prove a `margin` above 0, if the two sides tie on every one."""
    test = MarginTest(margin, sys.maxsize)
    while not (test.proved or test.failed):
        test.add(0)
    return len(test.curve)
