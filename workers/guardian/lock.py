"""The lock that allows one guardian for each home, and the handover from one guardian to the next.

Only a running guardian has its settings and key, which are never on disk. So it is not ended for new
settings: it stops its processes and stands aside, and comes back unless its successor has started.
"""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ValidationError

from pawl.base.durable import try_lock
from pawl.base.home import Home
from pawl.store.processes import GUARDIAN_STOP_SECONDS, ProcessId


class _Request(BaseModel, frozen=True):
    guardian: ProcessId
    asker: ProcessId
    """The request lapses with this process, so a `pawl up` that is killed leaves no guardian waiting."""


@contextlib.contextmanager
def take_home(home: Home) -> Iterator[bool]:
    """Try to lock the home for the block. Yields False if another guardian has it."""
    with (home.run / "guardian.lock").open("w") as lock:
        yield try_lock(lock)


def standing_aside(home: Home) -> ProcessId | None:
    """The guardian that has been asked to make way, if any."""
    try:
        request = _Request.model_validate_json(_path(home).read_bytes())
    except (OSError, ValidationError):
        return None
    return request.guardian if request.asker.alive else None


def must_stand_aside(home: Home, guardian: ProcessId) -> bool:
    asked = standing_aside(home)
    return asked is not None and asked.pid == guardian.pid


@contextlib.contextmanager
def set_aside(home: Home, guardian: ProcessId) -> Iterator[None]:
    """Free the home for the block. If the block succeeds `guardian` is ended, and otherwise it takes over again."""
    _path(home).write_text(_Request(guardian=guardian, asker=ProcessId.own()).model_dump_json())
    try:
        deadline = time.monotonic() + GUARDIAN_STOP_SECONDS
        while guardian.alive and not _is_free(home):
            if time.monotonic() > deadline:
                guardian.stop()
            time.sleep(0.05)
        yield
        guardian.stop()
    finally:
        _path(home).unlink(missing_ok=True)


def _is_free(home: Home) -> bool:
    with take_home(home) as taken:
        return taken


def _path(home: Home) -> Path:
    return home.run / "succession.json"
