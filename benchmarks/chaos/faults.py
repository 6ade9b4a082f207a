"""Which faults come when, and striking with them. One counts only if it is seen to have struck."""

import contextlib
import itertools
import random
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.chaos.disk import full
from benchmarks.chaos.journal import Journal
from benchmarks.chaos.model import Misbehaviour, Model
from benchmarks.chaos.owner import Owner
from benchmarks.chaos.result import Strike
from benchmarks.chaos.stack import Stack
from benchmarks.chaos.terms import Terms
from benchmarks.chaos.traffic import Traffic

MODEL_FAULTS = ("stall", "truncate", "429", "529")
KINDS = ("kill worker", "kill temporal", "kill database", "fill disk", *MODEL_FAULTS, "kill guardian")
_DECK = (*KINDS, *MODEL_FAULTS, "kill worker", "fill disk", "kill database", *MODEL_FAULTS, "kill worker")
"""Dealt again and again. Even a short run meets each kind that it has room for."""
_AT_AN_ADOPTION = ("kill worker", "kill temporal", "kill database", "fill disk")
AT_ONCE = 4
PATIENCE_SECONDS = 40
"""How long one try waits for something to strike: longer than the guardian's longest backoff."""
TRIES = 4
AIM_SECONDS = 10
_NO_ROOM = re.compile("disk is full|No space left|out of disk space")


@dataclass(frozen=True)
class Fault:
    kind: str
    gap_seconds: float
    seed: int


def plan(terms: Terms) -> list[Fault]:
    """SQLite has no server to kill."""
    rng = random.Random(f"{terms.seed} {terms.database}")
    deck = itertools.cycle(kind for kind in _DECK if terms.database == "postgres" or kind != "kill database")
    kinds = rng.sample(list(itertools.islice(deck, terms.faults)), terms.faults)
    return [Fault(kind, rng.expovariate(1 / terms.gap), rng.getrandbits(32)) for kind in kinds]


class Striker:
    def __init__(
        self, disk: Path, stack: Stack, model: Model, traffic: Traffic, owner: Owner, journal: Journal
    ) -> None:
        self._disk, self._stack, self._model = disk, stack, model
        self._traffic, self._owner, self._journal = traffic, owner, journal
        self._one_of_a_kind = {kind: threading.Lock() for kind in KINDS}
        self._notes = itertools.count(1)
        self.struck: list[Strike] = []
        self.misses = 0

    def run(self, faults: list[Fault], after_each: Callable[[], None]) -> None:
        room = threading.Semaphore(AT_ONCE)

        def strike(fault: Fault) -> None:
            try:
                with self._one_of_a_kind[fault.kind]:
                    self._strike(fault)
                after_each()
            finally:
                room.release()

        with ThreadPoolExecutor(AT_ONCE) as threads:
            begun, left = [], list(faults)
            while left:
                fault = left[0]
                # An adoption is over so soon that a fault would hardly ever meet one by chance.
                if self._owner.about_to_adopt.wait(fault.gap_seconds):
                    self._owner.about_to_adopt.clear()
                    fault = next((each for each in left if each.kind in _AT_AN_ADOPTION), fault)
                left.remove(fault)
                room.acquire()
                begun.append(threads.submit(strike, fault))
            for each in begun:
                each.result()

    def _strike(self, fault: Fault) -> None:
        rng = random.Random(fault.seed)
        action = self._spoil if fault.kind in MODEL_FAULTS else self._kill
        for _ in range(TRIES):
            if self._fill(rng) if fault.kind == "fill disk" else action(fault.kind, rng):
                return
            self.misses += 1
            self._journal.note("missed", kind=fault.kind)

    def _count(self, kind: str, **facts: object) -> None:
        owner = self._owner
        strike = Strike(
            kind=kind,
            in_turn=self._traffic.in_flight,
            in_change=owner.in_flight,
            after_verdict=owner.after_verdict,
        )
        self.struck.append(strike)
        self._journal.note("struck", **dict(strike), **facts)

    def _kill(self, kind: str, rng: random.Random) -> bool:
        name, deadline = kind.removeprefix("kill "), time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            if self._stack.kill_database() if name == "database" else self._kill_one(name, rng):
                self._count(kind)
                return True
            time.sleep(rng.uniform(1, 6))  # Or it would always be caught starting.
        return False

    def _kill_one(self, name: str, rng: random.Random) -> bool:
        with contextlib.suppress(psutil.NoSuchProcess):
            aims = name == "worker" and rng.random() < 0.5 and not self._owner.after_verdict
            if victims := (aims and self._workers_in_a_tool_call()) or self._stack.processes(name):
                rng.choice(victims).kill()
                return True
        return False

    def _workers_in_a_tool_call(self) -> list[psutil.Process]:
        deadline, found = time.monotonic() + AIM_SECONDS, list[psutil.Process]()
        while not found and time.monotonic() < deadline:
            time.sleep(0.1)
            with contextlib.suppress(psutil.NoSuchProcess):
                found = [
                    worker
                    for worker in self._stack.processes("worker")
                    if any(each.name() == "sleep" for each in worker.children(recursive=True))
                ]
        return found

    def _spoil(self, kind: str, rng: random.Random) -> bool:
        self._model.arm(misbehaviour := Misbehaviour(kind, rng.choice((1, 1, 2, 4)), rng))
        if not misbehaviour.struck.wait(PATIENCE_SECONDS):
            misbehaviour.requests = 0
            return False
        self._count(kind)
        return True

    def _fill(self, rng: random.Random) -> bool:
        """A database writes on for a while into space that it has, so messages are stored until it cannot."""
        traffic, deadline = self._traffic, time.monotonic() + PATIENCE_SECONDS
        refusals, logged = len(traffic.refusals), len(self._stack.database_log())
        failure = None
        if rng.random() < 0.75:
            self._stack.shrink_log()
        with full(self._disk):
            self._journal.note("disk filled")
            while failure is None and time.monotonic() < deadline:
                traffic.leave(next(self._notes))
                time.sleep(0.5)
                errors = (*traffic.refusals[refusals:], *self._stack.database_log()[logged:])
                failure = next(filter(_NO_ROOM.search, errors), None)
            if failure:
                self._count("fill disk", failure=failure)
                time.sleep(rng.uniform(0, 5))
        self._journal.note("disk freed")
        return failure is not None
