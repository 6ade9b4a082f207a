"""Trees as artifacts. A skill's large files are artifacts of their own, so that all versions share one copy."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from pawl.base.encoding import canonical
from pawl.base.trees import Snapshot, Tree, is_in_skill
from pawl.store.record.artifacts import Artifacts

MAX_INLINE_CHARS = 8000
_APART = re.compile(rb'\{"artifact":"([0-9a-f]{64})"\}')
"""Within a file's text its quotes would be escaped."""

Get = Callable[[str], bytes]
"""Gives the artifact that has a digest."""


def put_tree(artifacts: Artifacts, tree: Tree) -> str:
    return artifacts.put(canonical(_packed(artifacts, tree)))


def get_tree(get: Get, key: str) -> dict[str, str]:
    return _unpacked(get, json.loads(get(key)))


def put_snapshot(artifacts: Artifacts, snapshot: Snapshot) -> str:
    return artifacts.put(canonical({**snapshot.model_dump(), "files": _packed(artifacts, snapshot.files)}))


def get_snapshot(get: Get, key: str) -> Snapshot:
    stored = json.loads(get(key))
    return Snapshot.model_validate({**stored, "files": _unpacked(get, stored["files"])})


def files_apart(artifacts: Artifacts, keys: Iterable[str]) -> set[str]:
    """The artifacts in which these stored trees or snapshots keep their large files. Any other key has none."""
    found = (_APART.findall(artifacts.get(key)) for key in keys if artifacts.has(key))
    return {each.decode() for digests in found for each in digests}


def files_of(get: Get, key: str) -> dict[str, str]:
    """The files of a stored tree or snapshot."""
    stored = json.loads(get(key))
    return _unpacked(get, stored["files"] if _is_snapshot(stored) else stored)


def with_files(artifacts: Artifacts, key: str, files: Tree) -> str:
    """Store a tree or a snapshot again with other files, and return its new digest."""
    stored, packed = json.loads(artifacts.get(key)), _packed(artifacts, files)
    return artifacts.put(canonical({**stored, "files": packed} if _is_snapshot(stored) else packed))


def _is_snapshot(stored: dict[str, Any]) -> bool:
    return isinstance(stored.get("files"), dict)  # A tree's file of that name would be text.


def copy_tree(source: Artifacts, target: Artifacts, key: str) -> None:
    """Copy a stored tree as it is, so that it keeps its digest."""
    content = source.get(key)
    for stored in json.loads(content).values():
        if isinstance(stored, dict) and not target.has(stored["artifact"]):
            target.put(source.get(stored["artifact"]))
    target.put(content)


def _packed(artifacts: Artifacts, tree: Tree) -> dict[str, Any]:
    # As JSON, a file never shares its digest with an upload of the same bytes, which an erasure would delete.
    return {
        path: {"artifact": artifacts.put(canonical(entry))}
        if is_in_skill(path) and len(entry) > MAX_INLINE_CHARS
        else entry
        for path, entry in tree.items()
    }


def _unpacked(get: Get, packed: dict[str, Any]) -> dict[str, str]:
    return {
        path: json.loads(get(stored["artifact"])) if isinstance(stored, dict) else stored
        for path, stored in packed.items()
    }
