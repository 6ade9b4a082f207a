"""How a tree, which maps paths to text, holds a file that is executable or is not plain text.

Such an entry starts with a mark. No text can pass for one: a harness's text has no carriage return, and the text of
Pawl's own source has no NUL. Plain text is its own entry, so it hashes as it always has.
"""

import base64

from pawl.base.encoding import decode_text, digest

_EXECUTABLE, _BYTES = "\0\rexecutable\n", "\0\rbase64\n"


def entry_of(content: bytes, *, executable: bool = False) -> str:
    """The entry that keeps these exact bytes."""
    try:
        text = decode_text(content)
    except UnicodeDecodeError:
        text = ""
    entry = text if text.encode() == content else _BYTES + base64.b64encode(content).decode()
    return _EXECUTABLE + entry if executable else entry


def is_executable(entry: str) -> bool:
    return entry.startswith(_EXECUTABLE)


def is_plain_text(entry: str) -> bool:
    return not entry.removeprefix(_EXECUTABLE).startswith(_BYTES)


def content_of(entry: str) -> bytes:
    entry = entry.removeprefix(_EXECUTABLE)
    return base64.b64decode(entry.removeprefix(_BYTES)) if entry.startswith(_BYTES) else entry.encode()


def start_of(entry: str) -> bytes:
    """The file's first few bytes, without decoding the rest."""
    return content_of(entry.removeprefix(_EXECUTABLE)[: len(_BYTES) + 16])


def text_of(entry: str) -> str | None:
    """The file's text, or None if it is binary."""
    entry = entry.removeprefix(_EXECUTABLE)
    if not entry.startswith(_BYTES):
        return entry
    try:
        return decode_text(content_of(entry))
    except UnicodeDecodeError:
        return None


def shown(entry: str) -> str:
    """The file's text, or a line that stands for a binary file."""
    if (text := text_of(entry)) is not None:
        return text
    content = content_of(entry)
    return f"[A binary file of {len(content):,} bytes, with the SHA-256 {digest(content)}.]"
