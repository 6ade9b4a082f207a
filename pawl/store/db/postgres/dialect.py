"""A SQLAlchemy dialect that gives PostgreSQL SQLite's value semantics, so that one schema and its queries serve both.

An integer has 64 bits, a sum is an `int`, and text sorts by its bytes and may hold NUL. This is a dialect of its
own so that a program which imports Pawl's client keeps SQLAlchemy's usual one.
"""

import re
from typing import Any

from psycopg import Connection, postgres
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from sqlalchemy import Column, Integer, Text
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.postgresql.base import PGDDLCompiler, PGTypeCompiler
from sqlalchemy.dialects.postgresql.psycopg import PGCompiler_psycopg, PGDialect_psycopg

DRIVER = "postgresql+pawl"
_ESCAPED = re.compile("\x01([\x01\x02])")


class _Types(PGTypeCompiler):
    def visit_integer(self, type_: Integer, **kw: Any) -> str:
        return "BIGINT"


class _Tables(PGDDLCompiler):
    def get_column_specification(self, column: Column[Any], **kwargs: Any) -> str:
        written: str = super().get_column_specification(column, **kwargs)  # type: ignore[no-untyped-call]
        if isinstance(column.type, Text):
            return f'{written} COLLATE "C"'
        return written.replace(" SERIAL", " BIGSERIAL")


class _Statements(PGCompiler_psycopg):
    def render_bind_cast(self, type_: Any, dbapi_type: Any, sqltext: str) -> Any:
        """Leave integers uncast: the driver picks a type that fits, and `substr` and its like take no BIGINT."""
        if isinstance(dbapi_type, Integer):
            return sqltext
        return super().render_bind_cast(type_, dbapi_type, sqltext)  # type: ignore[no-untyped-call]


class Dialect(PGDialect_psycopg):
    supports_statement_cache = True
    type_compiler_cls = _Types
    statement_compiler = _Statements
    ddl_compiler = _Tables


registry.register(DRIVER.replace("+", "."), __name__, Dialect.__name__)


class _TextOut(Dumper):
    """Escapes NUL, which PostgreSQL's text cannot hold. The escape is reversible, and keeps prefixes and order."""

    def dump(self, obj: str) -> bytes:
        return obj.encode().replace(b"\x01", b"\x01\x02").replace(b"\x00", b"\x01\x01")


class _TextIn(Loader):
    def load(self, data: Buffer) -> str:
        text = str(data, "utf-8")
        return _ESCAPED.sub(lambda found: chr(ord(found[1]) - 1), text) if "\x01" in text else text


class _NumberIn(Loader):
    def load(self, data: Buffer) -> int | float:
        text = bytes(data)
        return int(text) if text.lstrip(b"-").isdigit() else float(text)


def adapt(connection: Connection[Any]) -> None:
    connection.adapters.register_dumper(str, _TextOut)
    for name, loader in (("text", _TextIn), ("varchar", _TextIn), ("numeric", _NumberIn)):
        connection.adapters.register_loader(postgres.types[name].oid, loader)
