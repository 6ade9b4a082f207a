"""Undoing one change from a command, the client or the console. It needs no worker, no Temporal and no model."""

import asyncio

from pawl.agent.context import Runtime
from pawl.improve import undoing
from pawl.settings.loading import Settings, load_settings
from pawl.store.changes import rollback
from pawl.store.changes.rollback import Rollback
from pawl.store.store import Store


async def undo(
    store: Store, change_id: str, if_live: str | None = None, settings: Settings | None = None
) -> Rollback:
    """Undo one change. The settings and a sandbox are needed only if the result is a version that has never run."""

    def runtime() -> Runtime:
        from workers.wiring import make_runtime  # Slow to import.

        chosen = settings or load_settings(store.home)
        return make_runtime(chosen, store, chosen.sandbox.open())

    plan = await asyncio.to_thread(rollback.plan_undo, store, change_id, if_live)
    if plan.is_new:
        await undoing.check(await asyncio.to_thread(runtime), plan)
    return await asyncio.to_thread(rollback.carry_out, store, plan)
