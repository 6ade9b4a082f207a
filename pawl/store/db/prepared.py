"""Runs a statement that is used again and again on SQLite's driver, in the form that SQLAlchemy compiled once.

A turn makes 150 small queries, and SQLAlchemy's work around each took several times as long as the query.
"""

import functools
import sqlite3
import weakref
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, closing
from typing import Any, NamedTuple

from sqlalchemy import Executable, PoolProxiedConnection, Row, result_tuple
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DBAPIError

_DIALECT = sqlite.dialect()
_seen = weakref.WeakSet[Executable]()


class Result(NamedTuple):
    rows: list[Row[Any]]
    changed: int


class Prepared:
    """Gives the same rows and errors as `Connection.execute`. It fires no events, and fills in no `default=`."""

    def __init__(self, statement: Any, names: tuple[str, ...]) -> None:
        self._compiled = statement.compile(dialect=_DIALECT, column_keys=list(names))
        self._writers = {
            name: write
            for name, bound in self._compiled.binds.items()
            if (write := bound.type.dialect_impl(_DIALECT).bind_processor(_DIALECT))
        }
        self._readers = {
            at: read
            for at, column in enumerate(getattr(statement, "exported_columns", ()))
            if (read := column.type.dialect_impl(_DIALECT).result_processor(_DIALECT, None))
        }
        self._new_row: Callable[[Any], Row[Any]] | None = None

    def run(
        self,
        connect: Callable[[], AbstractContextManager[PoolProxiedConnection]],
        parameters: Mapping[str, object],
        *,
        first_only: bool = False,
    ) -> Result:
        compiled, writers = self._compiled, self._writers
        if compiled.post_compile_params or compiled.literal_execute_params:  # As a list for `IN` is.
            sql, given, more_writers, names, _ = compiled.construct_expanded_state(parameters)
            writers = writers | more_writers
        else:
            sql, names = compiled.string, compiled.positiontup
            given = compiled.construct_params(parameters, escape_names=False)
        values = [writers[name](given[name]) if name in writers else given[name] for name in names]
        try:
            with connect() as connection, closing(connection.cursor()) as cursor:
                cursor.execute(sql, values)
                found = cursor.fetchmany(1) if first_only else cursor.fetchall()
                return Result([self._row(each, cursor) for each in found], cursor.rowcount)
        except sqlite3.Error as error:
            raise DBAPIError.instance(sql, None, error, sqlite3.Error) from error

    def _row(self, values: Any, cursor: Any) -> Row[Any]:
        self._new_row = self._new_row or result_tuple([each[0] for each in cursor.description])
        if self._readers:
            values = list(values)
            for at, read in self._readers.items():
                values[at] = read(values[at])
        return self._new_row(values)


_prepare = functools.lru_cache(maxsize=256)(Prepared)


def prepared(statement: Executable, parameters: Mapping[str, object]) -> Prepared | None:
    """None at a statement's first use: most are built for one call, and SQLAlchemy's own cache serves those better."""
    if statement in _seen:
        return _prepare(statement, tuple(parameters))
    _seen.add(statement)
    return None
