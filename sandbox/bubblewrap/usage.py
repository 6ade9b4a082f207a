"""Adding up what the processes of a bubblewrap sandbox use, as resource limits bind only one each."""
# ruff: noqa: PTH208
# Paths are strings here: each sandbox is looked at fifty times a second, and `Path` doubled the cost.

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sandbox.box import MB
from sandbox.protocol import Limit, Limits
from sandbox.scratch import scratch_bytes, tmp_bytes

MOST_LOOKS_SKIPPED = 25
"""The most idle checks skipped in a row: a core without a timer tick reports a running thread's time late."""
MOST_KEPT_OPEN = 4
"""The threads whose counters stay open, since finding one takes far longer than reading it. A loop has three."""


class Census:
    def __init__(self, root: str, limits: Limits) -> None:
        """`root` is the sandbox's root directory, as the host sees it."""
        self._root, self._limits = root, limits
        self._threads: list[str] = []
        self._counted: list[bytes] | None = None
        """How much each thread had run before the last count, if that found no other thread."""
        self._skipped = 0
        self._counters: dict[str, int] = {}

    def close(self) -> None:
        while self._counters:
            os.close(self._counters.popitem()[1])

    def check_processes(self) -> Limit | None:
        """Check processes, memory and `/tmp`. Skipped while no thread has run, as when a loop waits for its model."""
        progress = self._progress()
        if progress and progress == self._counted and self._skipped < MOST_LOOKS_SKIPPED:
            self._skipped += 1
            return None
        self._counted, self._skipped = None, 0
        with self._unless_ended():
            processes = []
            room = self._limits.processes + 1  # The first process is Pawl's own.
            for pid in filter(str.isdigit, os.listdir(f"{self._root}/proc")):
                processes.append(_threads(f"{self._root}/proc/{pid}"))
                # Stop counting at once: for root, this check is all that stops a fork bomb.
                if (room := room - len(processes[-1])) < 0:
                    return "processes"
            if _over_memory(processes, self._limits.memory_mb * MB):
                return "memory"
            if tmp_bytes(self._root) > self._limits.disk_mb * MB:
                return "disk"
            threads = [thread for process in processes for thread in process]
            if threads == self._threads:
                self._counted = progress
            else:
                self._threads = threads
                self.close()
        return None

    def check_scratch(self) -> Limit | None:
        """Check the disk limit, counting deleted files that are still open in a writable mount. It can be slow."""
        with self._unless_ended():
            if scratch_bytes(self._root) > self._limits.disk_mb * MB:
                return "disk"
        return None

    def _progress(self) -> list[bytes] | None:
        """Counters that change whenever a thread runs. None if one has ended, or the kernel does not keep count."""
        try:
            found = [self._counter(f"{thread}/schedstat") for thread in self._threads]
        except OSError:
            self.close()
            return None
        return None if any(each.startswith(b"0 ") for each in found) else found

    def _counter(self, path: str) -> bytes:
        if path not in self._counters and len(self._counters) < MOST_KEPT_OPEN:
            self._counters[path] = os.open(path, os.O_RDONLY)
        return os.pread(self._counters[path], 256, 0) if path in self._counters else _read(path)

    @contextmanager
    def _unless_ended(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            # The kernel has several errors for a sandbox that is ending. Its root has then gone.
            if _readable(Path(self._root)):
                raise


def _readable(folder: Path) -> bool:
    try:
        return folder.is_dir()
    except OSError:
        return False


def _read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 1 << 16)
    finally:
        os.close(descriptor)


def _threads(process: str) -> list[str]:
    try:
        return [f"{process}/task/{thread}" for thread in os.listdir(f"{process}/task")]
    except (FileNotFoundError, ProcessLookupError):
        return []


def _over_memory(processes: list[list[str]], limit_bytes: int) -> bool:
    resident = [_memory(threads, "status", (b"RssAnon:", b"RssShmem:", b"VmSwap:")) for threads in processes]
    if sum(resident) <= limit_bytes:
        return False
    # That counts a page once for each forked process that shares it. The exact figure is slow to read.
    shares = [
        _memory(threads, "smaps_rollup", (b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:")) for threads in processes
    ]
    return sum(share or upper for share, upper in zip(shares, resident, strict=True)) > limit_bytes


def _memory(threads: list[str], file: str, fields: tuple[bytes, ...]) -> int:
    # Threads share their memory, but one that has exited, even the first, reports none.
    for thread in threads:
        try:
            lines = _read(f"{thread}/{file}").split(b"\n")
        except (FileNotFoundError, ProcessLookupError, PermissionError):
            continue
        if kilobytes := sum(int(line.split()[1]) for line in lines if line.startswith(fields)):
            return kilobytes * 1024
    return 0
