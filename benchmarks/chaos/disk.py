"""Filling the enclosure's disk."""

import contextlib
import errno
import os
import shutil
import threading
from collections.abc import Iterator
from pathlib import Path

from benchmarks.chaos.enclosure import DISK_MB

_PAGE = 4096


@contextlib.contextmanager
def full(disk: Path) -> Iterator[None]:
    """Take every free page, and each that is freed meanwhile."""
    if not disk.is_mount() or shutil.disk_usage(disk).total != DISK_MB << 20:
        raise ValueError(f"{disk} is not the benchmark's own disk, so it is not filled.")
    over, ballast = threading.Event(), disk / "ballast"

    def keep_full() -> None:
        while not over.wait(0.02):
            _take_the_rest(disk, file.fileno())

    with ballast.open("wb") as file:
        ballast.unlink()
        _take_the_rest(disk, file.fileno())
        (keeper := threading.Thread(target=keep_full, daemon=True)).start()
        try:
            yield
        finally:
            over.set()
            keeper.join()


def _take_the_rest(disk: Path, descriptor: int) -> None:
    while (free := shutil.disk_usage(disk).free) >= _PAGE:
        try:
            os.posix_fallocate(descriptor, os.fstat(descriptor).st_size, max(free // 2, _PAGE))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
