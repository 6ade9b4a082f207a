"""Canonical JSON and SHA-256 for hashing, and the decoding of bytes as text."""

import codecs
import hashlib
import json

# No encoding that is written in ASCII, such as UTF-7: plain text or a terminal's output can look like one.
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
CODE_PAGES = {
    "cp1252": "Western",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "cp1253": "Greek",
    "cp1254": "Turkish",
    "cp1255": "Hebrew",
    "cp1256": "Arabic",
    "cp1257": "Baltic",
    "cp1258": "Vietnamese",
    "cp874": "Thai",
    "cp932": "Japanese",
    "euc_jis_2004": "Japanese, EUC",
    "cp949": "Korean",
    "gb18030": "Simplified Chinese",
    "big5hkscs": "Traditional Chinese",
}
"""The code pages that people save text in, and what each is for."""


def canonical(value: object) -> bytes:
    """Compact JSON with sorted keys. Stored hashes depend on this form, so it can never change."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def stored_bytes(stored: bytes | str) -> bytes:
    """A binary column's value as bytes. SQLite lets a manual edit put text there."""
    return stored if isinstance(stored, bytes) else str(stored).encode()


def encoding_of(data: bytes) -> str:
    """The codec that people's text is most likely in. What is not text gets `utf-8`, in which it will not decode.

    Code pages that a Western table is often taken for are left out: `£` is `Ł` in the Central European one, and an
    accent with the letter after it is a character of Big5.
    """
    import chardet  # Slow to import.

    found = chardet.detect(
        data,
        max_bytes=len(data) + 1,
        include_encodings=("ascii", *_UNICODE, *CODE_PAGES),
        exclude_encodings=["cp1250", "cp1257", "cp1258", "big5hkscs"],
        compat_names=False,
    )["encoding"]
    return "utf-8" if found is None or found == "ascii" else found


def decode_labelled(data: bytes, charset: str | None) -> str:
    """Decode a page or a mail as a browser would, with U+FFFD for bad bytes. With no known label, guess."""
    import webencodings

    if declared := webencodings.lookup(charset or ""):
        return str(webencodings.decode(data, declared)[0])
    return data.decode(encoding_of(data), "replace")


def decode_text(data: bytes) -> str:
    """Decode code, settings or a passphrase, where no guess will do. Raises `UnicodeDecodeError`.

    They are UTF-8, or UTF-16 with a byte-order mark. Line endings are normalised.
    """
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return plain_text(data.decode("utf-16" if utf16 else "utf-8"))


def plain_text(text: str) -> str:
    """Strip a byte-order mark, and turn every line ending into a line feed."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
