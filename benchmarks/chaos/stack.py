"""Pawl, its further workers and its database, each kept running as a service manager would."""

import contextlib
import os
import sqlite3
import subprocess
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psutil

from benchmarks.chaos.journal import Journal
from benchmarks.chaos.model import SILENCE_SECONDS, TOKENS_A_CALL, USD_A_CALL, Model
from pawl.base.home import Home
from pawl.store.processes import Services
from tests.support.postgres import Postgres

RESTART_SECONDS = 2
SETTINGS = f"""
model = "scripted"
provider = {{ max_tokens = {TOKENS_A_CALL}, silence_seconds = {SILENCE_SECONDS} }}
gate = {{ starter = false, auditor = "off", parallel = 2, practice_cases = 6, sealed_uses = 1000 }}
proposer = {{ strategy = "one_file", candidates = 1, practice_episodes = 0 }}
sandbox = {{ backend = "bubblewrap" }}
canary = {{ first_share = 0.25, min_turns = 3, shadow_turns = 2 }}

[spend]
improvement_share = 1
scheduled_share = 0
guests_share = 0
prices.scripted = {{ input = 0, output = {USD_A_CALL * 1e6 / TOKENS_A_CALL} }}
"""
_POSTGRES = {"fsync": "on", "max_wal_size": "64MB", "dynamic_shared_memory_type": "sysv"}
_PAWL = (sys.executable, "-m", "pawl")


class Stack:
    def __init__(self, disk: Path, out: Path, journal: Journal, model: Model, *, on_postgres: bool) -> None:
        self._out, self._journal, self._bill = out, journal, model.bill
        self._further: dict[int, subprocess.Popen[bytes]] = {}
        self._postgres = Postgres(disk, **_POSTGRES) if on_postgres else None
        self.cap_in_force: float | None = None
        if self._postgres:
            self._postgres.log = out / "postgres.log"
            os.environ["PAWL_DATABASE__URL"] = self._postgres.__enter__().new_database(migrated=False)
        os.environ |= {"PAWL_HOME": str(disk / "home"), "TMPDIR": str(disk), "ANTHROPIC_BASE_URL": model.url}
        self.home = Home.from_environment()
        self.home.path.mkdir(mode=0o700)
        self.home.settings.write_text(SETTINGS)

    def pawl(self, *words: str, cap_usd: float = 0) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [*_PAWL, *words], env=_capped(cap_usd), capture_output=True, text=True, check=False
        )
        self._journal.note("pawl", words=words, status=done.returncode, said=done.stderr[-2000:])
        return done

    def up(self) -> bool:
        """Unless it is running already, with the cap that the owner wants."""
        cap_usd = self._bill.cap_usd
        if cap_usd != self.cap_in_force or not self.processes("guardian"):
            failed = self.pawl("up", "--detach", cap_usd=cap_usd).returncode
            self.cap_in_force = None if failed else cap_usd
        return self.cap_in_force is not None

    def keepers(self, workers: int, over: threading.Event) -> list[Callable[[], None]]:
        """Each is for a thread of its own, and returns once `over` is set."""

        def keep_pawl() -> None:
            while not over.wait(0.5):
                self.up()

        def keep_database() -> None:
            while self._postgres and not over.wait(RESTART_SECONDS):
                if not self._postgres.running:
                    with contextlib.suppress(AssertionError):  # It does not start on a full disk.
                        self._postgres.start()

        def keep_worker(number: int) -> None:
            while not over.is_set():
                cap_usd = self._bill.cap_usd
                with (self._out / f"worker-{number}.log").open("ab") as log:
                    worker = self._further[number] = subprocess.Popen(
                        [*_PAWL, "worker"], env=_capped(cap_usd), stdout=log, stderr=log
                    )
                while not over.wait(0.5) and worker.poll() is None:
                    if cap_usd != self._bill.cap_usd:
                        worker.terminate()
                over.wait(RESTART_SECONDS)

        return [keep_pawl, keep_database, *(partial(keep_worker, number) for number in range(2, workers + 1))]

    def processes(self, name: str) -> list[psutil.Process]:
        """The living ones of a kind: `guardian`, `temporal` or `worker`."""
        pids = [each.pid for each in self._further.values() if name == "worker" and each.poll() is None]
        if services := Services.read(self.home):
            found = services.guardian if name == "guardian" else services.by_name[name].process
            pids += [found.pid] if found and found.alive else []
        with contextlib.suppress(psutil.NoSuchProcess):
            return [psutil.Process(pid) for pid in pids]
        return []

    def shrink_log(self) -> None:
        """SQLite's, whose megabytes of spare room would otherwise take most of a minute to use up."""
        if not self._postgres:
            with (
                contextlib.suppress(sqlite3.Error),
                contextlib.closing(sqlite3.connect(self.home.database)) as file,
            ):
                file.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def database_log(self) -> list[str]:
        return self._postgres.log.read_text(errors="replace").splitlines() if self._postgres else []

    def kill_database(self) -> bool:
        """Returns whether it was running."""
        if not (self._postgres and self._postgres.running):
            return False
        self._postgres.kill()
        return True


def _capped(usd: float) -> dict[str, str]:
    return {**os.environ, "PAWL_SPEND__DAILY_USD": str(usd)}
