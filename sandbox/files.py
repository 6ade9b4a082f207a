"""Measuring and removing directories that sandboxed code wrote.

Such a tree may hold links to anywhere, folders with no permissions, and nesting deeper than a path, the
call stack or the descriptor table allows. It may also change while it is read.
"""
# ruff: noqa: PTH208

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sandbox.scratch import ENTRY_BYTES

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
GONE_OR_REPLACED = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


def remove_tree(path: Path) -> None:
    """Remove `path` and all below it, following no link. A missing path is not an error."""
    try:
        is_folder = stat.S_ISDIR(path.lstat().st_mode)
    except FileNotFoundError:
        return
    if not is_folder:
        path.unlink()
        return
    for folder, name, status in walk(path, stat.S_IRWXU):
        remove = os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink
        with suppress(FileNotFoundError):
            remove(name, dir_fd=folder)
    with suppress(FileNotFoundError):
        path.rmdir()


def tree_bytes(path: Path) -> int:
    """The space that `path` takes, with every name counted as a block at least.

    A folder that its owner cannot list is made listable, or anything could be hidden in it.
    """
    try:
        top = path.lstat()
    except FileNotFoundError:
        return 0
    total = max(top.st_blocks * 512, ENTRY_BYTES)
    if not stat.S_ISDIR(top.st_mode):
        return total
    linked: set[int] = set()
    for _, _, status in walk(path, stat.S_IRUSR | stat.S_IXUSR):
        total += ENTRY_BYTES if status.st_ino in linked else max(status.st_blocks * 512, ENTRY_BYTES)
        if status.st_nlink > 1:
            linked.add(status.st_ino)
    return total


def give_access(parent: int | None, name: str, mode: int, access: int) -> None:
    """Add `access` to the `mode` that `name` was seen to have, following no link."""
    if mode & access != access:
        # Python raises these two when the name has become a link since it was seen.
        with suppress(NotImplementedError, ValueError, PermissionError):
            os.chmod(name, stat.S_IMODE(mode) | access, dir_fd=parent, follow_symlinks=False)


@dataclass
class _Level:
    name: str
    status: os.stat_result
    unvisited: list[str]


def walk(root: Path, access: int) -> Iterator[tuple[int, str, os.stat_result]]:
    """Yield (open folder, name, status) for all below `root`, each folder after its contents."""
    folder = open_folder(None, str(root), access)
    if folder is None:
        return
    try:
        trail = [_Level(str(root), os.fstat(folder), os.listdir(folder))]
        while trail[-1].unvisited or len(trail) > 1:
            if not trail[-1].unvisited:
                finished = trail.pop()
                left, folder = folder, _parent(folder, trail, access)
                os.close(left)
                if folder is None:
                    return
                yield folder, finished.name, finished.status
                continue
            name = trail[-1].unvisited.pop()
            try:
                status = os.lstat(name, dir_fd=folder)
            except (FileNotFoundError, PermissionError):
                continue
            child = open_folder(folder, name, access) if stat.S_ISDIR(status.st_mode) else None
            if child is None:
                yield folder, name, status
            else:
                os.close(folder)
                folder = child
                trail.append(_Level(name, os.fstat(folder), os.listdir(folder)))
    finally:
        if folder is not None:
            os.close(folder)


def open_folder(parent: int | None, name: str, access: int) -> int | None:
    """Open a folder, first giving its owner `access`. None if it is gone, replaced or someone else's."""
    try:
        status = os.lstat(name, dir_fd=parent)
        if stat.S_ISDIR(status.st_mode):
            give_access(parent, name, status.st_mode, access)
        return os.open(name, _FOLDER, dir_fd=parent)
    except OSError as error:
        if error.errno in (*GONE_OR_REPLACED, errno.EACCES):
            return None
        raise


def _parent(folder: int, trail: list[_Level], access: int) -> int | None:
    """Open the last folder of `trail`, which held `folder`. Levels that are gone are cut from `trail`."""
    with suppress(FileNotFoundError, PermissionError):
        above = os.open("..", _FOLDER, dir_fd=folder)
        if os.path.samestat(os.fstat(above), trail[-1].status):
            return above
        os.close(above)
    # `folder` was moved, so climbing on could leave the tree. Come down again from the top.
    current = None
    for depth, level in enumerate(trail):
        below = open_folder(current, level.name, access)
        if below is None:
            del trail[depth:]
            break
        if current is not None:
            os.close(current)
        current = below
    return current
