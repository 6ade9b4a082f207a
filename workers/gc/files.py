"""What can go from the home's folders."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

from sandbox.files import remove_tree, tree_bytes
from substrate.errors import BadInput
from substrate.repository import Repository
from substrate.restore_points import everywhere
from substrate.store import Store
from workers.gc.litter import Litter
from workers.gc.stored import idle_owners
from workers.supervised import MAX_LOG_BYTES

MOST_LOOSE_BYTES = 5_000_000


def checkouts(store: Store, since: datetime) -> Iterator[Litter]:
    """Each is made again when it is next needed. Every use sets its time."""

    def is_stale(path: Path) -> bool:
        return path.lstat().st_mtime < since.timestamp() and not path.name.startswith(store.incumbent())

    def remove(path: Path) -> None:
        if is_stale(path):  # Aside first, so that nothing ever mounts half of one.
            remove_tree(path.rename(path.with_name(f"old-{path.name}")))

    for path in filter(is_stale, store.home.checkouts.glob("*")):
        yield Litter(tree_bytes(path), partial(remove, path))


def scratch_workspaces(store: Store, since: datetime) -> Iterator[Litter]:
    """What crashes and cancels left behind. Never the owner's workspace or a guest's: no run owns those."""
    for owner in idle_owners(store, since):
        for path in store.workspaces.under(owner):
            yield Litter(tree_bytes(path), partial(remove_tree, path))


def restore_points(store: Store, since: datetime) -> Iterator[Litter]:
    """One item for each workspace that has old ones. Snapshots stay."""
    for points in everywhere(store):
        with suppress(BadInput):  # The next command sets a damaged file aside.
            if (size := points.bytes_before(since)) is not None:
                yield Litter(size, partial(points.expire, since))


def logs(store: Store) -> Iterator[Litter]:
    """A process that never restarts keeps its log open, so the file is cut in place."""

    def rotate(path: Path) -> None:
        with path.open("r+b") as log, path.with_suffix(".log.1").open("wb") as older:
            log.seek(-MAX_LOG_BYTES, os.SEEK_END)
            shutil.copyfileobj(log, older)
            log.truncate(0)

    for path in store.home.logs.glob("*.log"):
        if (size := path.stat().st_size) > MAX_LOG_BYTES:
            yield Litter(size - MAX_LOG_BYTES + _size(path.with_suffix(".log.1")), partial(rotate, path))


def loose_git_objects(store: Store) -> Iterator[Litter]:
    """They are packed. None is dropped: the owner may have commits of their own in the mirror."""
    mirror = store.home.repository

    def pack() -> None:
        with mirror.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            Repository(mirror).run("repack", "-d", "-q")

    if (size := sum(map(tree_bytes, mirror.glob("objects/??")))) > MOST_LOOSE_BYTES and shutil.which("git"):
        yield Litter(size, pack)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
