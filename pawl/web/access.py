"""Who may use the console. A browser never gets the owner's token: it trades a one-time link for a session.

A browser sends a host's cookies to all its ports. So each session has its pages under a random path, and its cookie
is set for that path only. No other server is sent the cookie, and neither half opens the console alone.
"""

import hmac
import os
import re
import secrets
import sys
import webbrowser
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pydantic import AwareDatetime, BaseModel

from pawl.base.encoding import digest
from pawl.base.errors import NotReady
from pawl.store.db import collections
from pawl.store.db.documents import Documents
from pawl.store.processes import running
from pawl.store.store import Store

LINK_LASTS = timedelta(minutes=10)
SESSION_LASTS = timedelta(days=30)
COOKIE = "pawl"
BASE = re.compile(r"/s/[0-9a-f]{24}(?=/|$)")


@dataclass(frozen=True)
class Session:
    base: str
    """The path that its pages lie under."""
    cookie: str

    @property
    def secret(self) -> str:
        return f"{self.base} {self.cookie}"

    @property
    def form_key(self) -> str:
        """The CSRF token in every form. Another site can have a browser send the cookie, but cannot read this."""
        return hmac.digest(self.cookie.encode(), b"form", "sha256").hex()[:32]


class _Pass(BaseModel, frozen=True):
    expires_at: AwareDatetime
    own_user_only: bool = False


class Access:
    """Issues and checks sign-in links and sessions. Only their digests are stored, and none in the record."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._links = Documents(store.db, None, collections.CONSOLE_LINKS, _Pass)
        self._sessions = Documents(store.db, None, collections.CONSOLE_SESSIONS, _Pass)

    def address(self) -> str:
        if (services := running(self._store.home)) is None:
            raise NotReady("Pawl is not running, and so nor is its console. Run `pawl up --detach`.")
        if services.by_name and not services.guardian.alive:
            raise NotReady("The guardian has died, and it starts the console. Run `pawl up --detach`.")
        if services.console_url is None:
            raise NotReady("The console is off. Set `console.enabled = true`, and run `pawl up`.")
        return services.console_url

    def link(self, address: str, *, own_user_only: bool = False) -> str:
        """A one-time sign-in link. `own_user_only` is for one on a browser's command line, which others can read."""
        self._store.check_owner(self._store.home.read_owner_token())
        code, expires_at = secrets.token_urlsafe(24), datetime.now(UTC) + LINK_LASTS
        self._issue(self._links, code, _Pass(expires_at=expires_at, own_user_only=own_user_only))
        return f"{address}/sign-in?code={code}"

    def sign_in(self, code: str, *, another_user: bool = False) -> Session | None:
        """A new session, unless the link has expired or been used."""
        link = _valid(self._links, code)
        if link is None or (link.own_user_only and another_user) or not self._links.remove(_name(code)):
            return None
        session = Session(f"/s/{secrets.token_hex(12)}", secrets.token_urlsafe(24))
        self._issue(self._sessions, session.secret, _Pass(expires_at=datetime.now(UTC) + SESSION_LASTS))
        return session

    def is_signed_in(self, session: Session) -> bool:
        return _valid(self._sessions, session.secret) is not None

    def sign_out(self, session: Session) -> None:
        self._sessions.remove(_name(session.secret))

    def sign_out_everywhere(self) -> int:
        """End every session and unused link. Returns how many browsers were signed in."""
        with self._store.db.transaction():
            for name in self._links.all():
                self._links.remove(name)
            return sum(self._sessions.remove(name) for name in self._sessions.all())

    def _issue(self, documents: Documents[_Pass], secret: str, new: _Pass) -> None:
        with self._store.db.transaction():
            for name, old in documents.all().items():
                if old.expires_at <= datetime.now(UTC):
                    documents.remove(name)
            documents.put(_name(secret), new)


def open_in_browser(link: str) -> None:
    """Open the link, unless the only browser is a text-mode one, which would take over the terminal."""
    if sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        webbrowser.open(link)


def _name(secret: str) -> str:
    return digest(secret.encode(errors="replace"))


def _valid(documents: Documents[_Pass], secret: str) -> _Pass | None:
    found = documents.get(_name(secret))
    return found if found and datetime.now(UTC) < found.expires_at else None
