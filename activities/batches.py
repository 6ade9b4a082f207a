"""Takes a run forward in batches. A batch ends when its time is up, or hands its next episodes to other workers."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable

from activities.episodes import handout_of
from activities.payloads import Progress, RunRef
from evals.episodes.jobs import JobsWanted, Unfinished
from pawl.agent.context import Runtime
from pawl.base.errors import DailyCapReached, NotReady
from pawl.store.changes import queueing
from pawl.store.changes.controls import BEHIND, PAUSED
from pawl.store.changes.initiative.campaigns import AMBIENT
from pawl.store.changes.initiative.limits import HELD
from pawl.store.changes.states import OPEN, Wait
from pawl.store.store import Store

BATCH_SECONDS = 10
"""After this a batch reports back, so that the workflow's page shows how it is going."""
AT_THE_CAP = (
    "Paused at the daily spend cap. It goes on by itself after midnight UTC, or once the cap is raised."
)


async def batch(runtime: Runtime, ref: RunRef, work: Callable[[float], Awaitable[None]]) -> Progress:
    """Run one batch, unless the change must pause. `work` takes a deadline, and raises `Unfinished` at it."""

    def pause(change_id: str, waits_for: Wait, reason: str) -> Progress:
        change = runtime.store.changes.pause(change_id, waits_for, reason)
        return Progress(done=change.state not in OPEN, paused=True, summary=reason)

    await drop_withdrawn_examples(runtime.store)
    if ref.change and runtime.store.controls.paused():
        return pause(ref.change, "resume", PAUSED)
    if ref.change and runtime.store.spend.limits.holds(ref.change):
        return pause(ref.change, "initiative", HELD)
    changes = runtime.store.changes
    if ref.change and queueing.is_behind(changes, changes.get(ref.change)):
        return pause(ref.change, "queue", BEHIND)
    progress = Progress(done=True, summary="Finished")
    try:
        await work(time.monotonic() + BATCH_SECONDS)
    except JobsWanted as wanted:
        progress = Progress(done=False, summary=str(wanted), handout=handout_of(runtime.store, wanted))
    except Unfinished as unfinished:
        progress = Progress(done=False, summary=str(unfinished))
    except DailyCapReached:
        # Failing would forfeit the trial's ledger entry. An evaluation has none, and someone waits for it.
        if ref.change is None:
            raise
        return pause(ref.change, *why_capped(runtime.store, ref.change))
    if ref.change and changes.get(ref.change).paused:
        changes.resume(ref.change)
    return progress


def why_capped(store: Store, change_id: str) -> tuple[Wait, str]:
    attempt = store.campaigns.attempt_of(change_id)
    return ("initiative", HELD) if attempt and attempt.campaign == AMBIENT else ("daily_cap", AT_THE_CAP)


async def drop_withdrawn_examples(store: Store) -> None:
    """Do so before the harness runs. It is not done when a note is forgotten, as that is within a transaction."""
    if store.pinned_cases.withdrawn.all():
        from pawl.admin.erasure import erase_withdrawn_examples  # Slow to import.

        with contextlib.suppress(NotReady):  # Only the agent's own home can sign for it.
            await asyncio.to_thread(erase_withdrawn_examples, store)
