"""Read, write or edit one text file. Standard library only.

It runs in the sandbox, so no path or link leads anywhere that the shell could not go. Standard input holds the
arguments as JSON.
"""

import codecs
import json
import os
import re
import stat
import sys
from collections.abc import Callable
from contextlib import suppress

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_ENDING = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"


class Refused(Exception):
    pass


class TextFile:
    """Saving `text` unchanged gives the same bytes, even those that are not UTF-8."""

    def __init__(self, data: bytes = b"") -> None:
        self._mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
        self._encoding = _MARKS.get(self._mark, "utf-8")
        self._errors = "surrogateescape" if self._encoding == "utf-8" else "surrogatepass"
        try:
            self.text = data[len(self._mark) :].decode(self._encoding, self._errors)
        except UnicodeDecodeError:
            self.text = "\0"
        if "\0" in self.text:
            raise Refused("it is not text. Use the shell for it.")

    @classmethod
    def load(cls, path: str, max_bytes: int) -> "TextFile":
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise Refused("it is not a regular file.")
        with open(path, "rb") as file:
            data = file.read(max_bytes + 1)
        if len(data) > max_bytes:
            raise Refused(f"it has more than {max_bytes:,} bytes. Use the shell for it.")
        return cls(data)

    def save(self, path: str, text: str, max_bytes: int) -> int:
        data = self._mark + (text.removeprefix("\ufeff") if self._mark else text).encode(
            self._encoding, self._errors
        )
        if len(data) > max_bytes:
            raise Refused(f"it would have more than {max_bytes:,} bytes. Use the shell for it.")
        _replace(os.path.realpath(path), data)
        return len(data)


def _replace(path: str, data: bytes) -> None:
    """All or nothing, so that a full disk or a stop leaves the old file."""
    mode = None
    with suppress(FileNotFoundError):
        mode = os.stat(path).st_mode
        if not stat.S_ISREG(mode):
            raise Refused("it is not a regular file.")
        # A rename would not ask whether the file itself may be written.
        os.close(os.open(path, os.O_WRONLY))
    os.makedirs(os.path.dirname(path), exist_ok=True)
    draft = os.path.join(os.path.dirname(path), f".draft-{os.urandom(6).hex()}")
    try:
        with open(draft, "xb") as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode & 0o777)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        with suppress(OSError):
            os.unlink(draft)


def _usual_ending(text: str) -> str | None:
    pairs = text.count("\r\n")
    counts = {"\n": text.count("\n") - pairs, "\r\n": pairs, "\r": text.count("\r") - pairs}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def read(path: str, max_bytes: int, page_chars: int, line: int = 1, lines: int | None = None) -> str:
    if line < 1 or (lines is not None and lines < 1):
        raise Refused("`line` and `lines` are 1 or more.")
    if os.path.isdir(path):
        names = (entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in os.scandir(path))
        every = sorted(names)
    else:
        text = TextFile.load(path, max_bytes).text.replace("\r\n", "\n").replace("\r", "\n")
        every = text.removesuffix("\n").split("\n") if text else []
    if not every:
        return "[It is empty.]"
    if line > len(every):
        raise Refused(f"it has only {len(every):,} lines.")
    page: list[str] = []
    for each in every[line - 1 :][:lines]:
        page_chars -= len(each) + 1
        if page and page_chars < 0:
            break
        page.append(each)
    if (last := line - 1 + len(page)) < len(every):
        page.append(f"[Lines {line} to {last} of {len(every)}. For more, give line={last + 1}.]")
    return "\n".join(page)


def write(path: str, max_bytes: int, content: str) -> str:
    if path.endswith("/"):
        raise Refused("that names a folder. Give the file's name too.")
    try:
        file = TextFile.load(path, max_bytes)
    except (FileNotFoundError, PermissionError, Refused):
        file = TextFile()
    if "\r" not in content:
        content = content.replace("\n", _usual_ending(file.text) or "\n")
    return f"Wrote {file.save(path, content, max_bytes):,} bytes to {path}."


def edit(path: str, max_bytes: int, old: str, new: str, everywhere: bool = False) -> str:
    if not old:
        raise Refused("`old` is empty. Give the text to replace.")
    file = TextFile.load(path, max_bytes)
    wanted = re.compile(_ENDING.join(map(re.escape, re.split(_ENDING, old))))
    usual, new_lines = _usual_ending(file.text) or "\n", re.split(_ENDING, new)
    if not (first := wanted.search(file.text)):
        raise Refused("`old` is not in it. Read the file, and copy the text exactly.")
    if not everywhere and wanted.search(file.text, first.start() + 1):
        raise Refused("`old` is in it more than once. Give more of the text around it, or set `everywhere`.")
    text, count = wanted.subn(lambda found: (_usual_ending(found[0]) or usual).join(new_lines), file.text)
    file.save(path, text, max_bytes)
    return f"Made {count:,} replacement{'s' * (count != 1)} in {path}."


def main(action: str) -> int:
    actions: dict[str, Callable[..., str]] = {"read": read, "write": write, "edit": edit}
    arguments, status = json.load(sys.stdin), 0
    try:
        said = actions[action](**arguments)
    except (OSError, ValueError, Refused) as error:
        cause = f"{error.strerror}." if isinstance(error, OSError) else error
        said, status = f"Cannot {action} {arguments['path'][:500]}: {cause}", 1
    sys.stdout.buffer.write(re.sub("[\ud800-\udfff]", "\ufffd", said).encode())
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
