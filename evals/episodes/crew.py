"""Spreading one run's episodes over several workers.

The activity that drives a run offers its next cases in the database, and every evaluation worker takes as many as
it has free lanes. An activity for each would cost as much as a short episode does. The driver reads the results
in its own order, so a verdict does not depend on how many workers there were, or on which finished first.
"""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from evals.episodes import results
from evals.episodes.episode import run_episode, together
from pawl.agent.context import Runtime
from pawl.base.errors import PawlError
from pawl.store.db import collections
from pawl.store.db.documents import Documents
from pawl.store.roster import Roster
from pawl.store.store import Store
from sandbox.protocol import SandboxUnavailable

log = logging.getLogger(__name__)

LOOK_SECONDS = 0.1
IDLE_SECONDS = 0.3
ALONE_SECONDS = 2
OFFER_SECONDS = 15
"""Nothing more is taken from an offer whose driver has been silent for this long, as it is during a pause."""
FORGOTTEN_SECONDS = 3600
"""After this, an offer is taken to be that of a run which was closed between two batches."""
AHEAD = 2
"""Cases on offer for each lane: the one that it runs, and its next."""


class Job(BaseModel, frozen=True):
    """The episodes of one case that are still missing."""

    run: str
    case: str
    versions: tuple[str, ...]
    shares_with: str | None = None
    candidate: str | None = None
    """The version whose episode counts as a use of the case."""

    @property
    def key(self) -> str:
        return "/".join((self.run, self.case, *self.versions))

    async def do(self, runtime: Runtime) -> list[results.Episode]:
        # One after the other, so that the second can be given the first one's responses.
        episodes, earlier = [], self.shares_with
        for version in self.versions:
            uses_case = version == self.candidate
            episodes.append(
                await run_episode(
                    runtime, self.run, self.case, version, shares_with=earlier, uses_case=uses_case
                )
            )
            earlier = episodes[-1].stream
        return episodes


class _Offer(BaseModel):
    jobs: list[Job] = []
    until: float = 0
    holders: dict[str, str] = {}
    """The worker that has each case."""
    given_back: set[str] = set()
    """Cases whose lane met an error. The driver runs them itself, so that the error is its activity's."""


def _offers(store: Store) -> Documents[_Offer]:
    return Documents(store.db, None, collections.EPISODES_ON_OFFER, _Offer)


def any_on_offer(store: Store) -> bool:
    return bool(_offers(store).all())


class Crew:
    """The driver's side: offers a run's episodes to the workers, and waits for their results."""

    def __init__(self, runtime: Runtime, run: str, parallel: int) -> None:
        self._runtime, self._store, self._run, self._parallel = runtime, runtime.store, run, parallel
        self._offers, self._roster = _offers(runtime.store), Roster(runtime.store.db)

    def reach(self) -> int:
        """How many cases are worth offering. 0 if there is one worker, which then needs no offers."""
        members = self._roster.live("evaluation")
        if len(members) < 2 and self._offers.get(self._run) is None:
            return 0
        return AHEAD * max(sum(each.lanes for each in members), self._parallel)

    async def finish(
        self, needed: Sequence[Job], ahead: Sequence[Job] = (), deadline: float = math.inf
    ) -> int:
        """Wait for `needed`, with `ahead` on offer behind them. Returns how many are left at the deadline."""
        waiting, wanted = list({job.key: job for job in (*needed, *ahead)}.values()), set(needed)
        reach = max(self.reach(), 1)
        while True:
            while (left := self._unfinished(waiting[:reach])) != waiting[:reach]:
                waiting[:reach] = left
            wanted.intersection_update(waiting)
            if not wanted or time.monotonic() > deadline:
                return len(wanted)
            offer, nobody = self._offer(left), not self._roster.live("evaluation")
            if own := [job for job in left if job in wanted and (nobody or job.key in offer.given_back)]:
                await together(job.do(self._runtime) for job in own[: self._parallel])
            else:
                await asyncio.sleep(LOOK_SECONDS)

    @contextlib.contextmanager
    def offering(self, *going_on: type[Exception]) -> Iterator[None]:
        """The offer ends with the block, and its episodes are cut off, unless it ends with one of `going_on`."""
        try:
            yield
        except going_on:
            raise
        except BaseException:
            self._withdraw()
            raise
        self._withdraw()

    def _withdraw(self) -> None:
        if self._offers.get(self._run):
            self._offers.remove(self._run)

    def _unfinished(self, jobs: list[Job]) -> list[Job]:
        done = results.have(self._store, {job.run for job in jobs}, {job.case for job in jobs})
        return [job for job in jobs if (job.run, job.case, job.versions[-1]) not in done]

    def _offer(self, jobs: list[Job]) -> _Offer:
        offer = self._offers.get(self._run) or _Offer()
        if set(jobs) <= set(offer.jobs) and offer.until > time.time() + OFFER_SECONDS / 2:
            return offer
        with self._store.db.transaction():
            offer = self._offers.get(self._run) or _Offer()
            # A case that is under way stays as it was taken, though half of it may be done by now.
            taken = [job for job in offer.jobs if job.key in offer.holders]
            cases = {(job.run, job.case) for job in taken}
            offer.jobs = self._unfinished(
                [*taken, *(job for job in jobs if (job.run, job.case) not in cases)]
            )
            offer.until, keys = time.time() + OFFER_SECONDS, {job.key for job in offer.jobs}
            offer.holders = {key: holder for key, holder in offer.holders.items() if key in keys}
            offer.given_back &= keys
            self._offers.put(self._run, offer)
        return offer


class Lanes:
    """A worker's side: takes episodes on offer, and runs up to `lanes` of them at once."""

    def __init__(self, runtime: Runtime, member_id: str, lanes: int) -> None:
        self._runtime, self._store, self._id, self._lanes = runtime, runtime.store, member_id, lanes
        self._offers, self._roster = _offers(runtime.store), Roster(runtime.store.db)
        self._held: dict[tuple[str, Job], asyncio.Task[object]] = {}

    async def serve(self) -> None:
        """Run offered episodes until cancelled. Those it held are free again once the worker leaves the roster."""
        try:
            while True:
                try:
                    pause = self._look()
                except Exception as error:
                    log.warning("The episodes on offer could not be read, and will be again: %s", error)
                    await asyncio.sleep(ALONE_SECONDS)
                    continue
                if self._held:
                    await asyncio.wait(self._held.values(), timeout=pause, return_when="FIRST_COMPLETED")
                else:
                    await asyncio.sleep(pause)
        finally:
            for task in self._held.values():
                task.cancel()
            await asyncio.gather(*self._held.values(), return_exceptions=True)

    def _look(self) -> float:
        """Check the offers, and start or cancel episodes. Returns the seconds until the next check."""
        offers, live = self._offers.all(), {each.id for each in self._roster.live("evaluation")}
        for run in [run for run, offer in offers.items() if offer.until < time.time() - FORGOTTEN_SECONDS]:
            self._offers.remove(run)
        for (run, _), task in self._held.items():
            if run not in offers and not task.cancelling():
                task.cancel()
        ended = [held for held, task in self._held.items() if task.done()]
        if ended or (len(self._held) < self._lanes and self._free(offers, live)):
            taken = self._exchange(ended, live)
            for held in ended:
                del self._held[held]
            self._held |= {(run, job): asyncio.create_task(job.do(self._runtime)) for run, job in taken}
        on_offer = any(offer.until > time.time() for offer in offers.values())
        if on_offer or self._held:
            return LOOK_SECONDS
        return IDLE_SECONDS if len(live) > 1 else ALONE_SECONDS

    def _exchange(self, ended: list[tuple[str, Job]], live: set[str]) -> list[tuple[str, Job]]:
        """Hand in those that have ended and take the next, in one transaction."""
        with self._store.db.transaction():
            offers = self._offers.all()
            for run, job in ended:
                failed = _failed(self._held[run, job])
                if (offer := offers.get(run)) and offer.holders.get(job.key) == self._id:
                    del offer.holders[job.key]
                    if failed:
                        offer.given_back.add(job.key)
                    else:
                        offer.jobs.remove(job)
            taken = self._free(offers, live)[: self._lanes - len(self._held) + len(ended)]
            for run, job in taken:
                offers[run].holders[job.key] = self._id
            for run in {run for run, _ in (*ended, *taken)} & offers.keys():
                self._offers.put(run, offers[run])
        return taken

    def _free(self, offers: dict[str, _Offer], live: set[str]) -> list[tuple[str, Job]]:
        """The jobs that nobody holds, with the runs interleaved, so that no run waits for another to end."""
        if self._id not in live:  # The driver and the others would take its cases for free, and run them too.
            return []
        free = []
        for run, offer in offers.items():
            held = {key for key, holder in offer.holders.items() if holder in live} | offer.given_back
            if offer.until > time.time():
                jobs = [job for job in offer.jobs if job.key not in held and (run, job) not in self._held]
                free += [(place, run, job) for place, job in enumerate(jobs, len(offer.holders))]
        return [(run, job) for _, run, job in sorted(free, key=lambda each: each[0])]


def _failed(task: asyncio.Task[object]) -> bool:
    if task.cancelled():
        return True
    if (error := task.exception()) and not isinstance(error, PawlError | SandboxUnavailable):
        log.warning("An episode failed here, and is given back.", exc_info=error)
    return error is not None
