"""Cutting a text into parts that each fit a service's limit."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice

import regex

from pawl.channels.transport import Traits

MAX_PARTS = 200
_CUT_SHORT = "[Cut short. `pawl log` has the rest.]"
_EMPTY = "[An empty reply.]"
_BREAKS = [
    re.compile(each) for each in (r"\n\n+", r"\n", r"(?<=[.!?]) +|(?<=[\u3002\uff01\uff1f])", r"[ \t]+")
]
"""Where to cut, the best first. What a pattern matches is left out."""
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")


def size(text: str, traits: Traits) -> int:
    if traits.unit == "characters":
        return len(text)
    return len(text.encode()) if traits.unit == "utf-8" else len(text.encode("utf-16-le")) // 2


def split(text: str, traits: Traits) -> list[str]:
    """The text's parts, in order: at least one, and none blank."""
    text = _CONTROL.sub("\ufffd", re.sub(r"\r\n?", "\n", text.encode(errors="replace").decode()))
    pieces = (
        part for block in (text.split("\n") if traits.one_line else [text]) for part in _cut(block, traits)
    )
    parts = list(islice((part for part in pieces if part.strip()), MAX_PARTS + 1))
    if len(parts) > MAX_PARTS:
        parts[MAX_PARTS - 1 :] = [_CUT_SHORT]
    return parts or [_EMPTY]


def _cut(text: str, traits: Traits) -> Iterator[str]:
    while size(text[: traits.limit + 1], traits) > traits.limit:
        end, start = _break(text, _room(text, traits))
        yield text[:end]
        text = text[start:]
    yield text


def _room(text: str, traits: Traits) -> int:
    """How many code points fit."""
    return bisect_right(range(1, traits.limit + 1), traits.limit, key=lambda end: size(text[:end], traits))


def _break(text: str, room: int) -> tuple[int, int]:
    """Where this part ends, and where the next starts."""
    between = {match.start() for match in regex.finditer(r"\X", text[: room + 1])}
    for pattern in _BREAKS:
        for match in reversed(list(pattern.finditer(text, max(room // 2, 1), room + 1))):
            if match.start() in between:
                return match.span()
    # Only a character that is itself past the limit, with thousands of accents say, is cut.
    end = max(between) or max(room, 1)
    return end, end
