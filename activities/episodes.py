"""The activity that runs one job's episodes on any evaluation worker, and the payloads that hand them out."""

import base64
import hmac
import zlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from temporalio import activity

from activities.payloads import EpisodeRef, Handout, Placement
from evals.episodes.jobs import Job, JobsWanted, Pool
from pawl.agent.context import Runtime
from pawl.settings.temporal import Queue
from pawl.store.processes import WorkerInfo
from pawl.store.store import Store

if TYPE_CHECKING:
    from cryptography.fernet import Fernet


class Cluster(Protocol):
    async def workers(self, queue: Queue) -> list[WorkerInfo]: ...


@dataclass(frozen=True)
class EpisodeActivities:
    runtime: Runtime

    @activity.defn
    async def run_episodes(self, ref: EpisodeRef) -> None:
        """The results go to the database, and not into the history."""
        job = zlib.decompress(_cipher(self.runtime.store).decrypt(ref.job))
        await Job.model_validate_json(job).do(self.runtime)


async def pool_for(cluster: Cluster, placement: Placement, parallel: int) -> Pool | None:
    """The workers to hand episodes to. None if there is only one, which is quicker without an activity for each."""
    if placement == "here":
        return None
    workers, busy = await cluster.workers("evaluation"), placement == "handed_out"
    if len(workers) < 2 and not busy:
        return None
    return Pool(max(sum(each.lanes for each in workers), parallel), busy)


def handout_of(store: Store, wanted: JobsWanted) -> Handout:
    def ref(job: Job) -> EpisodeRef:
        encrypted = _cipher(store).encrypt(zlib.compress(job.model_dump_json().encode()))
        return EpisodeRef(key=_keyed(store, f"{job.run}/{job.case}")[:8].hex(), job=encrypted.decode())

    needed, ahead = [*map(ref, wanted.needed)], [*map(ref, wanted.ahead)]
    return Handout(needed=needed, ahead=ahead, lanes=wanted.pool.lanes)


def _cipher(store: Store) -> "Fernet":
    from cryptography.fernet import Fernet  # Slow to import, and a single worker never needs it.

    return Fernet(base64.urlsafe_b64encode(_keyed(store, "cipher")))


def _keyed(store: Store, text: str) -> bytes:
    return hmac.digest(store.split_key.encode(), f"handout {text}".encode(), "sha256")
