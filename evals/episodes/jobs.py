"""The episodes of one case as a job, and how a run asks for its jobs to be done by other workers.

A run reads the results from the database in its own order, so a verdict does not depend on how many workers
there were, or on which finished first.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from evals.episodes.episode import run_episode
from evals.episodes.results import Episode
from pawl.agent.context import Runtime


class Job(BaseModel, frozen=True):
    """The episodes of one case that are still missing."""

    run: str
    case: str
    versions: tuple[str, ...]
    shares_with: str | None = None
    candidate: str | None = None
    """The version whose episode counts as a use of the case."""
    further: tuple[str, ...] = ()
    """An evaluation's next cases, which share the job to spare Temporal."""

    async def do(self, runtime: Runtime) -> list[Episode]:
        store, episodes = runtime.store, await self._run(runtime, self.case)
        for case in self.further:
            # A pause holds only the agent's own runs. The owner's would hand the job out again at once, for ever.
            if not (store.controls.paused() and store.campaigns.attempt_of(self.run)):
                episodes += await self._run(runtime, case)
        return episodes

    async def _run(self, runtime: Runtime, case: str) -> list[Episode]:
        # One after the other, so that the second can be given the first one's responses.
        episodes, earlier = [], self.shares_with
        for version in self.versions:
            uses_case = version == self.candidate
            episodes.append(
                await run_episode(runtime, self.run, case, version, shares_with=earlier, uses_case=uses_case)
            )
            earlier = episodes[-1].stream
        return episodes


@dataclass(frozen=True)
class Pool:
    """The workers that would take a run's jobs. A run that is given none does its jobs itself."""

    lanes: int
    """How many jobs they do at once."""
    busy: bool = False
    """They are still at work on some of this run's."""

    @property
    def window(self) -> int:
        """How many jobs are worth handing out: the one that each lane does, and its next."""
        return 2 * self.lanes


class Unfinished(Exception):
    """A batch ends before its run does. The message says how far it came; the next batch goes on from there."""


class JobsWanted(Unfinished):
    """The run goes on once the pool has done `needed`. Those `ahead` will probably be needed next."""

    def __init__(self, progress: str, pool: Pool, needed: Sequence[Job], ahead: Sequence[Job]) -> None:
        super().__init__(progress)
        self.pool, self.needed, self.ahead = pool, needed, ahead
