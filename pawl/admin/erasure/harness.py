"""Redacts the harness's files in every stored version, proposal and certificate.

A version keeps its hash, which all the record knows it by, and a signed event accounts for its new files.
"""

import ast
import functools
from collections.abc import Callable, Iterator

from sqlalchemy import select, update

from pawl.base.entries import text_of
from pawl.base.trees import Tree, changed_paths
from pawl.store.changes import rollback
from pawl.store.changes.change import Change
from pawl.store.changes.states import OPEN
from pawl.store.db.schema import episodes, exports, versions
from pawl.store.record.erasing import Eraser
from pawl.store.record.verify import redacted_hashes
from pawl.store.store import Store
from pawl.store.versions.git_mirror import set_aside
from pawl.store.versions.stored_trees import files_apart, files_of, with_files
from sandbox.files import remove_tree

Clean = Callable[[str, str], str | None]
"""Takes a path and its entry in a tree, and gives what is to be left of it. None removes the file."""

_ADVICE = ("examples/", "hooks/", "prompts/", "SELF.md")


def holding(store: Store, clean: Clean) -> set[str]:
    """The paths of the files that `clean` would change."""
    return {path for _, old, new in _redactions(store, clean) for path in changed_paths(old, new)}


def redact(store: Store, eraser: Eraser, clean: Clean, why: str) -> None:
    """Apply `clean` to all stored files of the harness. Call it in a transaction, and `tidy` after that.

    A change whose code or skill would no longer be the one that was tested is rolled back or cancelled, for `why`.
    """
    _take_out_of_use(store, clean := functools.cache(clean), why)
    keys, altered = dict[str, str](), set[str]()
    for key, before, after in _redactions(store, clean):
        keys[key] = with_files(store.artifacts, key, after)
        if not all(
            _works_alike(path, before[path], after.get(path)) for path in changed_paths(before, after)
        ):
            altered.add(key)
    stored = store.db.rows(select(versions.c.id, versions.c.tree))
    redacted = {row.id for row in stored if row.tree in keys}
    rollback.bar(store, [row.id for row in stored if row.tree in altered])
    for old, new in keys.items():
        for table in (versions, exports):
            store.db.execute(update(table).where(table.c.tree == old).values(tree=new))
    for version in redacted:  # Its results were those of other files.
        store.db.execute(update(episodes).where(episodes.c.version == version).values(conditions=None))
    for change in store.changes.all():
        if redacted & {change.base, change.candidate} or keys.keys() & _proposed(change):
            store.changes.redact(
                change.id,
                origin_tree=keys.get(change.origin_tree or "", change.origin_tree),
                proposal=keys.get(change.proposal or "", change.proposal),
                contestants=[
                    each.model_copy(update={"tree": keys.get(each.tree or "", each.tree)})
                    for each in change.contestants
                ],
            )
    staying = stored_trees(store)
    for key in {*keys, *files_apart(store.artifacts, keys)} - staying - files_apart(store.artifacts, staying):
        store.artifacts.remove(key)
    if redacted:
        eraser.vouch_for(sorted(redacted))


def tidy(store: Store) -> None:
    """Bring the checkouts and the git mirror into line with the redacted versions, and remove damaged mirrors."""
    with store.db.transaction(write=False) as connection:
        redacted = redacted_hashes(connection)
    for version in redacted:
        store.versions.redact_checkouts(version)
    if redacted:
        store.sync_git()
    for mirror in set_aside(store.home.repository):
        remove_tree(mirror)


def stored_trees(store: Store) -> set[str]:
    """The digests of all the trees and snapshots that something still refers to."""
    changes = store.changes.all()
    keys = {row.tree for table in (versions, exports) for row in store.db.rows(select(table.c.tree))}
    return keys.union(*map(_proposed, changes), filter(None, (each.seed for each in changes)))


def _proposed(change: Change) -> set[str]:
    return set(
        filter(None, (change.origin_tree, change.proposal, *(each.tree for each in change.contestants)))
    )


def _redactions(store: Store, clean: Clean) -> Iterator[tuple[str, Tree, Tree]]:
    """Each stored tree that `clean` changes: its digest, and its files before and after."""
    changes, clean = store.changes.all(), functools.cache(clean)
    pawls_own = {each.seed for each in changes}.union(
        *(_proposed(each) for each in changes if each.own_source)
    )
    for key in filter(store.artifacts.has, sorted(stored_trees(store) - pawls_own)):
        if (new := _cleaned(old := files_of(store.artifacts.get, key), clean)) != old:
            yield key, old, new


def _cleaned(tree: Tree, clean: Clean) -> Tree:
    return {path: left for path, entry in tree.items() if (left := clean(path, entry)) is not None}


def _take_out_of_use(store: Store, clean: Clean, why: str) -> None:
    def touched(version: str | None) -> list[str]:
        tree = store.versions.tree(version) if version else {}
        return changed_paths(tree, _cleaned(tree, clean))

    def lost(version: str, path: str) -> set[str]:
        """The lines that go from a file, if it then works in another way."""
        if (old := store.versions.tree(version).get(path)) is None or _works_alike(
            path, old, new := clean(path, old)
        ):
            return set()
        return set(old.split("\n")) - set((new or "").split("\n"))

    for change in store.changes.all(*OPEN):
        # A proposer at work has a copy of its base, and would put the words back.
        is_stale = change.state == "running" and touched(change.base)
        if is_stale or set(change.paths).intersection(touched(change.candidate)):
            store.changes.conclude(change.id, "cancelled", why)
    for change in store.changes.all("inconclusive"):  # Or the owner could still approve it.
        if change.candidate and any(lost(change.candidate, path) for path in change.paths):
            store.changes.conclude(change.id, "rejected", why, only_from=("inconclusive",))
    for edit in reversed(store.versions.edits(store.incumbent())[1:]):
        live, parent = store.incumbent(), store.versions.lineage(edit)[1]
        if edit in store.versions.edits(live) and any(
            (lost(edit, path) - lost(parent, path)) & lost(live, path) for path in touched(live)
        ):
            rollback.withdraw_edit(store, edit, why)


def _works_alike(path: str, old: str, new: str | None) -> bool:
    """Whether only advice to the model is lost: of Python, comments and docstrings."""
    if not path.endswith(".py"):
        return old == new or path.startswith(_ADVICE)
    try:
        return _code(old) == _code(new or "")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False


def _code(entry: str) -> str:
    module = ast.parse(text_of(entry) or "")
    for node in ast.walk(module):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    return ast.dump(module)
