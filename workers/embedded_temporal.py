"""How the embedded Temporal is started: behind the doorkeeper, wherever the system has the means."""

import subprocess
import sys
from pathlib import Path

from sandbox.bubblewrap import find_bwrap
from substrate.home import Home
from workers.doorkeeper import LOOPBACK
from workers.supervised import python_module

_DOORKEEPER = python_module("workers.doorkeeper")


def why_open(home: Home, cli: Path | None) -> str | None:
    """Why other users of this machine cannot be kept out of it. None if they can."""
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
    # As durable as the default journal, with one flush for each of its many transactions in place of three.
    argv += ["--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=FULL"]
    return [*_DOORKEEPER, "serve", str(find_bwrap()), str(port), str(ui_port), *argv] if private else argv
