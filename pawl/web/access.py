"""Who may use the console. A browser never gets the owner's token: it trades a one-time link for a session."""

import hmac
import os
import secrets
import sys
import webbrowser
from datetime import UTC, datetime, timedelta

from pydantic import AwareDatetime, BaseModel

from substrate.encoding import digest
from substrate.errors import NotReady
from substrate.shelves import Shelf
from substrate.store import Store
from workers.lifecycle import running

LINK_LASTS = timedelta(minutes=10)
SESSION_LASTS = timedelta(days=30)


class _Pass(BaseModel, frozen=True):
    expires_at: AwareDatetime


class Access:
    """Only digests are stored, and none in the record."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._links = Shelf(store.db, None, "console link", _Pass)
        self._sessions = Shelf(store.db, None, "console session", _Pass)
        # A browser keeps one set of cookies for all the ports of a host, so each home needs a name of its own.
        self.cookie = f"pawl-{digest(bytes(store.home.path))[:12]}"

    def address(self) -> str:
        if (services := running(self._store.home)) is None:
            raise NotReady("Pawl is not running, and so nor is its console. Run `pawl up --detach`.")
        if services.console_url is None:
            raise NotReady("The console is off. Set `console.enabled = true`, and run `pawl up`.")
        return services.console_url

    def link(self, address: str) -> str:
        self._store.check_owner(self._store.home.read_owner_token())
        return f"{address}/sign-in?code={self._issue(self._links, LINK_LASTS)}"

    def sign_in(self, code: str) -> str | None:
        """A new session, unless the link has expired or been used."""
        if _holds(self._links, code) and self._links.remove(_name(code)):
            return self._issue(self._sessions, SESSION_LASTS)
        return None

    def is_signed_in(self, session: str) -> bool:
        return _holds(self._sessions, session)

    def sign_out(self, session: str) -> None:
        self._sessions.remove(_name(session))

    def sign_out_everywhere(self) -> int:
        """Unused links lapse too. Returns how many browsers were signed in."""
        with self._store.db.transaction():
            for name in self._links.all():
                self._links.remove(name)
            return sum(self._sessions.remove(name) for name in self._sessions.all())

    def _issue(self, shelf: Shelf[_Pass], lasts: timedelta) -> str:
        secret, now = secrets.token_urlsafe(24), datetime.now(UTC)
        with self._store.db.transaction():
            for name, old in shelf.all().items():
                if old.expires_at <= now:
                    shelf.remove(name)
            shelf.put(_name(secret), _Pass(expires_at=now + lasts))
        return secret


def open_in_browser(link: str) -> None:
    """Not where the only browser is one for the terminal, which would take it over."""
    if sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        webbrowser.open(link)


def form_key(session: str) -> str:
    """Goes into every form. Another site can have a browser send the cookie, but cannot read this."""
    return hmac.digest(session.encode(), b"form", "sha256").hex()[:32]


def _name(secret: str) -> str:
    return digest(secret.encode(errors="replace"))


def _holds(shelf: Shelf[_Pass], secret: str) -> bool:
    return (found := shelf.get(_name(secret))) is not None and datetime.now(UTC) < found.expires_at
