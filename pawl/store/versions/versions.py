"""Harness versions. The database is the truth; the git repository is a mirror that can be rebuilt."""

import functools
import os
import re
import tempfile
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Row, bindparam, insert, or_, select

from pawl.base.encoding import canonical
from pawl.base.entries import content_of
from pawl.base.errors import BadInput
from pawl.base.home import Home
from pawl.base.trees import Tree, describe, write_directory
from pawl.store.db.database import Database
from pawl.store.db.schema import events, versions
from pawl.store.record.artifacts import Artifacts
from pawl.store.record.chain import ROOT
from pawl.store.versions.git_mirror import Commit, commit_id, mirror
from pawl.store.versions.repository import Branch
from pawl.store.versions.stored_trees import copy_tree, get_tree, put_tree
from sandbox.files import remove_tree

_BRANCHES = "branch/"
_UNDO, _REVERTS = "Undo: ", "Reverts "
_ROW = select(versions).where(versions.c.id == bindparam("version"))


class Listed(NamedTuple):
    id: str
    parent: str | None
    message: str
    committed_at: int
    was_adopted: bool


class Versions:
    def __init__(self, database: Database, artifacts: Artifacts, home: Home) -> None:
        self._db, self._artifacts, self._home = database, artifacts, home
        # Every round asks for its version's files. They are kept by digest, as another process may redact them.
        self._tree = functools.lru_cache(8)(functools.partial(get_tree, artifacts.get))
        self._edits = functools.lru_cache(256)(self._read_edits)

    def commit(self, tree: Tree, parent: str | None, message: str) -> str:
        """Store a version and return its commit hash. The same files, parent and message give the same one."""
        with self._db.transaction():
            content = put_tree(self._artifacts, tree)
            same = (versions.c.tree == content, versions.c.parent == parent, versions.c.message == message)
            if earlier := self._db.value(select(versions.c.id).where(*same)):
                return str(earlier)
            now = int(time.time())
            version = commit_id(Commit(tree, parent, message, now))
            self._db.execute(
                insert(versions).values(
                    id=version,
                    parent=parent,
                    tree=content,
                    message=message,
                    committed_at=now,
                    was_adopted=False,
                )
            )
        return version

    def commit_revert(self, tree: Tree, parent: str, edits: Collection[str]) -> str:
        """Store a version that reverts `edits`. Its message names them, so a clone and a backup know them too."""
        lines = (f"{_REVERTS}{edit}" for edit in sorted(edits))
        return self.commit(tree, parent, "\n".join([_UNDO + describe(self.tree(parent), tree), "", *lines]))

    def inherit(self, source: "Versions", version: str) -> None:
        """Take in another agent's version and all that it was built on, under the same hashes."""
        for each in reversed(source.lineage(version)):
            row = source._row(each)
            copy_tree(source._artifacts, self._artifacts, row.tree)
            self._db.execute(insert(versions).values(row._asdict()))

    def resolve(self, prefix: str) -> str:
        found = []
        if re.fullmatch(r"[0-9a-f]{4,40}", prefix):
            found = [
                row.id for row in self._db.rows(select(versions.c.id).where(versions.c.id.startswith(prefix)))
            ]
        if len(found) != 1:
            raise BadInput(
                f"{'Several versions start' if found else 'No version starts'} with {prefix!r}. "
                "Give at least four characters of a hash from `pawl versions`."
            )
        return str(found[0])

    def candidates(self) -> list[Listed]:
        """The seed and all that the build step committed, oldest first. Versions made only for a test are left out."""
        built = (versions.c.message.startswith(f"{verb} ") for verb in ("added", "edited", "removed"))
        query = select(*(versions.c[name] for name in Listed._fields)).where(
            or_(versions.c.was_adopted, *built)
        )
        return [
            Listed._make(row) for row in self._db.rows(query.order_by(versions.c.committed_at, versions.c.id))
        ]

    def was_adopted(self, version: str) -> bool:
        return bool(self._row(version).was_adopted)

    def formerly_adopted(self, prefix: str) -> str:
        version = self.resolve(prefix)
        if not self.was_adopted(version):
            raise BadInput(
                f"Version {version[:12]} was never adopted, or its code has been redacted since. "
                "`pawl versions` lists those that can be used."
            )
        return version

    def tree(self, version: str) -> dict[str, str]:
        return dict(self._tree(self.tree_digest(version)))

    def tree_digest(self, version: str) -> str:
        return str(self._row(version).tree)

    def lineage(self, version: str) -> list[str]:
        """`version`, its parent, and so on back to the seed."""
        parents = {row.id: row.parent for row in self._db.rows(select(versions.c.id, versions.c.parent))}
        line = [version]
        while parent := parents[line[-1]]:
            line.append(parent)
        return line

    def edits(self, version: str) -> tuple[str, ...]:
        """The seed, and the versions whose edits `version` has, oldest first. One that was reverted is left out."""
        return self._edits(version)

    def reverts(self, version: str) -> dict[str, list[str]]:
        """For each version in the lineage that undoes edits and makes none, those edits."""
        query = select(versions.c.id, versions.c.message).where(versions.c.message.startswith(_UNDO))
        line = set(self.lineage(version))
        return {
            row.id: re.findall(rf"^{_REVERTS}(\w+)$", row.message, re.MULTILINE)
            for row in self._db.rows(query)
            if row.id in line and row.message.startswith(_UNDO)  # SQLite's LIKE ignores case.
        }

    def not_reverted(self, version: str) -> list[str]:
        """The lineage, less the versions whose edits have been undone since."""
        reverted = {edit for edits in self.reverts(version).values() for edit in edits}
        return [each for each in self.lineage(version) if each not in reverted]

    def checkout(self, version: str, view: str = "all", keep: Callable[[str], bool] = bool) -> Path:
        """A directory with the version's files, to mount read-only. `view` names the filter `keep`."""
        directory = self._home.checkouts / f"{version}-{self.tree_digest(version)[:8]}-{view}"
        try:
            os.utime(directory)  # `pawl gc` removes those that have not been used for long.
        except FileNotFoundError:
            self._home.checkouts.mkdir(parents=True, exist_ok=True)
            draft = Path(tempfile.mkdtemp(dir=self._home.checkouts))
            write_directory({path: text for path, text in self.tree(version).items() if keep(path)}, draft)
            draft.chmod(0o755)
            try:
                draft.rename(directory)
            except OSError:  # Another worker got there first, with the same files.
                remove_tree(draft)
        return directory

    def redact_checkouts(self, version: str) -> None:
        """Rewrite the files that were checked out before a redaction. The rest stay, as a turn may be using them."""
        for directory in self._home.checkouts.glob(f"{version}-*"):
            tree = self.tree(version)
            for file in [each for each in directory.rglob("*") if each.is_file()]:
                if (entry := tree.get(file.relative_to(directory).as_posix())) is None:
                    file.unlink()
                elif file.read_bytes() != content_of(entry):
                    file.write_bytes(content_of(entry))

    def sync_git(self, incumbent: str) -> None:
        """Bring the mirror up to date, making it anew if it is missing or damaged."""
        stored = [row.id for row in self._db.rows(select(versions.c.id).order_by(versions.c.committed_at))]
        redactions = select(events.c.id).filter_by(stream=ROOT, kind="versions_redacted")
        redaction = self._db.value(redactions.order_by(events.c.seq.desc()).limit(1)) or ""
        mirror(self._home.repository, stored, self.as_commit, incumbent, self._branches, redaction)

    def keep_branch(self, branch: Branch) -> None:
        """Remember an exported branch, by its version, so that a mirror that is made anew has it too."""
        self._artifacts.put(canonical(branch.model_dump()), name=_BRANCHES + branch.name)

    def branch(self, name: str) -> Branch | None:
        stored = self._artifacts.newest(_BRANCHES + name)
        return Branch.model_validate_json(stored) if stored else None

    def _read_edits(self, version: str) -> tuple[str, ...]:
        reverts = self.reverts(version)
        return tuple(each for each in reversed(self.not_reverted(version)) if each not in reverts)

    def redescribe(self, branch: Branch) -> None:
        """Store a branch and delete its earlier descriptions, whose words were erased."""
        for earlier in self._artifacts.versions(_BRANCHES + branch.name):
            self._artifacts.remove(earlier)
        self.keep_branch(branch)

    def _branches(self) -> list[Branch]:
        kept = (self.branch(name.removeprefix(_BRANCHES)) for name in self._artifacts.names(_BRANCHES))
        return [branch for branch in kept if branch]

    def as_commit(self, version: str) -> Commit:
        row = self._row(version)
        return Commit(self.tree(version), row.parent, row.message, row.committed_at)

    def _row(self, version: str) -> Row[Any]:
        row = self._db.row(_ROW, version=version)
        assert row is not None, f"{version} is not a stored version"
        return row
