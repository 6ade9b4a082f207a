"""Reads the edits in an untrusted copy of Pawl's source. Follows no link, and opens only regular files."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from pawl.base.errors import BadInput
from pawl.base.trees import LITTER, MAX_ENTRIES, MAX_FILE_BYTES, MAX_TREE_BYTES, PLAIN_NAME, Snapshot
from pawl.store.changes.own_source.staging import EXECUTABLE, FILE, LINK, SUBMODULE, Entry, Staging

MAX_DEPTH = 16


class _Refused(Exception):
    pass


def read_edits(staging: Staging, base: str, directory: Path) -> tuple[dict[str, str], Snapshot]:
    """Only the files that differ: as `base` has them, and as `directory` does. Raises `BadInput` if too much."""
    tracked = staging.entries(base)
    before: dict[str, str] = {}
    after: dict[str, str] = {}
    refused: dict[str, str] = {}
    try:
        found = dict(_walk(staging, tracked, directory))
        changed = [
            path
            for path in sorted(tracked.keys() | found.keys())
            if _differs(tracked.get(path), found.get(path))
        ]
        if len(changed) > MAX_ENTRIES:
            raise _too_much()
        for path in changed:
            try:
                old, new = _texts(staging, path, tracked.get(path), found.get(path))
            except _Refused as why:
                refused[ascii(path)[1:-1]] = str(why)
                continue
            before |= {} if old is None else {path: old}
            after |= {} if new is None else {path: new}
            if sum(map(len, after.values())) > MAX_TREE_BYTES:
                raise _too_much()
    except OSError as error:
        raise BadInput(f"Cannot read {error.filename}: {error.strerror}. Check the path.") from error
    return before, Snapshot(files=after, refused=refused)


def _walk(staging: Staging, tracked: Mapping[str, Entry], directory: Path) -> Iterator[tuple[str, Path]]:
    """Everything but folders and what the base ignores. A folder that may not be entered is yielded itself."""
    known = tracked.keys() | {f"{parent}/" for path in tracked for parent in PurePosixPath(path).parents}
    folders, new = [""], 0
    with staging.ignoring(tracked) as ignored:
        while folders:  # A level at a time, so that git is asked once for each.
            level = [name for folder in folders for name in _list(directory, folder)]
            unknown = [name for name in level if name not in known]
            skipped = ignored(unknown) | {name for name in unknown if PurePosixPath(name).name in LITTER}
            if (new := new + len(set(unknown) - skipped)) > MAX_ENTRIES:
                raise _too_much()
            folders = []
            for name in level:
                path = name.removesuffix("/")
                is_submodule = path in tracked and tracked[path].mode == SUBMODULE
                if name in skipped or path == ".git" or is_submodule:
                    continue
                if name != path and (name in known or _is_plain(path)):
                    folders.append(name)
                else:
                    yield path, directory / path


def _list(directory: Path, folder: str) -> list[str]:
    with os.scandir(directory / folder) as entries:
        return [f"{folder}{each.name}{'/' if each.is_dir(follow_symlinks=False) else ''}" for each in entries]


def _differs(entry: Entry | None, file: Path | None) -> bool:
    if entry is None or file is None:
        return entry is None or entry.mode != SUBMODULE
    if file.is_symlink() != (entry.mode == LINK) or file.lstat().st_size != entry.size:
        return True
    if not (file.is_symlink() or file.is_file()):
        return True
    # Path.readlink would tidy the target, and so change its hash.
    content = os.readlink(bytes(file)) if file.is_symlink() else file.read_bytes()  # noqa: PTH115
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest() != entry.blob


def _texts(
    staging: Staging, path: str, entry: Entry | None, file: Path | None
) -> tuple[str | None, str | None]:
    """The file before and after, with None where there is none."""
    if not _is_plain(path):  # `.git`, `.gitattributes` and `.github` among them.
        raise _Refused("hidden, oddly named or nested too deeply")
    if (entry and entry.mode not in (FILE, EXECUTABLE)) or (
        file and (file.is_symlink() or not file.is_file())
    ):
        raise _Refused("a link or a special file")
    if max(entry.size if entry else 0, file.stat().st_size if file else 0) > MAX_FILE_BYTES:
        raise _Refused(f"over {MAX_FILE_BYTES:,} bytes")
    return _text(staging.content(entry)) if entry else None, _text(file.read_bytes()) if file else None


def _text(content: bytes) -> str:
    try:
        if b"\0" not in content:
            return content.decode()
    except UnicodeDecodeError:
        pass
    raise _Refused("not UTF-8 text")


def _is_plain(path: str) -> bool:
    parts = path.split("/")
    return len(parts) <= MAX_DEPTH and all(map(PLAIN_NAME.fullmatch, parts))


def _too_much() -> BadInput:
    return BadInput(
        f"A proposal may change {MAX_ENTRIES:,} entries and {MAX_TREE_BYTES:,} bytes. Remove what it does not need."
    )
