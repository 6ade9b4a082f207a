"""What can be wrong with a suite file, the limits it must keep, and what its owner should be told."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

MAX_FILE_BYTES = 20_000_000
MAX_CASES = 50_000
MAX_DEPTH = 32
MAX_VALUES = 1_000_000
MAX_FIELDS = 500
MAX_EXPANDED_CHARS = 40_000_000
"""Aliases, templates and attached files can all make a small file into a huge suite."""

EXAMPLE = '{"input": "What is 2 + 2?", "target": "4"}'


class Problem(ValueError):
    """A fault in a suite file, with cause and remedy. Without a line it gets that of the case being read."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class Unsupported(Problem):
    """The case is well formed, but Pawl cannot run or grade it as meant. Only these can be skipped."""


def too_deep(line: int | None = None) -> Problem:
    return Problem(f"values are nested more than {MAX_DEPTH} deep. Flatten them.", line)


def too_many(limit: int, what: str, line: int | None = None) -> Problem:
    return Problem(f"the suite has more than {limit:,} {what}. Split it into several suites.", line)


def shown(value: object) -> str:
    """A value quoted for a message: short, on one line and safe to print, whatever the file holds."""
    text = str(value)
    return f"`{printable(text[:60])}{'...' if len(text) > 60 else ''}`"


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def listed(values: Iterable[object], most: int = 12) -> str:
    every = list(values)
    return ", ".join(map(shown, every[:most])) + (f" and {len(every) - most} more" if every[most:] else "")


@dataclass
class Source:
    """The file being read, the owner's options, and the notes gathered so far."""

    path: Path
    input_column: str | None = None
    target_column: str | None = None
    encoding: str | None = None
    _ignored: dict[str, None] = field(default_factory=dict)
    _noted: dict[str, list[int]] = field(default_factory=dict)

    def at(self, line: int | None, message: object) -> str:
        return printable(f"{self.path}, line {line}: {message}" if line else f"{self.path}: {message}")

    def note(self, message: str, line: int | None = None) -> None:
        self._noted.setdefault(message, []).extend([line] if line else [])

    def ignore(self, names: Iterable[str]) -> None:
        self._ignored.update(dict.fromkeys(names))

    def notes(self) -> list[str]:
        """The notes for the owner, each once, at the first line that it applies to."""
        notes = []
        for message, lines in self._noted.items():
            more = f" The same goes for {len(set(lines)) - 1:,} more." if len(set(lines)) > 1 else ""
            notes.append(self.at(min(lines, default=None), message + more))
        return [*notes, self.at(None, f"ignored {listed(self._ignored)}.")] if self._ignored else notes
