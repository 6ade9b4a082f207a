"""Knowing an edit that was rolled back when it comes again, whatever its comments and layout."""

import ast
import contextlib
import difflib

from substrate.changes import Change
from substrate.store import Store
from substrate.trees import Tree, changed_paths

Edit = tuple[str, tuple[str, ...], tuple[str, ...]]
"""The folder of a file, and the lines that were taken out of it and put in. A new name is no new edit."""


def rolled_back_before(store: Store, old: Tree, new: Tree) -> Change | None:
    """The newest rolled-back change all of whose edits are among these."""
    edits = _edits(old, new)
    for change in reversed(store.changes.all("rolled_back")):
        assert change.base and change.candidate
        theirs = _edits(store.versions.tree(change.base), store.versions.tree(change.candidate))
        if theirs and theirs <= edits:
            return change
    return None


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
