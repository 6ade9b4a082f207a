"""What a restore point costs in an empty workspace and in a large one: `python -m benchmarks.restore_points`.

It times the call that the worker makes before a command, with its commit, each time for a new turn.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from uuid import uuid4

from pawl.store.workspace.restore_points import RestorePoints

FILES, SAMPLES = 50_000, 30


def timed(workspace: Path) -> tuple[float, float]:
    """Milliseconds on the clock, and of CPU."""
    began, used = time.perf_counter(), time.process_time()
    RestorePoints(workspace, None).keep("conversation/main", str(uuid4()))
    return 1000 * (time.perf_counter() - began), 1000 * (time.process_time() - used)


def filled(workspace: Path, files: int, folders: int) -> Path:
    workspace.mkdir()
    for number in range(files):
        (folder := workspace / str(number % folders) if folders else workspace).mkdir(exist_ok=True)
        (folder / f"{number}.txt").write_text(f"{number} " * 100)
    return workspace


def write(workspace: Path) -> None:
    (workspace / "note.txt").write_text(str(uuid4()))


def write_and_delete(workspace: Path) -> None:
    write(workspace)
    (workspace / "note.txt").unlink()


def measure(folder: Path) -> None:
    workspaces = {
        "empty": filled(folder / "empty", 0, 0),
        f"{FILES:,} files in 500 folders": filled(folder / "nested", FILES, 500),
        f"{FILES:,} files in one": filled(folder / "flat", FILES, 0),
    }
    time.sleep(2)  # Files newer than that are read once more.
    changes: dict[str, Callable[[Path], None]] = {
        "nothing has changed": lambda _: None,
        "one file was written": write,
        "every file must be looked at": write_and_delete,
    }
    for name, workspace in workspaces.items():
        print("{}, the first: {:,.1f} ms, {:,.1f} ms of CPU".format(name, *timed(workspace)))
    for what, change in changes.items():
        samples: dict[str, list[tuple[float, float]]] = {name: [] for name in workspaces}
        for _ in range(SAMPLES):
            for name, workspace in workspaces.items():
                change(workspace)
                samples[name].append(timed(workspace))
        for name, times in samples.items():
            clock, cpu = map(statistics.median, zip(*times, strict=True))
            print(f"{name}, {what}: {clock:,.1f} ms, {cpu:,.1f} ms of CPU")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch))
