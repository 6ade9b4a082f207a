"""The lifetime error budget: e-LOND, an online false-discovery rule that holds under any dependence."""

# Trial t gets the share gamma(t) = SPREAD / (t + SPREAD - 1) - SPREAD / (t + SPREAD) of the budget. The sum
# telescopes to 1, and the first SPREAD trials of a life share half of it.
SPREAD = 6
# `thorough` lets more candidates through the screen, so a life in which none is good spends more of its budget.
# It makes up for that with a higher bar until the first proof, while one false adoption would be all of them.
THOROUGH_CAUTION = 1.5


def share_used(trials: int) -> float:
    """The sum of the first `trials` shares. It never reaches 1."""
    return trials / (trials + SPREAD)


def threshold(alpha: float, trial_number: int, better: int, thorough: bool = False) -> float:
    """The e-value that sealed trial `trial_number` (from 1) must reach, after `better` better verdicts.

    `thorough` never lowers the bar. Both settings draw on one sequence of shares, so the
    shares sum to 1 however often an owner switches.
    """
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must be above 0 and below 1, not {alpha!r}.")
    if not 0 <= better < trial_number:
        raise ValueError(
            f"Trial number {trial_number!r} cannot follow {better!r} better verdicts. "
            "Trials count from 1, and each earlier trial gives at most one such verdict."
        )
    share = SPREAD / ((trial_number + SPREAD - 1) * (trial_number + SPREAD))
    caution = THOROUGH_CAUTION if thorough and not better else 1
    return caution / (alpha * share * (better + 1))
