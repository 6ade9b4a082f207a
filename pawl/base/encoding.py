"""Canonical JSON and SHA-256 for hashing, and decoding of text files in the encodings that editors save."""

import codecs
import hashlib
import json


def canonical(value: object) -> bytes:
    """Compact JSON with sorted keys. Stored hashes depend on this form, so it can never change."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def stored_bytes(stored: bytes | str) -> bytes:
    """A binary column's value as bytes. SQLite lets a manual edit put text there."""
    return stored if isinstance(stored, bytes) else str(stored).encode()


def decode_text(data: bytes) -> str:
    """Decode UTF-8, or UTF-16 with a byte-order mark, and normalise line endings. Raises `UnicodeDecodeError`."""
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return plain_text(data.decode("utf-16" if utf16 else "utf-8"))


def plain_text(text: str) -> str:
    """Strip a byte-order mark, and turn every line ending into a line feed."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
