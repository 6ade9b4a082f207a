"""Versions as git commits, in a bare repository that the owner can read with any git tool.

Objects are written straight into the object store. There is no index and no working tree, so no
hook, filter or attribute ever runs, and a commit's hash is known without a repository. It is the version's own
hash, unless that version or an earlier one was redacted: `refs/versions/VERSION` always leads to its commit.
"""

import fcntl
import hashlib
import logging
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path

from pawl.base.entries import content_of, is_executable
from pawl.base.errors import DatabaseUnavailable
from pawl.base.home import has_room
from pawl.base.trees import Tree
from pawl.store.versions.repository import Branch, Repository

log = logging.getLogger(__name__)

Store = Callable[[str, bytes], bytes]
"""Takes an object's type and content, and returns its binary hash."""


@dataclass(frozen=True)
class Commit:
    tree: Tree
    parent: str | None
    message: str
    committed_at: int


def _hash(kind: str, content: bytes) -> bytes:
    return hashlib.sha1(f"{kind} {len(content)}\0".encode() + content).digest()


def commit_id(commit: Commit, store: Store = _hash) -> str:
    signature = f"Pawl <pawl@localhost> {commit.committed_at} +0000"
    parent = f"parent {commit.parent}\n" if commit.parent else ""
    header = f"tree {_tree_id(commit.tree, store).hex()}\n{parent}author {signature}\ncommitter {signature}\n"
    return store("commit", f"{header}\n{commit.message}\n".encode()).hex()


def _tree_id(tree: Tree, store: Store) -> bytes:
    entries: dict[str, bytes] = {}
    folders: dict[str, dict[str, str]] = {}
    for path, entry in tree.items():
        name, _, rest = path.partition("/")
        if rest:
            folders.setdefault(name, {})[rest] = entry
        else:
            mode = "100755" if is_executable(entry) else "100644"
            entries[name] = f"{mode} {name}\0".encode() + store("blob", content_of(entry))
    for name, folder in folders.items():
        entries[f"{name}/"] = f"40000 {name}\0".encode() + _tree_id(folder, store)  # Git sorts it as `name/`.
    return store("tree", b"".join(entries[name] for name in sorted(entries)))


def mirror(
    directory: Path,
    versions: Sequence[str],
    load: Callable[[str], Commit],
    incumbent: str,
    branches: Callable[[], Sequence[Branch]],
    redaction: str,
) -> None:
    """Give every version a ref under `refs/versions/`, and point `main` at the incumbent.

    Only a mirror that is made anew is given the `branches`, so one that the owner deleted stays deleted.
    After a new `redaction` every commit is written again, the branches follow, and the old objects are dropped.
    Nothing depends on the mirror, so a failure is logged and never stops an adoption or a rollback.
    """
    if not shutil.which("git"):
        log.warning("The git mirror at %s is out of date: there is no `git` on PATH.", directory)
        return
    try:
        with directory.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            is_new = not directory.exists()
            repository, done = Repository(directory), directory / "redaction"
            is_stale = redaction != (done.read_text() if done.exists() else "")
            try:
                _write(directory, versions, load, incumbent, anew=is_stale)
            except DatabaseUnavailable:  # That says nothing about the mirror.
                raise
            except Exception as error:
                if not has_room(directory.parent):  # That is no damage, and a new one could not be written.
                    raise
                # Only an erasure removes it: the owner may have commits of their own in it.
                aside = directory.rename(f"{directory}.damaged-{time.time_ns()}")
                log.warning("The git mirror is made anew, and the old one is at %s: %s", aside, error)
                _write(directory, versions, load, incumbent, anew=True)
                is_new = True
            for branch in branches() if is_new else ():
                repository.put_branch(
                    branch.model_copy(update={"commit": commit_of(repository, branch.commit)})
                )
            if is_stale:
                repository.run("gc", "--quiet", "--prune=now")
                done.write_text(redaction)
    except Exception as error:
        log.warning("The git mirror at %s is out of date: %s", directory, str(error).partition("\n")[0])


def set_aside(directory: Path) -> list[Path]:
    """The earlier mirrors that were found damaged."""
    return list(directory.parent.glob(f"{directory.name}.damaged-*"))


def commit_of(repository: Repository, version: str) -> str:
    return repository.commit_at(f"refs/versions/{version}") or version


def _write(
    directory: Path, versions: Sequence[str], load: Callable[[str], Commit], incumbent: str, *, anew: bool
) -> None:
    from gitdb import IStream, LooseObjectDB  # Slow to import.

    repository = Repository(directory)
    if not directory.exists():
        repository.run("init", "--bare", "--initial-branch=main", "--object-format=sha1")
    objects = LooseObjectDB(str(directory / "objects"))

    def store(kind: str, content: bytes) -> bytes:
        return bytes(objects.store(IStream(kind.encode(), len(content), BytesIO(content))).binsha)

    def refs(folder: str) -> dict[str, str]:
        lines = repository.text("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", folder)
        return dict(map(str.split, lines.splitlines()))

    mirrored = refs("refs/versions")
    commits = {} if anew else dict(mirrored)

    def written(version: str) -> str:
        if version not in commits:
            commit = load(version)
            commits[version] = commit_id(
                replace(commit, parent=commit.parent and written(commit.parent)), store
            )
        return commits[version]

    changed = [version for version in versions if written(version) != mirrored.get(version)]
    updates = [f"refs/versions/{version} {commits[version]}" for version in changed]
    if moved := {mirrored[version]: commits[version] for version in changed if version in mirrored}:
        tips = refs("refs/heads/pawl").items()
        updates += [f"refs/heads/{branch} {moved[tip]}" for branch, tip in tips if tip in moved]
    updates.append(f"refs/heads/main {written(incumbent)}")
    # A transaction that was cut short leaves a version that only the mirror has, with its parents' old files.
    strays = mirrored.keys() - versions if anew else ()
    orders = [
        *(f"update {each}\n" for each in updates),
        *(f"delete refs/versions/{each}\n" for each in strays),
    ]
    repository.run("update-ref", "--stdin", stdin="".join(orders).encode())
