"""The guardian: one process for each home, which keeps Temporal, the embedded model and the worker running.

`pawl up` starts it with a `GuardianConfig` as JSON on standard input. Settings
travel by pipe so that the key is never on disk, and so that a restart does not pick up a half-edited file.
"""

import contextlib
import logging
import secrets
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import BaseModel

from pawl.base.encoding import digest
from pawl.base.errors import DatabaseUnavailable
from pawl.base.home import Home
from pawl.settings.loading import Settings
from pawl.store.access.scrubbing import scrub_standard_error
from pawl.store.conversations.turns import conversation_stream
from pawl.store.db.database import Writes
from pawl.store.processes import ProcessId, Service, Services, free_ports
from pawl.store.record.events import Disruption
from pawl.store.record.guardian_log import Supervision
from pawl.store.record.signing import Signer
from pawl.store.store import Store
from workers.guardian import crashes
from workers.guardian.command_server import CommandServer
from workers.guardian.console_launcher import Console
from workers.guardian.daily_gc import collecting_daily
from workers.guardian.lock import must_stand_aside, take_home
from workers.guardian.supervised import Supervised, python_module
from workers.temporal import embedded
from workers.temporal.doorkeeper import LOOPBACK
from workers.temporal.embedded import set_aside_if_damaged

log = logging.getLogger(__name__)

RETRY_SECONDS = 30
REST_SECONDS = 1
"""Between two looks at the record. A signal, a death, a command or a visitor ends the rest at once."""

DRAIN_SECONDS = 120
_WEAKEST_FIRST: tuple[Disruption, ...] = ("restart_services", "restart_all", "stop_services")


class GuardianConfig(BaseModel, frozen=True):
    settings: Settings
    temporal_cli: Path | None
    owner: ProcessId | None
    """If set, everything stops when this process is gone."""


def settings_digest(settings: Settings) -> str:
    return digest(settings.model_dump_json().encode())


def _plan(home: Home, charge: GuardianConfig, last: Services | None) -> tuple[Services, list[Supervised]]:
    """Pick ports and list the processes to run. Call it once the console listens, so no port is picked twice."""
    settings, children, why_open = charge.settings, [], None
    last_ports = (
        [urlsplit(url).port for url in (f"//{last.temporal_address}", last.temporal_ui or "")] if last else []
    )
    port, ui_port, model_port = free_ports(*(last_ports or [None, None]), None)
    address, ui = settings.temporal.address, settings.temporal.ui
    if address is None:
        assert charge.temporal_cli is not None
        address, ui = f"{LOOPBACK}:{port}", f"http://{LOOPBACK}:{ui_port}"
        why_open = embedded.why_open(home, charge.temporal_cli)
        argv = embedded.command(
            home, charge.temporal_cli, settings.temporal.namespace, port, ui_port, private=not why_open
        )
        service = Service(port=port, ui_port=ui_port)
        children.append(Supervised("temporal", argv, service, before_start=set_aside_if_damaged))
    if settings.local_model and not settings.provider.replay:
        key = secrets.token_urlsafe(24)
        argv = [*python_module("pawl.local"), f"--model={settings.local_model}", f"--port={model_port}"]
        argv += [f"--context-tokens={settings.provider.context_tokens}"]
        children.append(
            Supervised("model", argv, Service(port=model_port), environment={"PAWL_LOCAL_KEY": key})
        )
        provider = settings.provider.model_copy(
            update={"base_url": f"http://{LOOPBACK}:{model_port}", "api_key": key}
        )
        settings = settings.model_copy(update={"provider": provider})
    argv = [*python_module("workers.worker"), address, *(["--open"] if why_open else [])]
    children.append(Supervised("worker", argv, Service(), stdin=settings.model_dump_json()))
    services = Services(
        guardian=ProcessId.own(),
        settings_digest=settings_digest(charge.settings),
        model=settings.local_model or settings.model,
        temporal_address=address,
        temporal_namespace=settings.temporal.namespace,
        temporal_ui=ui,
        temporal_is_secured=settings.temporal.is_secured,
        temporal_is_private=settings.temporal.address is None and not why_open,
        by_name={child.name: child.service for child in children},
        stands_aside=True,
    )
    return services, children


def _open_console(settings: Settings, last: Services | None) -> Console | None:
    if not settings.console.enabled:
        return None
    port = settings.console.port or (last.console.port if last and last.console else None)
    return Console.listen(port, settings.model_dump_json(), settings.console.host)


class Rest:
    """A pause that ends early at any signal that has a handler, and at a child's end."""

    def __init__(self) -> None:
        self._signals, self._writer = socket.socketpair()
        self._writer.setblocking(False)
        signal.set_wakeup_fd(self._writer.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def take(self, seconds: float, *listeners: socket.socket | None) -> None:
        """Wait for `seconds`, or until one of the listeners has a caller."""
        if self._signals in select.select([self._signals, *filter(None, listeners)], [], [], seconds)[0]:
            self._signals.recv(4096)


def guard(
    store: Store, charge: GuardianConfig, goes_on: Callable[[], bool], commands: CommandServer, rest: Rest
) -> bool:
    """Supervise for as long as `goes_on`. Returns False if the agent, or another home, had Pawl stopped.

    It also returns when a process needs another port. The next call picks one.
    """
    home = store.home
    if last := Services.read(home):
        last.stop_children()  # Those of a guardian that was killed.
    with _outlasting_errors():
        settle_at_start(store)
    console = _open_console(charge.settings, last)
    services, children = _plan(home, charge, last)
    services.console = console.process.service if console else None
    restarts, restarts_from, published = Restarts(store, children), 0.0, None
    try:
        while goes_on():
            for child in children:
                with _outlasting_errors():
                    # Or the deaths of a worker that may no longer run here would roll the harness back.
                    if (death := child.reap()) and (place := store.hosting.elsewhere()):
                        log.warning("Pawl stops here, as the workspace is now in %s.", place)
                        return False
                    if death and crashes.respond(store, death):
                        child.forgive()
                if not child.is_started and child.service.failures and child.service.lost_a_port:
                    log.warning(
                        "Another program has the %s process's port, so Pawl moves to another.", child.name
                    )
                    return True
            if time.monotonic() >= restarts_from:
                # A restart whose marker cannot be written is still due, and must not be repeated without pause.
                restarts_from = time.monotonic() + RETRY_SECONDS
                with _outlasting_errors():
                    if restarts.advance() == "stop_services":
                        return False
                    restarts_from = 0
            # Each starts only when those before it are ready.
            ready = all(child.tend(home) for child in children)
            if console:
                console.tend(home)
            if services != published and _publish(home, services):
                published = services.model_copy(deep=True)
            rest.take(
                REST_SECONDS if ready else 0.05, commands.listener, console.awaited if console else None
            )
            commands.tend()
    finally:
        if console:
            console.stop()
        for child in reversed(children):
            child.stop()
        _publish(home, services)
    return True


def _publish(home: Home, services: Services) -> bool:
    try:
        services.write(home)
    except OSError:  # A full disk is no reason to stop supervising.
        return False
    return True


@contextlib.contextmanager
def _outlasting_errors() -> Iterator[None]:
    """Log the block's errors and go on: a record that cannot be used is no reason to stop supervising."""
    try:
        yield
    except DatabaseUnavailable as error:
        log.warning("The guardian goes on supervising. %s", error)
    except Exception:
        log.exception("The guardian could not use the record, and goes on supervising.")


def settle_at_start(store: Store) -> None:
    """Mark pending restarts as done, since a new guardian starts every process anew."""
    supervision = Supervision(store)
    if supervision.stopped_by_agent():
        supervision.note("Pawl was started again.")
    if due := supervision.due():
        supervision.conclude(due, "restart_all")


@dataclass
class Restarts:
    """Carries out a restart or stop that the agent asked for: drain, stop, and record that it is done."""

    store: Store
    children: Sequence[Supervised]
    """In the order in which they start, so the worker is last."""
    clock: Callable[[], float] = time.monotonic
    _drain_ends: float | None = None

    def __post_init__(self) -> None:
        self._writes = Writes(self.store.db)

    def advance(self) -> Disruption | None:
        """Once a request is due and the drain is over, stop what it names. Returns what was done.

        The guardian then starts whatever is not running, and the new worker's first sweep wakes the agent.
        """
        if self._drain_ends is None and not self._writes.may_be_new():
            return None
        supervision = Supervision(self.store)
        if not supervision.due():
            self._drain_ends = None
            return None
        if self._drain_ends is None:
            self._drain_ends = self.clock() + DRAIN_SECONDS
        if running := self._running_turns():
            if self.clock() < self._drain_ends:
                return None
            supervision.note(f"The drain ran out of time. Turns that go on after the restart: {running}.")

        self._drain_ends = None
        *others, worker = self.children
        worker.stop()
        # Only now is the list final: the worker's last rounds may have added to it, or withdrawn a stop.
        if not (due := supervision.due()):
            return None
        action = max((request.action for request in due), key=_WEAKEST_FIRST.index)
        for child in reversed(others):
            if child.name != "temporal" or action == "restart_all":
                child.stop()
        supervision.conclude(due, action)
        return action

    def _running_turns(self) -> int:
        turns = self.store.turns
        return sum(bool(turns.started(conversation_stream(name), turn)) for name, turn in turns.unanswered())


def main() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(message)s")
    charge, stop = GuardianConfig.model_validate_json(sys.stdin.read()), threading.Event()
    for signum in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signum, lambda *_: stop.set())
    home, me = Home.from_environment(), ProcessId.own()
    store = Store.open(home.with_database(charge.settings.database.url))
    scrub_standard_error(store.vault.scrub)
    commands, rest = CommandServer(store), Rest()
    signing, collecting = commands.lock_for_thread(), commands.lock_for_thread()

    def wanted() -> bool:
        return not stop.is_set() and (charge.owner is None or charge.owner.alive)

    while wanted():
        with take_home(home) as taken:
            if not taken:
                return  # Another `pawl up` got there first.
            with (
                Signer(store).keeping_up(signing),
                collecting_daily(store, charge.settings, collecting),
                commands.listening(),
            ):
                if not guard(
                    store, charge, lambda: wanted() and not must_stand_aside(home, me), commands, rest
                ):
                    return
        while wanted() and must_stand_aside(home, me):
            time.sleep(0.05)


if __name__ == "__main__":
    main()
