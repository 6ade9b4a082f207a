"""The gate's statistics: is a candidate better than the incumbent? An ask-and-tell API, with no I/O.

Error control rests on two small modules: `evidence` (the e-value of one trial) and `budget` (the threshold it
must reach). Everything else only chooses bets or gives up early, so it can cost power but never validity.
docs/gate.md has the assumptions and the proof.
"""

from evals.gate.budget import threshold
from evals.gate.history import History
from evals.gate.ledger import Ledger
from evals.gate.report import Report, Run, Side, Stage, Stop, Tally, Verdict
from evals.gate.trial import Trial

__all__ = [
    "History",
    "Ledger",
    "Report",
    "Run",
    "Side",
    "Stage",
    "Stop",
    "Tally",
    "Trial",
    "Verdict",
    "threshold",
]
