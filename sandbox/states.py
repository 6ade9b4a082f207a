"""Capturing a folder as content-addressed blobs, and putting one state of it in the place of another.

Sandboxed code may be changing the folder meanwhile, so every step goes from an open folder and follows no link.
"""

import errno
import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from sandbox.files import GONE_OR_REPLACED, give_access, open_folder
from sandbox.scratch import ENTRY_BYTES

MAX_DEPTH = 100
_CHUNK_BYTES = 1024 * 1024
_LISTABLE = stat.S_IRUSR | stat.S_IXUSR


class Blobs(Protocol):
    def put(self, content: bytes) -> str: ...

    def get(self, key: str) -> bytes: ...


class TooMuch(Exception):
    """The message completes a sentence whose subject is the folder."""


class Entry(NamedTuple):
    kind: Literal["folder", "file", "link", "special"]
    mode: int
    keys: list[str]
    """Of a folder's listing, a file's chunks or a link's target."""


@dataclass
class Capture:
    blobs: Blobs
    max_bytes: int
    files: int = 0
    size: int = 0
    _counted: int = 0

    def of(self, root: Path) -> str:
        """The key of the folder's state. Equal states have equal keys."""
        with _inside(None, str(root), _LISTABLE) as folder:
            return self._folder(folder, 0)

    def _folder(self, folder: int, depth: int) -> str:
        if depth > MAX_DEPTH:
            raise TooMuch(f"has folders more than {MAX_DEPTH} deep")
        listing = {}
        for name in sorted(os.listdir(folder)):
            try:
                listing[name] = self._entry(folder, name, depth)
            except OSError as error:
                if error.errno not in GONE_OR_REPLACED:
                    raise
        return self.blobs.put(json.dumps(listing).encode())

    def _entry(self, folder: int, name: str, depth: int) -> Entry:
        status = os.lstat(name, dir_fd=folder)
        # Without the set-id bits, which would give Pawl's identity to whoever ran the file.
        mode = status.st_mode & 0o1777
        self._counted += max(status.st_size, ENTRY_BYTES)
        if self._counted > self.max_bytes:
            raise TooMuch(f"holds more than {self.max_bytes:,} bytes")
        if stat.S_ISDIR(status.st_mode):
            with _inside(folder, name, _LISTABLE) as inner:
                return Entry("folder", mode, [self._folder(inner, depth + 1)])
        if stat.S_ISLNK(status.st_mode):
            return Entry("link", 0, [self.blobs.put(os.fsencode(os.readlink(name, dir_fd=folder)))])
        if stat.S_ISREG(status.st_mode):
            self.files, self.size = self.files + 1, self.size + status.st_size
            return Entry("file", mode, list(map(self.blobs.put, _chunks(folder, name, status))))
        return Entry("special", 0, [])


def _chunks(folder: int, name: str, status: os.stat_result) -> Iterator[bytes]:
    give_access(folder, name, status.st_mode, stat.S_IRUSR)
    # It may have become a pipe, which an ordinary open would wait on.
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise FileNotFoundError(errno.ENOENT, "It was replaced", name)
        if not status.st_mode & stat.S_IRUSR:
            os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
        for offset in range(0, status.st_size, _CHUNK_BYTES):
            yield os.pread(descriptor, _CHUNK_BYTES, offset)
    finally:
        os.close(descriptor)


def restore(blobs: Blobs, root: Path, present: str, wanted: str) -> None:
    """Touches only what differs between the two states, of which `present` has just been captured."""
    with _inside(None, str(root), stat.S_IRWXU) as folder:
        _restore(blobs, folder, _listing(blobs, present), _listing(blobs, wanted))


def _restore(blobs: Blobs, folder: int, present: dict[str, Entry], wanted: dict[str, Entry]) -> None:
    for name in sorted(present.keys() | wanted.keys()):
        old, new = present.get(name), wanted.get(name)
        if old == new:
            continue
        if old and not (new and old.kind == new.kind == "folder"):
            _remove(blobs, folder, name, old)
            old = None
        if new and new.kind == "folder":
            if old is None:
                os.mkdir(name, stat.S_IRWXU, dir_fd=folder)
            with _inside(folder, name, stat.S_IRWXU) as inner:
                before = _listing(blobs, old.keys[0]) if old else {}
                _restore(blobs, inner, before, _listing(blobs, new.keys[0]))
                os.fchmod(inner, new.mode)
        elif new and new.kind == "link":
            os.symlink(os.fsdecode(blobs.get(new.keys[0])), name, dir_fd=folder)
        elif new and new.kind == "file":
            created = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
            with os.fdopen(created, "wb") as file:
                file.writelines(map(blobs.get, new.keys))
                os.fchmod(file.fileno(), new.mode)


def _remove(blobs: Blobs, folder: int, name: str, entry: Entry) -> None:
    with suppress(FileNotFoundError):
        if entry.kind != "folder":
            os.unlink(name, dir_fd=folder)
            return
        with _inside(folder, name, stat.S_IRWXU) as inner:
            _restore(blobs, inner, _listing(blobs, entry.keys[0]), {})
        os.rmdir(name, dir_fd=folder)


def reachable(blobs: Blobs, states: list[str]) -> set[str]:
    """The keys of all the blobs that make up `states`."""
    keys: set[str] = set()
    folders, waiting = set(states), list(states)
    while waiting:
        for entry in _listing(blobs, waiting.pop()).values():
            if entry.kind != "folder":
                keys.update(entry.keys)
            elif entry.keys[0] not in folders:
                folders.update(entry.keys)
                waiting += entry.keys
    return keys | folders


def _listing(blobs: Blobs, key: str) -> dict[str, Entry]:
    listing = {name: Entry(*entry) for name, entry in json.loads(blobs.get(key)).items()}
    if any("/" in name or name in ("", ".", "..") for name in listing):  # It came in a hostile backup.
        raise OSError(errno.EINVAL, "A snapshot names a file outside its folder")
    return listing


@contextmanager
def _inside(parent: int | None, name: str, access: int) -> Iterator[int]:
    if (folder := open_folder(parent, name, access)) is None:
        raise FileNotFoundError(errno.ENOENT, "It is no longer a folder that Pawl can open", name)
    try:
        yield folder
    finally:
        os.close(folder)
