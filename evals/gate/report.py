"""The types of a trial's interface: the runs that it asks for, and the report that it gives."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Side = Literal["incumbent", "candidate"]
Stage = Literal["screen", "sealed"]
Stop = Literal["screened_out", "too_few_cases", "proved", "futile", "exhausted"]
Verdict = Literal["better", "worse", "inconclusive"]


class Run(NamedTuple):
    """One episode: one side on one case."""

    case: str
    side: Side


@dataclass(frozen=True)
class Tally:
    """Paired results. Wins and losses are the candidate's; the mean scores are 0 while there are no cases."""

    cases: int
    wins: int
    losses: int
    incumbent: float
    candidate: float


@dataclass(frozen=True)
class Report:
    """Where a trial stands. For the owner only: a proposer that sees it can overfit the sealed cases."""

    stage: Stage
    stop: Stop | None
    """Why the trial ended; None while it runs."""
    practice: Tally
    sealed: Tally
    evidence: float
    """The e-value. It starts at 1."""
    threshold: float | None
    """What the e-value must reach; None unless the trial was charged."""
    curve: tuple[float, ...]
    """The e-value after each sealed case."""
    more_cases: int | None
    """If inconclusive with a gain seen: about how many more sealed cases would settle a gain of that size."""
