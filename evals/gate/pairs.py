"""Running sums over cases that both sides have run."""

import math
from dataclasses import dataclass

from evals.gate.report import Tally

# Standard errors of deficit at which a candidate is called worse: five losses and no win are just enough.
# The label describes what was seen, and has no error bound.
CLEARLY_WORSE = 2.2


@dataclass(slots=True)
class Pairs:
    """`incumbent` and `candidate` sum the scores, `lead` their differences, `squares` the squared ones."""

    cases: int = 0
    wins: int = 0
    losses: int = 0
    incumbent: float = 0.0
    candidate: float = 0.0
    lead: float = 0.0
    squares: float = 0.0

    def add(self, incumbent: float, candidate: float) -> None:
        difference = candidate - incumbent
        self.cases += 1
        self.wins += difference > 0
        self.losses += difference < 0
        self.incumbent += incumbent
        self.candidate += candidate
        self.lead += difference
        self.squares += difference**2

    @property
    def standard_lead(self) -> float:
        """The lead in standard errors."""
        return self.lead / math.sqrt(self.squares) if self.squares else 0.0

    @property
    def clearly_worse(self) -> bool:
        return self.standard_lead < -CLEARLY_WORSE

    def tally(self) -> Tally:
        cases = max(self.cases, 1)
        return Tally(self.cases, self.wins, self.losses, self.incumbent / cases, self.candidate / cases)
