"""Makes a version without some of its edits, as `git revert` does. An edit is named by the version that made it."""

from collections.abc import Collection
from dataclasses import dataclass

from pawl.base.trees import Tree, changed_paths
from pawl.store.versions import merging
from pawl.store.versions.versions import Versions


@dataclass(frozen=True)
class Conflict:
    paths: list[str]


def without(versions: Versions, version: str, edits: Collection[str]) -> str | Conflict:
    """`version` without `edits`: an earlier version that has just the other edits, or else a new one on top."""
    made = _revert(versions, version, edits)
    if isinstance(made, str | Conflict):
        return made
    return versions.commit_revert(made, version, edits)


def clear_of(versions: Versions, version: str, edits: Collection[str]) -> str:
    """As `without`, but later edits that conflict with the revert are removed too."""
    made = without(versions, version, [*edits, *in_the_way(versions, version, edits)])
    assert isinstance(made, str)
    return made


def in_the_way(versions: Versions, version: str, edits: Collection[str]) -> list[str]:
    """The later edits that conflict with reverting `edits`, oldest first."""

    def is_clean(others: list[str]) -> bool:
        return not isinstance(_revert(versions, version, [*edits, *others]), Conflict)

    if is_clean([]):
        return []
    lost = untried(versions, version, edits)
    for edit in list(lost):
        if is_clean(fewer := [each for each in lost if each != edit]):
            lost = fewer
    return lost


def untried(versions: Versions, version: str, edits: Collection[str] = ()) -> list[str]:
    """The other edits of `version`, oldest first, that no earlier version has had without `edits`."""
    kept = [each for each in versions.edits(version) if each not in edits]
    earlier = (set(versions.edits(each)) for each in versions.lineage(version)[1:])
    tried = next(each for each in earlier if each.issubset(kept))
    return [each for each in kept if each not in tried]


def _revert(versions: Versions, version: str, edits: Collection[str]) -> str | Tree | Conflict:
    kept = tuple(each for each in versions.edits(version) if each not in edits)
    line = versions.lineage(version)
    for earlier in line[: line.index(kept[-1]) + 1]:
        if versions.edits(earlier) == kept:
            return earlier
    tree = versions.tree(version)
    for edit in sorted(edits, key=line.index):
        before, after = versions.tree(line[line.index(edit) + 1]), versions.tree(edit)
        merge = merging.merge(after, before, tree)
        if merge.conflicts:
            return Conflict(list(merge.conflicts))
        # A later edit has taken it out, and to undo that one would bring it back. A redaction may leave nothing of it.
        if merge.files == tree and before != after:
            return Conflict(changed_paths(before, after))
        tree = merge.files
    return tree
