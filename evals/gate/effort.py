"""How many episodes a trial is willing to spend. No setting here can weaken the gate's error control.

These values, like the constants of `screen`, `sealed` and `history`, were tuned in simulation for true gain
per episode. After changing one, run `python -m benchmarks.gate`.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    drop_at: float
    """The screen drops a candidate when its log-likelihood ratio falls to this."""
    pass_at: float
    """The screen passes a candidate when the ratio rises to this."""
    pass_at_end: float
    """The ratio that is enough when the practice cases run out."""
    least_lead: float
    """To pass, the paired lead on practice cases must also be above this many standard errors."""
    haste: float
    """Scales the bets. Above 1 a trial is settled sooner, but misses more of the small gains."""
    case_price: float
    """A sealed trial gives up when its chance of a proof is less than this for each case within the horizon."""
    horizon: int
    """How many sealed cases a trial plans for at first, if the set has as many."""


DEFAULT = Effort(
    drop_at=-0.45, pass_at=2.5, pass_at_end=0.6, least_lead=0.0, haste=1.15, case_price=3e-4, horizon=540
)
THOROUGH = Effort(
    drop_at=-3.3, pass_at=3.5, pass_at_end=-0.2, least_lead=-1.5, haste=1.0, case_price=2e-5, horizon=2000
)
