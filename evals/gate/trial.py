"""One candidate against the incumbent: the screen, the charge to the error budget, then the sealed test."""

import math
from collections.abc import Callable, Iterable, Mapping
from random import Random

from evals.gate.effort import Effort
from evals.gate.evidence import fewest_cases
from evals.gate.history import History
from evals.gate.pairs import Pairs
from evals.gate.report import Report, Run, Side, Stage, Stop, Verdict
from evals.gate.screen import Screen
from evals.gate.sealed import SealedTest, cases_to_prove

SIDES: tuple[Side, ...] = ("incumbent", "candidate")


class Trial:
    """A trial that asks for runs and is told their scores. `Ledger.open` makes it.

    A trial is a function of its arguments and the scores told. Scores wait until their case is next in the
    order drawn, so neither the size of a batch nor which episode finishes first can change the result.
    """

    def __init__(
        self,
        practice: Iterable[str],
        sealed: Iterable[str],
        *,
        seed: int,
        known: Mapping[str, float],
        history: History,
        effort: Effort,
        expected_threshold: float,
        charge: Callable[[], float],
        finished: Callable[[Mapping[str, float], bool], None],
    ) -> None:
        self._practice, self._sealed = frozenset(practice), frozenset(sealed)
        if both := self._practice & self._sealed:
            raise ValueError(f"Case {min(both, key=str)!r} is both practice and sealed. Give it one role.")
        self._scores: dict[Side, dict[str, float]] = {
            "incumbent": {case: _checked(case, score) for case, score in known.items()},
            "candidate": {},
        }
        self._effort = effort
        self._expected_threshold = expected_threshold
        self._charge = charge
        self._finished = finished
        # Only `random()` is drawn from it, the one method whose stream Python keeps across versions.
        self._rng = Random(seed)
        # Kept sealed scores play no part in this: a charge that depended on them would give a trial free
        # retries until the incumbent had an unlucky draw.
        wins_needed = fewest_cases(expected_threshold)
        self._provable = len(self._sealed) >= wins_needed
        must_win = wins_needed / max(len(self._sealed), wins_needed)
        self._screen = Screen(sorted(self._practice, key=str), history, must_win, effort, self._rng)
        self._test: SealedTest | None = None
        self._stage: Stage = "screen"
        self._stop: Stop | None = None
        self._judge_screen()

    @property
    def verdict(self) -> Verdict | None:
        """None while the trial runs."""
        if self._stop is None:
            return None
        if self._stop == "proved":
            return "better"
        return "worse" if (self._test or self._screen).pairs.clearly_worse else "inconclusive"

    def ask(self) -> Run | None:
        """The run that is needed next; None when the trial has ended."""
        runs = self.ask_many(1)
        return runs[0] if runs else None

    def ask_many(self, n: int) -> list[Run]:
        """Up to `n` untold runs: the one needed next, then look-ahead. Empty only once the trial ends."""
        if n < 1:
            raise ValueError(f"Ask for at least 1 run, not {n!r}.")
        if self._stop:
            return []
        step = self._screen if self._stage == "screen" else self._charged_test()
        runs = []
        for position in range(step.pairs.cases, len(step.order)):
            case = step.order[position]
            for side in SIDES:
                if case not in self._scores[side]:
                    runs.append(Run(case, side))
                    if len(runs) == n:
                        return runs
        return runs

    def tell(self, run: Run, score: float) -> None:
        """Give a run's score, from 0 to 1. Look-ahead that is no longer needed is ignored.

        The run need not have been asked of this object, so stored scores can be told to a rebuilt trial.
        Raises ValueError for a bad score, a run told twice, or a run that the trial cannot have asked for.
        """
        if not isinstance(run, Run) or run.side not in SIDES:
            raise ValueError(f"{run!r} is not a run. Tell a run that `ask` or `ask_many` returned.")
        case, side = run
        if case not in self._practice and not (self._stage == "sealed" and case in self._sealed):
            raise ValueError(f"This trial has not asked for case {case!r}. Tell only the runs it asks for.")
        if case in self._scores[side]:
            raise ValueError(f"The {side} already has a score on case {case!r}. Tell each run once.")
        score = _checked(case, score)
        test = self._charged_test() if case in self._sealed else None
        self._scores[side][case] = score
        if test:
            self._advance_test(test)
        else:
            self._advance_screen()

    def report(self) -> Report:
        """Where the trial stands, counting only the cases that it has taken in."""
        test = self._test
        return Report(
            stage=self._stage,
            stop=self._stop,
            practice=self._screen.pairs.tally(),
            sealed=(test.pairs if test else Pairs()).tally(),
            evidence=test.evidence.value if test else 1.0,
            threshold=test.threshold if test else None,
            curve=tuple(test.curve) if test else (),
            more_cases=self._more_cases() if self.verdict == "inconclusive" else None,
        )

    def _advance_screen(self) -> None:
        screen = self._screen
        while self._stage == "screen" and not self._stop:
            case = screen.order[screen.pairs.cases]
            if not (pair := self._pair(case)):
                return
            screen.add(case, *pair)
            self._judge_screen()

    def _judge_screen(self) -> None:
        screen = self._screen
        if not self._provable:
            # The practice results are all that the owner will get, so they are not cut short.
            if screen.pairs.cases == len(screen.order):
                self._end("too_few_cases")
        elif (passed := screen.passed()) is not None:
            if passed:
                self._stage = "sealed"
            else:
                self._end("screened_out")

    def _charged_test(self) -> SealedTest:
        if self._test is None:
            threshold = self._charge()
            if not 1 < threshold < math.inf:
                raise ValueError(
                    f"`charge` returned {threshold!r}. It must return a finite threshold above 1."
                )
            cases = sorted(self._sealed, key=str)
            self._test = SealedTest(cases, threshold, self._screen.pairs, self._effort, self._rng)
        return self._test

    def _advance_test(self, test: SealedTest) -> None:
        while not self._stop and (pair := self._pair(test.order[test.pairs.cases])):
            test.add(*pair)
            if stop := test.stop():
                self._end(stop)

    def _pair(self, case: str) -> tuple[float, float] | None:
        incumbent, candidate = self._scores["incumbent"].get(case), self._scores["candidate"].get(case)
        return None if incumbent is None or candidate is None else (incumbent, candidate)

    def _end(self, stop: Stop) -> None:
        self._stop = stop
        # The history stands in for the incumbent. A worse candidate says nothing about it, and an adopted
        # one's scores come back as `known`, where the outgoing incumbent's were.
        scores = self._scores["incumbent" if stop == "proved" else "candidate"]
        taken_in = [] if self.verdict == "worse" else self._screen.order[: self._screen.pairs.cases]
        self._finished({case: scores[case] for case in taken_in}, stop == "proved")

    def _more_cases(self) -> int | None:
        test = self._test
        seen = (test or self._screen).pairs
        needed = cases_to_prove(seen, test.threshold if test else self._expected_threshold)
        if needed is None:
            return None
        # If the set was large enough on paper, the trial was unlucky or gave up: it takes as many again.
        return needed - len(self._sealed) if needed > len(self._sealed) else needed


def _checked(case: str, score: float) -> float:
    try:
        if 0 <= score <= 1:
            return float(score)
    except TypeError:
        pass
    raise ValueError(f"The score on case {case!r} is {score!r}. It must be a number from 0 to 1.")
