"""Which home has the agent's workspace, when several share one record.

The record and that home hold the same token, and its workers replace it every few seconds. Another home never has
it. A copy of the home has it only until either of the two runs, so they cannot both go on.
"""

import secrets
import socket

from pydantic import BaseModel

from pawl.base.durable import replace_file
from pawl.base.errors import NotReady
from pawl.base.home import Home
from pawl.store.db import collections
from pawl.store.db.database import Database
from pawl.store.db.documents import Documents

KEPT_TOKENS = 100
"""Old tokens are kept so that a record which has lost its last minutes, as in a failover, still knows its host."""
_NAME = "host"


class _Host(BaseModel, frozen=True):
    token: str
    place: str


class Hosting:
    def __init__(self, database: Database, home: Home) -> None:
        self._db, self._home, self._file = database, home, home.host_token
        self._documents = Documents(database, None, collections.WORKSPACE_HOST, _Host)

    def elsewhere(self) -> str | None:
        """Where the workspace is, if not in this home. Always None with SQLite, whose record moves with the home."""
        if not self._db.is_postgresql or (host := self._documents.get(_NAME)) is None:
            return None
        return None if host.token in self._tokens() else host.place

    def check(self) -> None:
        """Raises `NotReady` unless this home has the workspace. If none has, it does from now on."""
        if self._db.is_postgresql and not (
            (host := self._documents.get(_NAME)) and host.token in self._tokens()
        ):
            self.renew()

    def renew(self) -> None:
        if self._db.is_postgresql:
            with self._db.transaction():
                if place := self.elsewhere():
                    raise NotReady(
                        f"The agent's workspace is in another home, {place}. Here, run only `pawl worker --queue "
                        "evaluation` or `--queue training`. If that home is gone, or this is its copy and is to "
                        "replace it, run `pawl claim-workspace`."
                    )
                self.claim()

    def claim(self) -> None:
        """Take the workspace from any other home. The file is written first, so a crash leaves the token here."""
        with self._db.transaction():
            token, kept = secrets.token_hex(16), self._tokens()
            # Those after the record's were never stored. In a long outage they would push it off the list.
            if (host := self._documents.get(_NAME)) and host.token in kept:
                kept = kept[kept.index(host.token) :]
            replace_file(self._file, "\n".join([token, *kept][:KEPT_TOKENS]).encode())
            self._documents.put(
                _NAME, _Host(token=token, place=f"{self._home.path} on {socket.gethostname()}")
            )

    def _tokens(self) -> list[str]:
        try:
            return self._file.read_text(errors="replace").split()
        except FileNotFoundError:
            return []
