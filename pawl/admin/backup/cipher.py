"""Encrypts a stream with a passphrase: scrypt, then AES-256-GCM in chunks.

A chunk's nonce holds its place and whether it is the last, so none can be moved, dropped or added unnoticed.
"""

import io
import secrets
from typing import IO, Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

MAGIC = b"pawl-backup-encrypted-1\n"
COST = 2**17
"""scrypt's cost parameter, with which it takes 128 MB. Like the chunks' size, it is part of the format."""
_SALT_BYTES, _TAG_BYTES, _CHUNK_BYTES = 16, 16, 64 * 1024


class WrongPassphrase(Exception):
    pass


def _cipher(passphrase: str, salt: bytes) -> AESGCM:
    return AESGCM(
        Scrypt(salt, length=32, n=COST, r=8, p=1).derive(passphrase.encode(errors="surrogateescape"))
    )


def _nonce(place: int, last: bool) -> bytes:
    return place.to_bytes(11) + bytes([last])


class Encrypting:
    """Encrypts what is written to it. All chunks are full but the last, which may be empty."""

    def __init__(self, file: IO[bytes], passphrase: str) -> None:
        salt = secrets.token_bytes(_SALT_BYTES)
        self._file, self._cipher, self._place, self._waiting = file, _cipher(passphrase, salt), 0, bytearray()
        file.write(MAGIC + salt)

    def write(self, data: bytes) -> None:
        self._waiting += data
        while len(self._waiting) >= _CHUNK_BYTES:
            self._send(last=False)

    def finish(self) -> None:
        self._send(last=True)

    def _send(self, *, last: bool) -> None:
        chunk = bytes(self._waiting[:_CHUNK_BYTES])
        self._file.write(self._cipher.encrypt(_nonce(self._place, last), chunk, None))
        del self._waiting[:_CHUNK_BYTES]
        self._place += 1


class Decrypting(io.RawIOBase):
    """Decrypts `file` from just after `MAGIC`. A bad first chunk raises `WrongPassphrase`, a later one `ValueError`."""

    def __init__(self, file: IO[bytes], passphrase: str) -> None:
        self._file, self._cipher = file, _cipher(passphrase, file.read(_SALT_BYTES))
        self._place, self._ended, self._ready = 0, False, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._ready.readinto(buffer)) and not self._ended:
            sealed = self._file.read(_CHUNK_BYTES + _TAG_BYTES)
            self._ended = len(sealed) < _CHUNK_BYTES + _TAG_BYTES
            try:
                self._ready = io.BytesIO(self._cipher.decrypt(_nonce(self._place, self._ended), sealed, None))
            except InvalidTag:
                raise (
                    ValueError("its encryption does not check") if self._place else WrongPassphrase
                ) from None
            self._place += 1
        return count
