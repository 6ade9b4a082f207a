"""The worker process: the guardian starts it, with its settings as JSON on standard input."""

import asyncio
import contextlib
import logging
import os
import signal
import sys

from channels.hub import running_hub
from sandbox.protocol import SandboxUnavailable
from substrate.errors import PawlError
from substrate.home import Home
from substrate.scrubbing import scrub_standard_error
from substrate.store import Store
from workers.control import TemporalControl, connect
from workers.namespace import add_search_attributes, prepare_namespace
from workers.processes import ready_marker
from workers.settings import Settings
from workers.wiring import make_runtime, make_worker, open_tracer

SWEEP_SECONDS = 15


async def serve(home: Home, settings: Settings, address: str) -> None:
    store = Store.open(home)
    scrub_standard_error(store.vault.scrub)
    runtime = make_runtime(settings, store, settings.sandbox.open())
    client = await connect(address, settings.temporal.namespace)
    await prepare_namespace(client, embedded=settings.temporal.address is None)
    searchable = await add_search_attributes(client)
    control, stop = TemporalControl(client, store), asyncio.Event()
    for signum in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signum, stop.set)
    # The hub and the tracer outlast the worker's drain, so that the last replies and spans still leave.
    async with contextlib.AsyncExitStack() as stack:
        tracer = stack.enter_context(open_tracer(settings, store))
        await stack.enter_async_context(running_hub(runtime, control))
        worker = make_worker(client, control, settings, runtime, searchable=searchable, tracer=tracer)
        await stack.enter_async_context(worker)
        await control.enqueue_change()
        ready_marker(home).write_text(str(os.getpid()))
        while not stop.is_set():
            await control.sweep()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), SWEEP_SECONDS)


def main() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    try:
        asyncio.run(
            serve(Home.from_environment(), Settings.model_validate_json(sys.stdin.read()), sys.argv[1])
        )
    except (PawlError, SandboxUnavailable) as error:
        sys.exit(" ".join(str(error).split()))


if __name__ == "__main__":
    main()
