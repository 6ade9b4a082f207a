"""The worker process and its periodic duties. `pawl worker` runs it, or the guardian, with JSON settings on stdin."""

import asyncio
import contextlib
import functools
import logging
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

from sqlalchemy.exc import SQLAlchemyError
from temporalio.client import Client
from temporalio.service import RPCError

from evals.episodes.other_models import offer_check
from pawl.agent.context import Runtime
from pawl.base.cancelling import raise_if_cancelled
from pawl.base.errors import DatabaseUnavailable, PawlError
from pawl.base.home import Home, has_room
from pawl.channels.runner import running_channels
from pawl.improve import undoing
from pawl.improve.procedures import ProcedureFinder
from pawl.settings.loading import Settings
from pawl.settings.models import MAIN
from pawl.settings.temporal import QUEUES
from pawl.store.access.scrubbing import scrub_standard_error
from pawl.store.changes.states import OPEN
from pawl.store.db.database import Writes
from pawl.store.processes import CHECK_SECONDS, TurnsWorkers, WorkerInfo, ready_marker
from pawl.store.store import Store
from pawl.store.versions import seeds
from sandbox.bubblewrap.backend import end_stranded
from sandbox.protocol import SandboxUnavailable
from sandbox.standby import standing_by
from workers.agreement import Agreement
from workers.memory_trim import COLLECT_SECONDS, MemoryTrimmer
from workers.temporal.binding import bind
from workers.temporal.connection import connect
from workers.temporal.control import TemporalControl
from workers.temporal.namespace import add_search_attributes, keep_search_attributes, prepare_namespace
from workers.temporal.naming import hide_names, names_are_hidden
from workers.wiring import describe_worker, make_runtime, make_worker, open_tracer

log = logging.getLogger(__name__)

SWEEP_SECONDS = 15
UNDO_SECONDS = 2
TIDY_SECONDS = 600


async def serve(
    store: Store, settings: Settings, address: str, on_ready: Callable[[WorkerInfo], object], *, guarded: bool
) -> None:
    """Work until SIGTERM or SIGINT, and then drain."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    scrub_standard_error(store.vault.scrub)
    end_stranded(store.home.path)
    temporal, queues = settings.temporal, settings.worker.queues
    runtime = make_runtime(settings, store, settings.sandbox.open(store.home.run))
    client = await connect(address, temporal.namespace, temporal)
    await prepare_namespace(client, embedded=temporal.address is None)
    if "turns" in queues:
        store.hosting.check()
        # One that may be turned away must change nothing.
        if guarded or not any(each.guarded for each in TurnsWorkers(store.db).live()):
            await bind(client, store, temporal)
            store.spend.allowances.enforce(settings.spend.daily_usd)
    elif "evaluation" in queues:
        _check_model_keys(settings, store)
    searchable = "turns" in queues and temporal.search_attributes and await add_search_attributes(client)
    control, stop = TemporalControl(client, store), asyncio.Event()
    for signum in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signum, stop.set)
    agreement = Agreement(settings, runtime, address, guarded=guarded)
    agreement.check()
    if not guarded or temporal.address or queues != QUEUES:
        store.home.run.mkdir(mode=0o700, exist_ok=True)
        store.home.worker_note.touch()
    if "turns" in queues:
        store.workspaces.live()
        if names_are_hidden(store):
            await control.delete_named_workflows()

    # The channels and the tracer outlast the worker's drain, so that the last replies and spans still leave.
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(agreement.withdraw)
        runtime = replace(runtime, sandbox=await stack.enter_async_context(standing_by(runtime.sandbox)))
        tracer = stack.enter_context(open_tracer(settings, store))
        if "turns" in queues:
            await stack.enter_async_context(running_channels(runtime, control))
        await stack.enter_async_context(
            make_worker(client, control, settings, runtime, searchable=searchable, tracer=tracer)
        )
        beat = functools.partial(_beat, agreement, client, settings.worker.alive_file)
        duties: list[Awaitable[object]] = [stop.wait(), _every(CHECK_SECONDS, beat)]
        if "turns" in queues:
            await control.enqueue_change()
            await asyncio.to_thread(seeds.announce, store)
            await asyncio.to_thread(offer_check, store, settings)
            duties.append(_every(SWEEP_SECONDS, control.sweep))
            duties.append(_every(SWEEP_SECONDS, MirrorKeeper(store).catch_up, vital=False))
            duties.append(_every(SWEEP_SECONDS, ProcedureFinder(runtime, settings).catch_up, vital=False))
            duties.append(
                _every(UNDO_SECONDS, functools.partial(_undo, runtime, Writes(store.db)), vital=False)
            )
            if store.db.is_postgresql:
                copy_spend = functools.partial(asyncio.to_thread, store.tallies.write_recent)
                duties.append(_every(SWEEP_SECONDS, copy_spend, vital=False))
        else:
            duties.append(_every(TIDY_SECONDS, lambda: asyncio.to_thread(_tidy, store)))
        if searchable:
            embedded = temporal.address is None
            duties.append(_every(SWEEP_SECONDS, lambda: keep_search_attributes(client, embedded=embedded)))
        duties.append(_every(COLLECT_SECONDS, MemoryTrimmer().collect))
        on_ready(describe_worker(settings))
        await _until_one_ends(duties)


def _check_model_keys(settings: Settings, store: Store) -> None:
    """Fail early if a model's key cannot be read. A home without `secrets.key` would fail each trial it drove."""
    for alias, server in {MAIN: settings.provider, **settings.models}.items():
        if server.secret:
            store.vault.reveal(server.secret, f"provider:{alias}")


async def _beat(agreement: Agreement, client: Client, alive_file: Path | None) -> None:
    agreement.check()
    if alive_file:
        with contextlib.suppress(RPCError, OSError):
            if await client.service_client.check_health(timeout=timedelta(seconds=CHECK_SECONDS)):
                alive_file.touch()


async def _undo(runtime: Runtime, writes: Writes) -> None:
    if writes.may_be_new():
        await undoing.catch_up(runtime)


def _tidy(store: Store) -> None:
    """Remove closed changes' scratch files, which their last step removes only in the home where it runs."""
    if store.hosting.elsewhere():
        for change in store.changes.all():
            if change.state not in OPEN:
                store.discard_scratch(change.id)


async def _every(seconds: float, duty: Callable[[], Awaitable[None]], *, vital: bool = True) -> None:
    """Repeat a duty. An error in a `vital` one ends the worker, unless it is that the record is away."""
    while True:
        try:
            await duty()
        except (SQLAlchemyError, DatabaseUnavailable) as error:
            raise_if_cancelled()
            log.warning("The record cannot be used just now: %s", getattr(error, "orig", error))
        except Exception:
            if vital:
                raise
            raise_if_cancelled()
            log.exception("A periodic duty failed, and will be tried again")
        await asyncio.sleep(seconds)


async def _until_one_ends(duties: Sequence[Awaitable[object]]) -> None:
    tasks = [asyncio.ensure_future(duty) for duty in duties]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    for task in ended:
        task.result()


@dataclass
class MirrorKeeper:
    """Brings the git mirror up to date after a crash or a full disk left it behind the record."""

    store: Store
    _mirrored: str | None = None

    async def catch_up(self) -> None:
        """Sync the mirror. It runs git once for each incumbent, and not at every call."""
        incumbent, folder = self.store.incumbent(), self.store.home.path
        if incumbent != self._mirrored and has_room(folder):
            await asyncio.to_thread(self.store.versions.sync_git, incumbent)
            self._mirrored = incumbent if has_room(folder) else None


def main() -> None:
    home, settings = Home.from_environment(), Settings.model_validate_json(sys.stdin.read())

    def on_ready(_: WorkerInfo) -> None:
        ready_marker(home).write_text(str(os.getpid()))

    try:
        store = Store.open(home.with_database(settings.database.url))
        if "--open" in sys.argv:  # Other users of this machine can reach its Temporal.
            hide_names(store)
        asyncio.run(serve(store, settings, sys.argv[1], on_ready, guarded=True))
    except (PawlError, SandboxUnavailable, DatabaseUnavailable) as error:
        sys.exit(" ".join(str(error).split()))


if __name__ == "__main__":
    main()
