"""Knowing an edit that was rolled back when it comes again, whatever its comments, layout or company."""

import ast
import difflib
import re

from substrate.changes import Change
from substrate.store import Store
from substrate.trees import Tree, changed_paths

Edit = tuple[str, tuple[str, ...], tuple[str, ...]]
"""The folder of a file, and the words that were taken out of it and put in. A new name is no new edit."""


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
                    (path.rpartition("/")[0], _words(before[start:end]), _words(after[new_start:new_end]))
                )
    return edits


def _lines(path: str, text: str) -> list[str]:
    if path.endswith(".py"):
        try:
            text = ast.unparse(ast.parse(text))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return text.splitlines()
    return [line for line in text.splitlines() if line.strip()]


def _words(lines: list[str]) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+|\S", " ".join(lines).casefold()))
