"""Writes small private files atomically, so that they survive a power cut, and locks files between processes."""

import contextlib
import fcntl
import os
import sys
from pathlib import Path
from typing import IO


def replace_file(path: Path, content: bytes) -> None:
    """Write atomically, with mode 0600. Only one process may write `path` at a time: they share a temporary file."""
    draft = path.with_name(f"{path.name}.new")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Flush a folder to disk. A new or renamed file in it is not durable until then."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # There, only this empties the drive's own cache.
            with contextlib.suppress(OSError):  # A network drive may not know it.
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)


def try_lock(file: IO[str] | int) -> bool:
    """Lock an open file or folder until it is closed. False if it is locked already."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
