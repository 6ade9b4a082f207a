"""The ledger: an agent's lifetime count of trials and proofs, which sets the threshold of its next trial."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from evals.gate.budget import threshold
from evals.gate.effort import DEFAULT, THOROUGH
from evals.gate.history import History, after_adoption, restored, with_scores
from evals.gate.trial import Trial


class Ledger:
    """Opens trials so that, over a life, at most `alpha` of the better verdicts are false in expectation.

    `trials` counts the sealed trials charged so far and `better` the better verdicts. With `history`, which
    is JSON-serialisable, they are the whole state: pass them back to restore a ledger. `thorough` spends
    more episodes to find smaller gains, under the same error bound.
    """

    def __init__(
        self,
        alpha: float = 0.10,
        thorough: bool = False,
        *,
        trials: int = 0,
        better: int = 0,
        history: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        self.alpha = alpha
        self.thorough = thorough
        self.trials = trials
        self.better = better
        self.history: History = restored(history or {})
        self._next_threshold()  # Refuses impossible arguments now, not in the middle of a trial.

    def open(
        self,
        practice: Iterable[str],
        sealed: Iterable[str],
        seed: int = 0,
        known: Mapping[str, float] | None = None,
        *,
        charge: Callable[[], float] | None = None,
    ) -> Trial:
        """Open a trial of one candidate. `known` holds the incumbent's kept scores, which are not asked for.

        `charge` is for a caller that stores the ledger's entries itself. It is called once, just before the
        first sealed run is handed out, and returns the threshold; `trials` and `better` are then left alone.
        If it raises, the next ask calls it again.
        """

        def finished(practice_scores: Mapping[str, float], better: bool) -> None:
            self.history = with_scores(self.history, practice_scores)
            if better:
                self.history = after_adoption(self.history)
                if charge is None:
                    self.better += 1

        return Trial(
            practice,
            sealed,
            seed=seed,
            known=known or {},
            history=self.history,
            effort=THOROUGH if self.thorough else DEFAULT,
            expected_threshold=self._next_threshold(),
            charge=charge or self._charge,
            finished=finished,
        )

    def _next_threshold(self) -> float:
        return threshold(self.alpha, self.trials + 1, self.better, self.thorough)

    def _charge(self) -> float:
        charged = self._next_threshold()
        self.trials += 1
        return charged
