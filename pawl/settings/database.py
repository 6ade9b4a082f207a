"""The setting `database.url`. It may hold a password, so no message here quotes it."""

import tomllib
from dataclasses import dataclass, field
from urllib.parse import quote

from pydantic import BaseModel, Field, field_validator
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from pawl.base.encoding import decode_text
from pawl.base.errors import BadInput
from pawl.base.home import DATABASE_VARIABLE, Home

_SCHEMES = ("postgresql", "postgres", "postgresql+psycopg")
_FORM = (
    "write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any @ or ? in a password as %40 or %3F"
)


@dataclass(frozen=True)
class DatabaseUrl:
    parts: URL = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> "DatabaseUrl":
        """Raises `ValueError`."""
        try:
            url = cls(make_url(text.strip()))
        except (ArgumentError, ValueError):
            raise ValueError(_FORM) from None
        parts = url.parts
        # After a second @, or one in the query, part of the password would pass for the host, and be shown.
        sound = text.count("@") == (parts.username is not None) and "@" not in text.partition("?")[2]
        has_place = parts.database and (parts.host or "host" in parts.query) and (parts.port or 0) < 2**16
        if not (parts.drivername in _SCHEMES and sound and has_place and text.strip().isprintable()):
            raise ValueError(_FORM)
        return url

    @property
    def hosts(self) -> tuple[str, ...]:
        """Every network host that a connection may go to."""
        named = [self.parts.host or "", *self._given("host"), *self._given("hostaddr")]
        listed = (host for each in named for host in each.split(","))
        bare = (host.partition(":")[0] if host.count(":") == 1 else host for host in listed)
        return tuple(host for host in bare if host and not host.startswith("/"))

    @property
    def passwords(self) -> list[str]:
        """The URL's passwords, each both plain and percent-encoded."""
        given = filter(None, [self.parts.password, *self._given("password"), *self._given("sslpassword")])
        return [form for each in given for form in dict.fromkeys([each, quote(each, safe="")])]

    def __str__(self) -> str:
        """The host, port and database, with no user or password."""
        parts = self.parts
        host = f"[{parts.host}]" if ":" in (parts.host or "") else parts.host or ",".join(self._given("host"))
        return f"postgresql://{host}{f':{parts.port}' if parts.port else ''}/{parts.database}"

    def _given(self, name: str) -> tuple[str, ...]:
        return tuple(self.parts.normalized_query.get(name, ()))


class DatabaseSettings(BaseModel, frozen=True, extra="forbid", hide_input_in_errors=True):
    url: str | None = Field(
        default=None,
        repr=False,
        description="A PostgreSQL database for the record. By default it is an SQLite file in the home.",
    )

    @field_validator("url")
    @classmethod
    def _is_postgresql(cls, url: str | None) -> str | None:
        if url:
            DatabaseUrl.parse(url)
        return url or None

    @property
    def hosts(self) -> tuple[str, ...]:
        return DatabaseUrl.parse(self.url).hosts if self.url else ()


def configured_url(home: Home) -> DatabaseUrl | None:
    """The URL, or None for SQLite. No other setting is read, so that a wrong one cannot stop a rollback."""
    text, where = home.database_url, DATABASE_VARIABLE
    if text is None:
        text, where = _in_file(home), str(home.settings)
    try:
        return DatabaseUrl.parse(text) if text else None
    except ValueError as error:
        raise BadInput(f"The setting `database.url` ({where}) is wrong: {error}.") from None


def _in_file(home: Home) -> str:
    try:
        section = tomllib.loads(decode_text(home.settings.read_bytes())).get("database")
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except (OSError, ValueError) as error:
        if home.database.exists():
            return ""
        raise BadInput(
            f"Cannot read {home.settings}: {error}. Mend the file, or set {DATABASE_VARIABLE} if it names a database."
        ) from error
    return str(section.get("url", "")) if isinstance(section, dict) else ""
