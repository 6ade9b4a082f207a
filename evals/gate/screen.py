"""The screen: a cheap look at practice cases, to decide whether a candidate is worth a sealed trial.

It is a sequential probability ratio test of "each case goes as usual" against "each case goes better". It
spends no error budget, and can only prevent an adoption.
"""

import math
from collections.abc import Sequence
from random import Random

from evals.gate.effort import Effort
from evals.gate.history import UNSEEN, History
from evals.gate.pairs import Pairs

# "Better" multiplies the odds of every case by this: from 50% to 66%, or from 90% to 94%.
BETTER_ODDS = 1.9
# It also fixes some failures outright: this part of the share of the sealed set that a proof must win. So the
# smaller the sealed set, the larger the gain that the screen looks for.
FIXED_OUTRIGHT = 0.7

# The incumbent's own score counts as this many runs of history, as the candidate was made from it.
INCUMBENT_WEIGHT = 2.0
# Runs' worth of belief that a case is a coin flip, so that no case is ever taken for certain.
DOUBT = 0.7
# Enough noise in the order to mix cases that look alike.
JITTER = 0.02

# A proposal costs more than a few episodes, so none is dropped on fewer cases than this.
FEWEST_TO_DROP = 8
# A candidate that loses no case and fixes this share of the incumbent's failures is never dropped.
CLEAN_FIX_SHARE = 0.3
# Without history the ratio leans on one noisy run per case, so it must fall this much further.
PATIENCE_WITHOUT_HISTORY = 1.5
# A candidate that trails by this many standard errors, or has less than this share of the incumbent's score,
# is run on: the owner and the proposer should hear "worse" if it is.
SUSPECT_DEFICIT = 1.3
SUSPECT_SHARE = 0.6


class Screen:
    """The test on practice cases. `must_win` is the least share of the sealed cases that a proof has to win."""

    def __init__(
        self, cases: Sequence[str], history: History, must_win: float, effort: Effort, rng: Random
    ) -> None:
        self._effort = effort
        self._fixed_outright = FIXED_OUTRIGHT * must_win
        self._usual = {case: history.get(str(case), UNSEEN) for case in cases}
        unseen_share = sum(str(case) not in history for case in cases) / max(len(cases), 1)
        self._drop_at = effort.drop_at - PATIENCE_WITHOUT_HISTORY * unseen_share
        self._log_ratio = 0.0
        self.pairs = Pairs()
        # Cases that can go either way say most. The order ignores the incumbent's kept results: picking
        # its failures first would flatter any candidate in the paired tally.
        self.order = sorted(cases, key=lambda case: JITTER * rng.random() - self._uncertainty(case))

    def add(self, case: str, incumbent: float, candidate: float) -> None:
        mean, weight = self._usual[case]
        usual = _rate(mean * weight + INCUMBENT_WEIGHT * incumbent, weight + INCUMBENT_WEIGHT)
        better = usual * BETTER_ODDS / (1 - usual + usual * BETTER_ODDS)
        better += self._fixed_outright * (1 - better)
        on_pass, on_failure = math.log(better / usual), math.log((1 - better) / (1 - usual))
        self._log_ratio += candidate * on_pass + (1 - candidate) * on_failure
        self.pairs.add(incumbent, candidate)

    def passed(self) -> bool | None:
        """Whether the candidate goes on to the sealed cases; None while it is too early to say."""
        pairs, effort = self.pairs, self._effort
        if pairs.clearly_worse:
            return False
        # The history can be out of date, so it never overrules the paired results, in either direction.
        ahead = pairs.squares > 0 and pairs.standard_lead > effort.least_lead
        # This also holds if the incumbent had nothing to fix here, when only the sealed cases can tell.
        clean_fix = pairs.losses == 0 and pairs.lead >= CLEAN_FIX_SHARE * (pairs.cases - pairs.incumbent)
        if pairs.cases == len(self.order):
            return clean_fix or (ahead and self._log_ratio >= effort.pass_at_end)
        if ahead and self._log_ratio >= effort.pass_at:
            return True
        suspect = pairs.standard_lead < -SUSPECT_DEFICIT or pairs.candidate < SUSPECT_SHARE * pairs.incumbent
        if self._log_ratio <= self._drop_at and pairs.cases >= FEWEST_TO_DROP and not (clean_fix or suspect):
            return False
        return None

    def _uncertainty(self, case: str) -> float:
        mean, weight = self._usual[case]
        rate = _rate(mean * weight, weight)
        return rate * (1 - rate)


def _rate(total: float, runs: float) -> float:
    return (total + DOUBT / 2) / (runs + DOUBT)
