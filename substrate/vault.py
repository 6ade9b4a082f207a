"""Secrets: encrypted at rest, and given out only to what the owner bound them to."""

import secrets
from collections.abc import Sequence

from pydantic import BaseModel

from substrate.database import Database
from substrate.errors import BadInput
from substrate.home import Home
from substrate.shelves import Shelf


class Sealed(BaseModel, frozen=True):
    ciphertext: str
    bound_to: list[str]


class Vault:
    def __init__(self, database: Database, home: Home) -> None:
        self._shelf, self._key_file = Shelf(database, None, "secret", Sealed), home.path / "secrets.key"

    def put(self, name: str, value: str, bound_to: Sequence[str]) -> None:
        """A binding is `channel:NAME`, `server:NAME`, `provider:NAME`, `tool:NAME` or `host:NAME`."""
        from cryptography.fernet import Fernet

        if not self._key_file.exists():
            self._key_file.touch(mode=0o600)
            self._key_file.write_text(secrets.token_urlsafe(32) + "=")
        ciphertext = Fernet(self._key_file.read_bytes()).encrypt(value.encode()).decode()
        self._shelf.put(name, Sealed(ciphertext=ciphertext, bound_to=list(bound_to)))

    def remove(self, name: str) -> bool:
        return self._shelf.remove(name)

    def reveal(self, name: str, to: str) -> str:
        """Raises `BadInput` unless the secret exists and is bound to `to`."""
        sealed = self._shelf.get(name)
        if sealed is None or to not in sealed.bound_to:
            raise BadInput(f"No secret {name!r} is bound to {to}. Run `pawl secret set {name} --for {to}`.")
        return self._open(sealed)

    def scrub(self, text: str) -> str:
        """`text` without the value of any secret."""
        for name, sealed in self._shelf.all().items():
            text = text.replace(self._open(sealed), f"[secret {name}]")
        return text

    def _open(self, sealed: Sealed) -> str:
        from cryptography.fernet import Fernet

        return Fernet(self._key_file.read_bytes()).decrypt(sealed.ciphertext).decode()
