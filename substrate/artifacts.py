"""Content-addressed blobs. A name collects successive versions of one thing."""

from sqlalchemy import insert, select

from substrate.database import Database
from substrate.encoding import digest
from substrate.errors import NotReady
from substrate.schema import artifact_versions, artifacts


class Artifacts:
    def __init__(self, database: Database) -> None:
        self._db = database

    def put(self, content: bytes, name: str | None = None) -> str:
        """Store `content` and return its digest. With `name`, it becomes that name's newest version."""
        key = digest(content)
        with self._db.transaction():
            if not self._db.row(select(artifacts.c.digest).where(artifacts.c.digest == key)):
                self._db.execute(insert(artifacts).values(digest=key, content=content))
            if name is not None and (earlier := self.versions(name))[-1:] != [key]:
                self._db.execute(
                    insert(artifact_versions).values(name=name, version=len(earlier) + 1, digest=key)
                )
        return key

    def get(self, key: str) -> bytes:
        content: bytes | None = self._db.value(select(artifacts.c.content).where(artifacts.c.digest == key))
        if content is None or digest(content) != key:
            raise NotReady(f"Artifact {key} is missing or damaged. Run `pawl verify` to see what else is.")
        return content

    def versions(self, name: str) -> list[str]:
        """Digests, oldest first."""
        query = select(artifact_versions.c.digest).where(artifact_versions.c.name == name)
        return [row.digest for row in self._db.rows(query.order_by(artifact_versions.c.version))]

    def names(self, prefix: str) -> list[str]:
        name = artifact_versions.c.name
        query = select(name).where(name.startswith(prefix, autoescape=True)).distinct().order_by(name)
        return [row.name for row in self._db.rows(query)]

    def newest(self, name: str) -> bytes | None:
        known = self.versions(name)
        return self.get(known[-1]) if known else None
