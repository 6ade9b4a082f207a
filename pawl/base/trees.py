"""Reads, writes, diffs and rebases trees. A tree is a harness's files, as a mapping from relative path to text."""

import difflib
import os
import re
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic import BaseModel

from pawl.base.encoding import decode_text
from pawl.base.errors import BadInput

Tree = Mapping[str, str]

MAX_ENTRIES = 1000
MAX_DEPTH = 8
MAX_FILE_BYTES = 256_000
MAX_TREE_BYTES = 2_000_000

# Left behind by Python, linters and file browsers; nobody means them as an edit.
LITTER = {"__pycache__", ".pytest_cache", ".ruff_cache", ".mypy_cache", ".DS_Store", "Thumbs.db"}
PLAIN_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")


class Snapshot(BaseModel, frozen=True):
    """The files read from an untrusted directory, and the entries that were refused."""

    files: dict[str, str]
    refused: dict[str, str] = {}
    """Entries that no harness may hold, each with the reason."""


def read_directory(directory: Path) -> Snapshot:
    """Read a directory's regular files, following no link. Raises `BadInput` past the size limits."""
    files: dict[str, str] = {}
    refused: dict[str, str] = {}
    total = 0
    try:
        for count, (path, entry) in enumerate(_walk(directory), start=1):
            info = entry.stat(follow_symlinks=False)
            _check_count(count)
            if not PLAIN_NAME.fullmatch(entry.name):
                refused[ascii(path)[1:-1]] = "a hidden or oddly named entry"
            elif stat.S_ISDIR(info.st_mode):
                if path.count("/") >= MAX_DEPTH:
                    refused[path] = "nested too deeply"
            elif not stat.S_ISREG(info.st_mode):
                refused[path] = "a link or a special file"
            else:
                total += info.st_size
                _check_size(path, info.st_size, total)
                try:
                    files[path] = decode_text(Path(entry.path).read_bytes())
                except UnicodeDecodeError:
                    refused[path] = "not UTF-8 text"
    except OSError as error:
        raise BadInput(f"Cannot read {error.filename}: {error.strerror}. Check the path.") from error
    return Snapshot(files=dict(sorted(files.items())), refused=refused)


def _walk(directory: Path, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    with os.scandir(directory) as entries:
        for entry in entries:
            if entry.name in LITTER:
                continue
            yield prefix + entry.name, entry
            enter = entry.is_dir(follow_symlinks=False) and prefix.count("/") < MAX_DEPTH
            if enter and PLAIN_NAME.fullmatch(entry.name):
                yield from _walk(Path(entry.path), f"{prefix}{entry.name}/")


def _check_size(path: str, size: int, total: int) -> None:
    if size > MAX_FILE_BYTES:
        raise BadInput(f"{path} has {size:,} bytes; a harness file may have {MAX_FILE_BYTES:,}. Shorten it.")
    if total > MAX_TREE_BYTES:
        raise BadInput(f"A harness may have {MAX_TREE_BYTES:,} bytes in all. Remove what it does not need.")


def check_tree(tree: Tree) -> None:
    """Raises `BadInput` unless `read_directory` would take these files whole, were they written out."""
    entries, total = set[str](), 0
    for path, text in tree.items():
        parts = path.split("/")
        if (
            len(parts) > MAX_DEPTH + 1
            or not all(PLAIN_NAME.fullmatch(part) for part in parts)
            or LITTER & {*parts}
        ):
            raise BadInput(
                f"{path[:200]!r} cannot be a path in the harness. Use letters, digits, `_`, `-` and `.`, start no "
                f"name with a dot, and go at most {MAX_DEPTH} folders deep."
            )
        folders = {"/".join(parts[:depth]) for depth in range(1, len(parts))}
        if clash := folders & tree.keys():
            raise BadInput(f"{min(clash)} cannot be both a file and a folder. Rename one of them.")
        entries |= {path, *folders}
        total += (size := len(text.encode()))
        _check_size(path, size, total)
    _check_count(len(entries))


def _check_count(entries: int) -> None:
    if entries > MAX_ENTRIES:
        raise BadInput(f"A harness holds at most {MAX_ENTRIES:,} entries. Remove what it does not need.")


def write_directory(tree: Tree, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for path, text in tree.items():
        if path.startswith("/") or ".." in path.split("/"):  # Only a record from elsewhere can hold one.
            raise BadInput(f"The stored path {path!r} leads out of its folder. Do not trust this record.")
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_bytes(text.encode())


def changed_paths(old: Tree, new: Tree) -> list[str]:
    return sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))


def describe(old: Tree, new: Tree) -> str:
    """Summarise the changed files, as in `added tools/a.py, edited SELF.md`."""
    return ", ".join(
        f"{'added' if path not in old else 'removed' if path not in new else 'edited'} {path}"
        for path in changed_paths(old, new)
    )


def diff(old: Tree, new: Tree) -> str:
    lines: list[str] = []
    for path in changed_paths(old, new):
        lines += difflib.unified_diff(
            old.get(path, "").splitlines(),
            new.get(path, "").splitlines(),
            f"a/{path}" if path in old else "/dev/null",
            f"b/{path}" if path in new else "/dev/null",
            lineterm="",
        )
    return "".join(f"{line}\n" for line in lines)


def rebase(base: Tree, edited: Tree, onto: Tree) -> tuple[dict[str, str], list[str]]:
    """Carry the edits from `base` to `edited` over to `onto`, by whole files. Also returns the conflicts."""
    merged, conflicts = dict(onto), []
    for path in changed_paths(base, edited):
        if onto.get(path) not in (base.get(path), edited.get(path)):
            conflicts.append(path)
        elif path in edited:
            merged[path] = edited[path]
        else:
            merged.pop(path, None)
    # One side may have made a file where the other made a folder.
    conflicts += [path for path in merged if any(str(parent) in merged for parent in Path(path).parents)]
    return merged, conflicts
