"""Starts the embedded Temporal, behind the `doorkeeper` proxy where possible, and replaces a damaged database."""

import logging
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from pawl.base.home import Home
from sandbox.bubblewrap.backend import find_bwrap
from workers.guardian.supervised import python_module
from workers.temporal.doorkeeper import LOOPBACK

_DOORKEEPER = python_module("workers.temporal.doorkeeper")
_UNUSED = (
    *("worker.enableBatcher", "worker.enableNamespaceBatcher", "system.enableParentClosePolicyWorker"),
    *("system.enableDeployments", "system.enableDeploymentVersions", "system.enableNexus"),
    *("worker.historyScannerEnabled", "worker.taskQueueScannerEnabled"),
)
"""Features that Pawl does without. Each keeps workers or queues of its own polling inside the server."""
_UNUSED_TIMERS = ("matching.ephemeralDataUpdateInterval", "matching.backlogMetricsEmitInterval")
"""Each would wake every task queue for its backlog's figures, which nothing reads."""


def why_open(home: Home, cli: Path | None) -> str | None:
    """Why other users of this machine cannot be kept out of the embedded Temporal. None if they can."""
    if sys.platform != "linux":
        return "this system has no network namespaces"
    if (bwrap := find_bwrap()) is None:
        return "bubblewrap is not installed"
    needed = [str(path) for path in (home.path, cli) if path and path.exists()]
    tried = subprocess.run(
        [*_DOORKEEPER, "check", bwrap, *needed], capture_output=True, text=True, check=False
    )
    return (tried.stderr.strip().rpartition("\n")[2] or "the doorkeeper fails") if tried.returncode else None


def command(home: Home, cli: Path, namespace: str, port: int, ui_port: int, *, private: bool) -> list[str]:
    argv = [str(cli), "server", "start-dev", f"--ip={LOOPBACK}", f"--port={port}", f"--ui-port={ui_port}"]
    argv += [f"--db-filename={home.temporal_database}", "--log-level=error", f"--namespace={namespace}"]
    # By default the dev server looks for new tasks ten times a second, which adds 100 ms to each round.
    argv += ["--dynamic-config-value=history.transferProcessorMaxPollRPS=1000"]
    argv += [f"--dynamic-config-value={feature}=false" for feature in _UNUSED]
    argv += [f'--dynamic-config-value={timer}="0s"' for timer in _UNUSED_TIMERS]
    # Reading its namespaces anew every two seconds, the default, was half of the server's CPU time when idle.
    argv += ['--dynamic-config-value=system.namespaceCacheRefreshInterval="15s"']
    if not _is_partitioned(home):  # Four partitions to a queue, the default, doubled the CPU time when idle.
        argv += [
            f"--dynamic-config-value=matching.numTaskqueue{use}Partitions=1" for use in ("Read", "Write")
        ]
    # As durable as the default journal, with one flush for each of its many transactions in place of three.
    argv += ["--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=FULL"]
    return [*_DOORKEEPER, "serve", str(find_bwrap()), str(port), str(ui_port), *argv] if private else argv


def _is_partitioned(home: Home) -> bool:
    """Whether its queues may have several partitions already. Tasks that wait in one would be lost without it."""
    if not home.temporal_database.exists():
        return False
    further = "SELECT 1 FROM task_queues WHERE instr(task_queue_id, CAST('/_sys/' AS BLOB))"
    try:
        with closing(sqlite3.connect(home.temporal_database)) as connection:
            return connection.execute(further).fetchone() is not None
    except sqlite3.DatabaseError:
        return True


log = logging.getLogger(__name__)

_SIDE_FILES = ("-journal", "-wal", "-shm")


def set_aside_if_damaged(home: Home) -> None:
    """Move a damaged database aside, while Temporal is not running. The worker's sweep fills the new one."""
    path = home.temporal_database
    if path.exists():
        if (damage := _damage(path)) is None:
            return
        aside = path.replace(path.with_name(f"{path.name}.damaged"))
        log.warning("%s is damaged (%s). It is now %s, and is rebuilt from the record.", path, damage, aside)
    for ending in _SIDE_FILES:
        path.with_name(path.name + ending).unlink(missing_ok=True)


def _damage(path: Path) -> str | None:
    try:
        with closing(sqlite3.connect(path)) as connection:
            # Temporal creates its tables only if there is no file, so it never gets past an empty one.
            if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'namespaces'").fetchone():
                return "its tables are missing"
            [found] = connection.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.DatabaseError as error:
        # A full disk, a lock or a schema that this SQLite is too old for says nothing about the file.
        broken = error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        return str(error) if broken and "database schema" not in str(error) else None
    return None if found == "ok" else " ".join(found.split())
