"""Content-addressed blobs. A name collects successive versions of one thing."""

from sqlalchemy import delete, func, insert, select

from pawl.base.encoding import digest
from pawl.base.errors import NotReady
from pawl.store.db.collections import UNUSED_ARTIFACTS
from pawl.store.db.database import Database
from pawl.store.db.schema import artifact_versions, artifacts, shelves


class Artifacts:
    def __init__(self, database: Database) -> None:
        self._db = database

    def put(self, content: bytes, name: str | None = None) -> str:
        """Store `content` and return its digest. With `name`, it becomes that name's newest version."""
        key = digest(content)
        with self._db.transaction():
            if not self.has(key):
                self._db.execute(insert(artifacts).values(digest=key, content=content))
            else:
                self._db.execute(
                    delete(shelves).where(shelves.c.shelf == UNUSED_ARTIFACTS.name, shelves.c.name == key)
                )
            if name is not None and self.versions(name)[-1:] != [key]:
                newest = select(func.max(artifact_versions.c.version)).where(artifact_versions.c.name == name)
                version = (self._db.value(newest) or 0) + 1
                self._db.execute(insert(artifact_versions).values(name=name, version=version, digest=key))
        return key

    def has(self, key: str) -> bool:
        return self._db.row(select(artifacts.c.digest).where(artifacts.c.digest == key)) is not None

    def get(self, key: str) -> bytes:
        content: bytes | None = self._db.value(select(artifacts.c.content).where(artifacts.c.digest == key))
        if content is None or digest(content) != key:
            raise NotReady(f"Artifact {key} is missing or damaged. Run `pawl verify` to see what else is.")
        return content

    def remove(self, key: str) -> None:
        """Delete an artifact, under every name. The caller must know that nothing needs it."""
        with self._db.transaction():
            self._db.execute(delete(artifact_versions).where(artifact_versions.c.digest == key))
            self._db.execute(delete(artifacts).where(artifacts.c.digest == key))
            self._db.execute(
                delete(shelves).where(shelves.c.shelf == UNUSED_ARTIFACTS.name, shelves.c.name == key)
            )

    def versions(self, name: str) -> list[str]:
        """The digests of a name's versions, oldest first."""
        query = select(artifact_versions.c.digest).where(artifact_versions.c.name == name)
        return [row.digest for row in self._db.rows(query.order_by(artifact_versions.c.version))]

    def names(self, prefix: str) -> list[str]:
        name = artifact_versions.c.name
        query = select(name).where(name.startswith(prefix, autoescape=True)).distinct().order_by(name)
        return [row.name for row in self._db.rows(query)]

    def newest(self, name: str) -> bytes | None:
        known = self.versions(name)
        return self.get(known[-1]) if known else None
