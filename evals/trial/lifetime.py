"""The lifetime ledger, kept in the database. Nothing ever takes an entry back."""

import json

from sqlalchemy import func, insert, select, update

from evals.gate import History, Ledger, Verdict, threshold
from pawl.base.encoding import canonical
from pawl.store.db.schema import trial_ledger
from pawl.store.record.chain import ROOT
from pawl.store.record.events import TrialCharged
from pawl.store.store import Store

_HISTORY = "gate/history"


def current(store: Store, thorough: bool) -> Ledger:
    count = select(func.count(trial_ledger.c.trial))
    with store.db.transaction(write=False):
        return Ledger(
            thorough=thorough,
            trials=store.db.value(count),
            better=store.db.value(count.where(trial_ledger.c.verdict == "better")),
            history=json.loads(store.artifacts.newest(_HISTORY) or b"{}"),
        )


def charge(store: Store, trial: str, thorough: bool) -> float:
    """Enter the trial and return its threshold. A trial that is entered already keeps its entry."""
    with store.db.transaction():
        if entered := store.db.value(select(trial_ledger.c.threshold).where(trial_ledger.c.trial == trial)):
            return float(entered)
        ledger = current(store, thorough)
        number = ledger.trials + 1
        needed = threshold(ledger.alpha, number, ledger.better, thorough)
        store.db.execute(insert(trial_ledger).values(trial=trial, number=number, threshold=needed))
        store.record.append(ROOT, TrialCharged(trial=trial, number=number, threshold=needed))
    return needed


def settle(store: Store, trial: str, verdict: Verdict, history: History) -> None:
    with store.db.transaction():
        store.db.execute(update(trial_ledger).where(trial_ledger.c.trial == trial).values(verdict=verdict))
        store.artifacts.put(canonical(history), name=_HISTORY)
