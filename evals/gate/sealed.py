"""The sealed test: how much to bet on each case, and when to give up.

Any choice made here leaves the e-value valid, since it looks only at practice cases and at sealed cases that
are already settled. The choices rest on one approximation: over n cases with mean difference `gain` and mean
squared difference `noise`, a bet b adds about n * (b * gain - b**2 * noise / 2) to the log-evidence.
"""

import math
from collections.abc import Sequence
from random import Random
from statistics import NormalDist

from evals.gate.effort import Effort
from evals.gate.evidence import MAX_STAKE, Evidence
from evals.gate.pairs import Pairs
from evals.gate.report import Stop
from evals.gate.screen import CLEAN_FIX_SHARE

# Until cases show otherwise, the two sides are taken to disagree on one case in four.
PRIOR_NOISE = 0.25
PRIOR_NOISE_CASES = 5
# A candidate that passed the screen gets the benefit of the doubt: a gain of this many standard deviations of
# one case's difference, worth this many cases. Its practice gain is not used: the proposer saw those cases.
PRIOR_EFFECT = 0.35
PRIOR_EFFECT_CASES = 30
# The bet on a streak counts each loss this many times, so that only a lopsided record raises the stake.
LOSS_WEIGHT = 3
# The rule of three: a failure that n cases have not shown may still be on 3 in n of the rest.
UNSEEN_FAILURES = 3

_normal_cdf = NormalDist().cdf


class SealedTest:
    def __init__(
        self, cases: Sequence[str], threshold: float, practice: Pairs, effort: Effort, rng: Random
    ) -> None:
        self.order = sorted(cases, key=lambda _: rng.random())
        self.threshold = threshold
        self.evidence = Evidence(len(cases))
        self.curve: list[float] = []
        self.pairs = Pairs()
        self._practice = practice
        self._effort = effort

    def add(self, incumbent: float, candidate: float) -> None:
        # The bet is made before `pairs` takes in this case. Validity depends on that order.
        self.evidence.settle(max(self._steady_bet(), self._streak_bet()), candidate - incumbent)
        self.pairs.add(incumbent, candidate)
        self.curve.append(self.evidence.value)

    def stop(self) -> Stop | None:
        """Why the test ends after the cases added so far; None if it goes on."""
        if self.evidence.value >= self.threshold:
            return "proved"
        if self.evidence.cases_left == 0:
            return "exhausted"
        price = self._effort.case_price * min(self.evidence.cases_left, self._effort.horizon)
        if self._on_course() or self._may_fix_rare_failures() or self._chance_of_proof() >= price:
            return None
        return "futile"

    def _ahead(self) -> int:
        """How many more cases the test plans for.

        A plan for all of a large set would make timid bets, and be too dear to begin. So it is for the
        horizon, or for as many cases again as have been run, and the cases beyond it can only help.
        """
        return min(self.evidence.cases_left, max(self._effort.horizon, self.pairs.cases))

    def _noise(self) -> float:
        squares = PRIOR_NOISE * PRIOR_NOISE_CASES + self._practice.squares + self.pairs.squares
        return squares / (PRIOR_NOISE_CASES + self._practice.cases + self.pairs.cases)

    def _missing(self) -> float:
        """The log-evidence still to be won."""
        return math.log(self.threshold / self.evidence.value)

    def _steady_bet(self) -> float:
        """The bet that needs the smallest gain to reach the threshold within the cases planned for."""
        return self._effort.haste * math.sqrt(2 * self._missing() / (self._noise() * self._ahead()))

    def _streak_bet(self) -> float:
        """A cautious Kelly bet, which settles an obvious gain in few cases however large the set is."""
        wins = self._practice.wins + self.pairs.wins
        losses = LOSS_WEIGHT * (self._practice.losses + self.pairs.losses)
        return (wins - losses) / (wins + losses + 1)

    def _on_course(self) -> bool:
        """Whether the pace so far would do. The prior is slow to believe in a very large gain."""
        return math.log(self.evidence.value) / self.pairs.cases >= math.log(self.threshold) / len(self.order)

    def _may_fix_rare_failures(self) -> bool:
        """Whether a large set may still hold enough failures to fix. Cases that both sides pass say nothing of that."""
        pairs = self.pairs
        failures = pairs.cases - pairs.incumbent
        if len(self.order) <= self._effort.horizon:
            return False
        if pairs.losses or pairs.lead < CLEAN_FIX_SHARE * (failures - 1):
            return False
        to_come = (failures + UNSEEN_FAILURES) / pairs.cases * self.evidence.cases_left
        return to_come >= self._missing() / math.log1p(MAX_STAKE)

    def _chance_of_proof(self) -> float:
        noise, missing, left = self._noise(), self._missing(), self._ahead()
        bet = min(MAX_STAKE, math.sqrt(2 * missing / (noise * left)))
        lead_needed = missing / bet + bet * noise * left / 2
        weight = PRIOR_EFFECT_CASES + self.pairs.cases
        gain = (PRIOR_EFFECT * math.sqrt(noise) * PRIOR_EFFECT_CASES + self.pairs.lead) / weight
        # The lead to come is uncertain twice over: by the luck of the draw, and since the gain is a guess.
        variance = noise * left + noise * left**2 / weight
        return _normal_cdf((gain * left - lead_needed) / math.sqrt(variance))


def cases_to_prove(seen: Pairs, threshold: float) -> int | None:
    """About how many sealed cases prove a gain like the one `seen`; None if it is no gain."""
    # Partial scores that cancel can leave a lead that is only rounding error.
    if round(seen.lead, 9) <= 0:
        return None
    bet = min(MAX_STAKE, seen.lead / seen.squares)
    growth = (bet * seen.lead - bet**2 * seen.squares / 2) / seen.cases
    return math.ceil(math.log(threshold) / growth)
