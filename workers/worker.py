"""A worker: `pawl worker`, or the one that the guardian starts, with its settings as JSON on standard input."""

import asyncio
import contextlib
import logging
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from sqlalchemy.exc import SQLAlchemyError

from channels.hub import running_hub
from evals.crew import Lanes
from sandbox.bubblewrap import end_stranded
from sandbox.protocol import SandboxUnavailable
from sandbox.standby import standing_by
from substrate import seeds
from substrate.errors import DatabaseUnavailable, PawlError
from substrate.home import Home
from substrate.roster import BEAT_SECONDS, QUEUES, Member, Queue
from substrate.scrubbing import scrub_standard_error
from substrate.store import Store
from workers.control import TemporalControl, connect
from workers.membership import Membership
from workers.mirror_keeper import MirrorKeeper
from workers.namespace import add_search_attributes, keep_search_attributes, prepare_namespace
from workers.processes import ready_marker
from workers.settings import Settings
from workers.wiring import for_episodes, make_runtime, make_worker, open_tracer

log = logging.getLogger(__name__)

SWEEP_SECONDS = 15


async def serve(
    store: Store,
    settings: Settings,
    address: str,
    queues: Sequence[Queue],
    on_ready: Callable[[Member], object],
    *,
    shy: bool = False,
) -> None:
    """Work until SIGTERM or SIGINT, and then drain."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    scrub_standard_error(store.vault.scrub)
    store.spend.allowances.enforce(settings.spend.daily_usd)
    end_stranded(store.home.path)
    runtime = make_runtime(settings, store, settings.sandbox.open())
    client = await connect(address, settings.temporal.namespace)
    await prepare_namespace(client, embedded=settings.temporal.address is None)
    searchable = "turns" in queues and await add_search_attributes(client)
    control, stop = TemporalControl(client, store), asyncio.Event()
    for signum in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signum, stop.set)
    membership = Membership(settings, runtime, queues, shy=shy)
    membership.beat()

    async def beat() -> None:
        try:
            membership.beat()
        except SQLAlchemyError as error:
            log.warning("The roster could not be signed, and will be again: %s", error)

    # The hub and the tracer outlast the worker's drain, so that the last replies and spans still leave.
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(membership.leave)
        runtime = replace(runtime, sandbox=await stack.enter_async_context(standing_by(runtime.sandbox)))
        tracer = stack.enter_context(open_tracer(settings, store))
        if "turns" in queues:
            await stack.enter_async_context(running_hub(runtime, control))
        await stack.enter_async_context(
            make_worker(
                client, control, settings, runtime, queues=queues, searchable=searchable, tracer=tracer
            )
        )
        duties: list[Awaitable[object]] = [stop.wait(), _every(BEAT_SECONDS, beat)]
        if "turns" in queues:
            await control.enqueue_change()
            await asyncio.to_thread(seeds.announce, store)
            duties.append(_every(SWEEP_SECONDS, control.sweep))
            duties.append(_every(SWEEP_SECONDS, MirrorKeeper(store).catch_up))
        if "turns" in queues and searchable:
            embedded = settings.temporal.address is None
            duties.append(_every(SWEEP_SECONDS, lambda: keep_search_attributes(client, embedded=embedded)))
        if "evaluation" in queues:
            lanes = Lanes(for_episodes(runtime, queues), membership.member.id, settings.gate.parallel)
            duties.append(lanes.serve())
        on_ready(membership.member)
        await _until_one_ends(duties)


async def _every(seconds: float, duty: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await duty()
        except DatabaseUnavailable as error:
            log.warning("%s", error)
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


def main() -> None:
    home, settings = Home.from_environment(), Settings.model_validate_json(sys.stdin.read())

    def on_ready(_: Member) -> None:
        ready_marker(home).write_text(str(os.getpid()))

    try:
        shy = settings.temporal.address is None
        store = Store.open(home.with_database(settings.database.url))
        asyncio.run(serve(store, settings, sys.argv[1], QUEUES, on_ready, shy=shy))
    except (PawlError, SandboxUnavailable, DatabaseUnavailable) as error:
        sys.exit(" ".join(str(error).split()))


if __name__ == "__main__":
    main()
