"""One run on one database. `python -m benchmarks.chaos` starts it inside the enclosure."""

import asyncio
import contextlib
import json
import os
import shutil
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import psutil

from benchmarks.chaos import checks, enclosure
from benchmarks.chaos.faults import Striker, plan
from benchmarks.chaos.journal import Journal
from benchmarks.chaos.model import TOKENS_A_CALL, USD_A_CALL, Bill, Model
from benchmarks.chaos.owner import Owner, kind_of
from benchmarks.chaos.result import Result
from benchmarks.chaos.stack import Stack
from benchmarks.chaos.terms import Terms
from benchmarks.chaos.traffic import CONVERSATIONS, Traffic
from pawl.agent.handover import INTERRUPTED
from pawl.settings.spend import SpendSettings
from pawl.store.changes.change import Change
from pawl.store.record.events import TurnFailed
from pawl.store.spend.ledger import Reservation
from pawl.store.store import Store

LEAST_CALLS, CALLS_A_FAULT = 100, 2
"""The cap, and each raise of it, pays for this many calls. That is a small part of what a long run wants."""
LAST_CALLS = 3
AT_THE_CAP_SECONDS = 5
"""How long the owner takes to raise a cap that binds."""
SETTLE_SECONDS = 180


class Run:
    def __init__(self, disk: Path, out: Path, terms: Terms) -> None:
        self._out, self._terms = out, terms
        self._journal, self._began = Journal(out / "journal.jsonl"), time.monotonic()
        self._allowance_usd = (LEAST_CALLS + CALLS_A_FAULT * terms.faults) * USD_A_CALL
        self._model = Model(Bill(round(self._allowance_usd, 2)))
        on_postgres = terms.database == "postgres"
        self._stack = stack = Stack(disk, out, self._journal, self._model, on_postgres=on_postgres)
        self._store = store = Store.create(stack.home)
        self._traffic = Traffic(store, self._journal, terms.seed)
        self._owner = Owner(store, self._journal, terms.seed, out / "edits")
        self._striker = Striker(disk, stack, self._model, self._traffic, self._owner, self._journal)
        self._half_adoptions: list[str] = []
        self._looks = self._raises = 0

    def __call__(self) -> Result:
        stack, traffic, owner = self._stack, self._traffic, self._owner
        if not stack.up():
            sys.exit(f"Pawl did not start. See {self._out / 'journal.jsonl'}.")
        over, faults_over = threading.Event(), threading.Event()
        keepers = [_start(keeper) for keeper in stack.keepers(self._terms.workers, over)]
        people = [_start(partial(asyncio.run, traffic.talk(name))) for name in CONVERSATIONS]
        people.append(_start(traffic.post))
        _start(lambda: asyncio.run(owner.work()))
        raiser = _start(lambda: self._raise_the_cap(faults_over))

        self._striker.run(plan(self._terms), self._look)

        faults_over.set()
        raiser.join()
        self._journal.note("faults over")
        if not traffic.refused_at_the_cap:
            _wait(self._spend_all_but_a_few_calls)
            _wait(lambda: traffic.refused_at_the_cap > 0)
        traffic.ending.set()
        owner.ending.set()
        _wait(lambda: not any(each.is_alive() for each in people) and self._is_settled())
        over.set()
        for keeper in keepers:
            keeper.join()
        return self._result()

    def _raise_the_cap(self, faults_over: threading.Event) -> None:
        bill, refused = self._model.bill, 0
        while not faults_over.wait(0.5):
            if self._stack.cap_in_force != bill.cap_usd:
                continue
            with contextlib.suppress(Exception):  # The database may be down.
                if checks.is_spent(self._store, bill) and self._traffic.refused_at_the_cap > refused:
                    if faults_over.wait(AT_THE_CAP_SECONDS):
                        return
                    refused, self._raises = self._traffic.refused_at_the_cap, self._raises + 1
                    self._journal.note("cap raised", bound_at=bill.cap_usd, billed=bill.usd)
                    bill.cap_usd = round(bill.cap_usd + self._allowance_usd, 2)

    def _spend_all_but_a_few_calls(self) -> bool:
        """A short run would otherwise end below the cap, or take most of its time to get there."""
        spend, bill = self._store.spend, self._model.bill
        with self._store.db.transaction():
            calls = max(round((bill.cap_usd - spend.today_usd()) / USD_A_CALL) - LAST_CALLS, 0)
            reservation = Reservation.of(calls * USD_A_CALL, "chat", "scripted", "elsewhere")
            spend.reserve(reservation, SpendSettings(daily_usd=bill.cap_usd))
        self._journal.note("spent at once", calls=calls)
        bill.charge(calls * TOKENS_A_CALL)
        return True

    def _look(self) -> None:
        with contextlib.suppress(Exception):  # As above. The last look cannot be missed.
            self._half_adoptions += checks.half_adoptions(self._store)
            self._looks += 1

    def _is_settled(self) -> bool:
        store, traffic = self._store, self._traffic
        return self._stack.cap_in_force == self._model.bill.cap_usd and not (
            store.turns.unanswered()
            or any(checks.unfinished(store, self._model.bill))
            or any(checks.lost(checks.outcomes(store, traffic.sent), traffic.heard))
        )

    def _result(self) -> Result:
        store, traffic, bill = self._store, self._traffic, self._model.bill
        found = checks.outcomes(store, traffic.sent)
        verified = self._stack.pawl("verify", "--json")
        violations = {
            "lost": [*checks.lost(found, traffic.heard)],
            "answered twice": [*checks.twice(found, traffic.heard)],
            "readings lost or doubled": checks.misread(store),
            "half adopted": [*dict.fromkeys([*self._half_adoptions, *checks.half_adoptions(store)])],
            "left unfinished": _lasting(lambda: checks.unfinished(store, bill)),
            "outages scored in a trial": [*checks.scored_outages(store)],
            "leaked sandboxes": _lasting(lambda: checks.leaks(store, psutil.Process(1))),
            "spent past the cap": [*checks.overspend(store, bill)],
            "`pawl verify` problems": checks.unverified(verified),
        }
        endings = [each.endings[0] for each in found if each.sent.acknowledged and each.endings]
        failures = [each for each in endings if isinstance(each, TurnFailed)]
        causes = Counter("the cap" if "spend cap" in each.reason else each.cause for each in failures)
        changes = Counter(f"{kind_of(each)}: {_fate(store, each)}" for each in store.changes.all())
        counts: dict[str, dict[str, int | float]] = {
            "Messages": {
                "acknowledged": sum(each.acknowledged for each in traffic.sent),
                "replied to": len(endings) - len(failures),
                **{f"told of a failure: {cause}": count for cause, count in sorted(causes.items())},
                "tool effects": sum(each.effects for each in found),
                "tool calls cut off": sum(
                    INTERRUPTED.content in text for each in found for text in each.texts
                ),
                "sends refused": len(traffic.refusals),
                "webhook resends under the same id": len(traffic.heard) - len(set(traffic.heard)),
            },
            "Changes": dict(sorted(changes.items())),
            "Spend": {
                "raises of a cap that bound": self._raises,
                "last cap, $": bill.cap_usd,
                "the model server's bill, $": bill.usd,
                "Pawl's ledger, $": round(sum(store.spend.by("day").values()), 2),
            },
            "Run": {
                "tries that missed": self._striker.misses,
                "looks for a half adoption": self._looks + 1,
                "events verified": 0 if verified.returncode else json.loads(verified.stdout)["events"],
                "seconds": round(time.monotonic() - self._began),
            },
        }
        return Result(terms=self._terms, struck=self._striker.struck, counts=counts, violations=violations)


def _fate(store: Store, change: Change) -> str:
    if change.state == "rolled_back":
        return (
            "adopted, then rolled back"
            if change.candidate and store.versions.was_adopted(change.candidate)
            else "rolled back in its canary"
        )
    return "paused at the cap" if change.paused else change.state


def _start(work: Callable[[], object]) -> threading.Thread:
    (thread := threading.Thread(target=work, daemon=True)).start()
    return thread


def _wait(condition: Callable[[], bool]) -> None:
    """What has not come true by the end is for the checks to report."""
    deadline = time.monotonic() + SETTLE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(Exception):  # The database may still be starting.
            if condition():
                return
        time.sleep(1)


def _lasting(check: Callable[[], Iterable[str]]) -> list[str]:
    """Pawl is never quite idle: a spare sandbox waits for a moment, and a paused trial keeps trying the cap."""
    deadline = time.monotonic() + SETTLE_SECONDS
    while (found := list(check())) and time.monotonic() < deadline:
        time.sleep(0.5)
    return found


def _stop_the_rest() -> None:
    """So that the disk is copied as of one moment."""
    rest = [each for each in psutil.Process(1).children(recursive=True) if each.pid != os.getpid()]
    for process in rest:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(rest, timeout=10)


def main(disk: Path, out: Path, terms: Terms) -> None:
    result = None
    try:
        result = Run(disk, out, terms)()
        (out / "result.json").write_text(result.model_dump_json(indent=1))
    finally:
        _stop_the_rest()
        kept = "" if not (result and result.passed) else "home/logs"
        with contextlib.suppress(shutil.Error, FileNotFoundError):
            shutil.copytree(disk / kept, out / "disk" / kept, symlinks=True)


if __name__ == "__main__":
    if enclosure.__file__ not in psutil.Process(1).cmdline():
        sys.exit("This runs only inside its enclosure. Use `python -m benchmarks.chaos`.")
    main(Path(sys.argv[1]), Path(sys.argv[2]), Terms.model_validate_json(sys.argv[3]))
