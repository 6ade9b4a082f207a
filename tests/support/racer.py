"""One of several processes that write to one record at once: `python -m tests.support.racer NAME CHANGE`."""

import contextlib
import sys

from pawl.base.errors import DailyCapReached
from pawl.base.home import Home
from pawl.settings.spend import SpendSettings
from pawl.store.changes import adoption
from pawl.store.spend.ledger import Reservation
from pawl.store.store import Store

ROUNDS, CAP_USD = 12, 20


def race(name, change):
    store = Store.open(Home.from_environment())
    print("ready", flush=True)
    sys.stdin.readline()
    adoption.adopt(store, change)
    for number in range(ROUNDS):
        for message_id in (f"{name}-{number}", f"shared-{number}"):
            store.turns.receive("main", "Hello", message_id)
        with contextlib.suppress(DailyCapReached):
            wanted = Reservation.of(1, "chat", "a model", "conversation/main")
            store.spend.reserve(wanted, SpendSettings(daily_usd=CAP_USD))


if __name__ == "__main__":
    race(*sys.argv[1:])
