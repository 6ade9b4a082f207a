"""Compares edits, ignoring comments and layout, to find one that repeats a rolled-back change or changes nothing."""

import ast
import contextlib
import difflib
import tomllib
import unicodedata
from collections import Counter

from pawl.base.trees import Tree, changed_paths
from pawl.store.changes.change import Change
from pawl.store.store import Store

Edit = tuple[str, tuple[str, ...], tuple[str, ...]]
"""The folder of a file, and the lines that were taken out of it and put in. A new name is no new edit."""
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200c\u200d\u2060\ufeff"))


def rolled_back_before(store: Store, old: Tree, new: Tree) -> Change | None:
    """The newest rolled-back change all of whose edits are among these."""
    edits = _edits(old, new)
    for change in reversed(store.changes.all("rolled_back")):
        assert change.base and change.candidate
        theirs = _edits(store.versions.tree(change.base), store.versions.tree(change.candidate))
        if theirs and theirs <= edits:
            return change
    return None


def same_in_substance(old: Tree, new: Tree) -> bool:
    """Whether they differ only in layout, comments, invisible characters, empty files or the names of notes."""
    paths = changed_paths(old, new)
    before, after = (
        Counter(filter(None, (_substance(path, tree[path]) for path in paths if path in tree)))
        for tree in (old, new)
    )
    return before == after


def _substance(path: str, text: str) -> tuple[str, ...] | None:
    """A file in normal form. Unlike `_lines`, it keeps the case of prose: capitals can change what a model does."""
    parts = unicodedata.normalize("NFC", text).translate(_INVISIBLE).split()
    if path.endswith(".py"):
        parts = _lines(path, text)
    elif path.endswith(".toml"):
        with contextlib.suppress(tomllib.TOMLDecodeError, RecursionError):
            parts = sorted(map(repr, tomllib.loads(text).items()))
    return ("a note" if path.startswith("prompts/notes/") else path, *parts) if parts else None


def _edits(old: Tree, new: Tree) -> set[Edit]:
    edits: set[Edit] = set()
    for path in changed_paths(old, new):
        before, after = _lines(path, old.get(path, "")), _lines(path, new.get(path, ""))
        for tag, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
            if tag != "equal":
                edits.add(
                    (path.rpartition("/")[0], tuple(before[start:end]), tuple(after[new_start:new_end]))
                )
    return edits


def _lines(path: str, text: str) -> list[str]:
    """Python in its normal form, where indentation and case still tell. Of prose, each word is a line."""
    if path.endswith(".py"):
        with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            return ast.unparse(ast.parse(text)).splitlines()
    return text.casefold().split()
