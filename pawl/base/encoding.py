"""The byte forms that hashes are taken over, and text as people save it."""

import codecs
import hashlib
import json


def canonical(value: object) -> bytes:
    """Stored hashes depend on this form, so it can never change."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def stored_bytes(stored: bytes | str) -> bytes:
    """SQLite lets an edit by hand put text into a binary column."""
    return stored if isinstance(stored, bytes) else str(stored).encode()


def decode_text(data: bytes) -> str:
    """UTF-8, or UTF-16 with its byte-order mark, with any line ending. Raises `UnicodeDecodeError`."""
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return plain_text(data.decode("utf-16" if utf16 else "utf-8"))


def plain_text(text: str) -> str:
    """With no byte-order mark, and one kind of line ending."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
