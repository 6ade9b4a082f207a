"""The embedded model's process, for the benchmarks that have no guardian to start it."""

import contextlib
import os
import secrets
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from pawl.agent.context import Runtime
from pawl.base.errors import NotReady
from pawl.base.home import Home
from pawl.settings.loading import Settings, load_settings
from pawl.store.processes import free_ports
from pawl.store.store import Store
from workers.guardian import lifecycle
from workers.wiring import make_runtime


@contextlib.contextmanager
def serving(
    model: str, *options: str, key: str | None = None, own_session: bool = False, port: int | None = None
) -> Iterator[str]:
    """Gives its URL. In a session of its own, it outlasts Ctrl-C until the block is left."""
    lifecycle.check_local_extra()
    port = port or free_ports(None)[0]
    command = [sys.executable, "-m", "pawl.local", f"--model={model}", f"--port={port}", *options]
    environment = {**os.environ, "PAWL_LOCAL_KEY": key} if key else None
    server = psutil.Popen(command, env=environment, start_new_session=own_session)
    try:
        while not any(each.status == psutil.CONN_LISTEN for each in server.net_connections()):
            if server.poll() is not None:
                raise NotReady("The embedded model did not start. Its last line above gives the cause.")
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            server.terminate()
        server.wait()


@contextlib.contextmanager
def with_its_model(settings: Settings) -> Iterator[Settings]:
    """If the settings name the embedded model, starts it and points them to it."""
    if not settings.local_model or settings.provider.replay:
        yield settings
        return
    key = secrets.token_urlsafe(24)
    context = f"--context-tokens={settings.provider.context_tokens}"
    with serving(settings.local_model, context, key=key) as url:
        provider = settings.provider.model_copy(update={"base_url": url, "api_key": key})
        yield settings.model_copy(update={"provider": provider})


@contextlib.contextmanager
def throw_away_runtime(**overrides: Any) -> Iterator[Runtime]:
    """The configured model, in a home that is deleted afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        store = Store.create(Home(Path(folder) / "home"))
        with with_its_model(load_settings(store.home, overrides)) as settings:
            yield make_runtime(settings, store, settings.sandbox.open())
