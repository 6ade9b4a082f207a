"""Reading and writing the small named documents of one collection: channels, servers, mounts and the like."""

from typing import Generic, TypeVar

from pydantic import BaseModel
from sqlalchemy import bindparam, delete, insert, select

from pawl.store.db.collections import Collection
from pawl.store.db.database import Database
from pawl.store.db.schema import shelves
from pawl.store.record.chain import Record
from pawl.store.record.events import Configured

STREAM = "configuration"

T = TypeVar("T", bound=BaseModel)

_HERE, _NAMED = shelves.c.shelf == bindparam("shelf"), shelves.c.name == bindparam("name")
_GET = select(shelves.c.body).where(_HERE, _NAMED)
_ALL = select(shelves).where(_HERE).order_by(shelves.c.name)
_ADD, _DELETE = insert(shelves), delete(shelves).where(_HERE, _NAMED)


class Documents(Generic[T]):
    def __init__(
        self, database: Database, record: Record | None, collection: Collection, model: type[T]
    ) -> None:
        """Each write leaves an event in `record`. Give None if the caller writes a better one, or none is due."""
        self._db, self._record, self._name, self._model = database, record, collection.name, model

    def get(self, name: str) -> T | None:
        body = self._db.value(_GET, shelf=self._name, name=name)
        return None if body is None else self._model.model_validate_json(body)

    def all(self) -> dict[str, T]:
        """By name, in order."""
        rows = self._db.rows(_ALL, shelf=self._name)
        return {row.name: self._model.model_validate_json(row.body) for row in rows}

    def put(self, name: str, value: T) -> None:
        with self._db.transaction():
            self._delete(name)
            self._db.execute(_ADD, shelf=self._name, name=name, body=value.model_dump_json())
            self._note(name, value)

    def remove(self, name: str) -> bool:
        """Delete a document. Returns whether it was there."""
        with self._db.transaction():
            if found := self._delete(name):
                self._note(name, None)
        return found

    def _delete(self, name: str) -> bool:
        return bool(self._db.execute(_DELETE, shelf=self._name, name=name))

    def _note(self, name: str, value: T | None) -> None:
        if self._record:
            dumped = value.model_dump(mode="json") if value else None
            self._record.publish(STREAM, Configured(shelf=self._name, name=name, value=dumped))
