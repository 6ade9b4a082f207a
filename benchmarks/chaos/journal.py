"""What happened and when, a JSON line each, kept off the disk that gets filled."""

import json
import threading
from datetime import UTC, datetime
from pathlib import Path


class Journal:
    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()

    def note(self, what: str, **facts: object) -> None:
        line = json.dumps({"at": f"{datetime.now(UTC):%T.%f}"[:-3], "what": what, **facts}, default=str)
        with self._lock, self._path.open("a") as file:
            file.write(line + "\n")


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
