"""Parses YAML into values that keep their lines and spelling, from the parser's events.

PyYAML's own loaders would turn `no` into false and `12:30` into 750, let a repeated key win silently, and
recurse as deep as the file likes.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from evals.formats.problems import (
    MAX_DEPTH,
    MAX_EXPANDED_CHARS,
    MAX_VALUES,
    Problem,
    Source,
    shown,
    too_deep,
)
from evals.formats.values import Bare, Fields

_NULLS = ("", "~", "null", "Null", "NULL")
_CORE_TAG = re.compile(r"!|tag:yaml\.org,2002:(?:str|int|float|bool|null|timestamp|seq|map)")
_GLUED_COMMENT = re.compile(r" #\w")


class _Node(NamedTuple):
    """A value, and its size once every alias in it is written out."""

    value: Any
    values: int = 1
    chars: int = 0
    height: int = 0


def parse_yaml(text: str, source: Source) -> list[tuple[int, Any]]:
    """Each document and its line."""
    events = yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    try:
        return _Builder(text, events, source).documents()
    except yaml.MarkedYAMLError as error:
        # An unclosed quote or bracket is noticed far from where it is.
        unclosed = re.search("quoted|flow|simple key", error.context or "")
        mark = error.context_mark if unclosed else error.problem_mark
        line = mark.line + 1 if mark else None
        remedy = _remedy(text, line or 1)
        raise Problem(f"this is not valid YAML ({error.problem}). {remedy}", line) from error
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, text.find(chr(error.character))) + 1
        raise Problem(f"YAML cannot hold the character U+{error.character:04X}. Remove it.", line) from error


def _remedy(text: str, line: int) -> str:
    """Advice for a syntax error. Tabs and no-break spaces are invisible, and may be on the line before it."""
    nearby = "\n".join(text.split("\n", line)[max(line - 2, 0) : line])
    if re.search(r"^ *\t", nearby, re.MULTILINE):
        return "Indent with spaces, not tabs."
    if "\u00a0" in nearby:
        return "Replace the no-break spaces on this line or the one before with plain spaces."
    return "Check the indentation, and put quotes around text that holds `: ` or starts with a symbol."


class _Builder:
    def __init__(self, text: str, events: Iterator[Any], source: Source) -> None:
        self._text, self._events, self._source = text, events, source
        self._anchors: dict[str, _Node] = {}
        self._values = self._chars = 0

    def documents(self) -> list[tuple[int, Any]]:
        starts = (event for event in self._events if isinstance(event, yaml.NodeEvent))
        return [(_line(start), self._node(start, 0).value) for start in starts]

    def _node(self, event: Any, depth: int) -> _Node:
        line = _line(event)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise Problem(f"{shown(f'*{event.anchor}')} names no earlier anchor. Put it in quotes.", line)
            node = self._counted(self._anchors[event.anchor], line)
            if depth + node.height > MAX_DEPTH:
                raise too_deep(line)
            return node
        if event.tag and not _CORE_TAG.fullmatch(event.tag):
            raise Problem(f"the tag {shown(event.tag)} is not read. Remove it, or put it in quotes.", line)
        if isinstance(event, yaml.ScalarEvent):
            node = self._counted(_Node(self._scalar(event), chars=len(event.value)), line)
        else:
            node = self._collection(event, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _scalar(self, event: Any) -> str | None:
        if event.style or (event.tag or "").endswith(("!", ":str")):
            return str(event.value)
        if event.value and _GLUED_COMMENT.match(self._text, event.end_mark.index):
            message = "YAML drops everything from ` #` on. Put quotes around the value if that is part of it."
            self._source.note(message, _line(event))
        return None if event.value in _NULLS else Bare(event.value)

    def _collection(self, start: Any, depth: int) -> _Node:
        if depth > MAX_DEPTH:
            raise too_deep(_line(start))
        values, chars, height, items = self._values, self._chars, 0, []
        self._counted(_Node(None), _line(start))
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            child = self._node(event, depth)
            items.append(child.value)
            height = max(height, child.height)
        value = _mapping(items, _line(start)) if isinstance(start, yaml.MappingStartEvent) else items
        return _Node(value, self._values - values, self._chars - chars, height + 1)

    def _counted(self, node: _Node, line: int) -> _Node:
        self._values += node.values
        self._chars += node.chars
        if self._values > MAX_VALUES or self._chars > MAX_EXPANDED_CHARS:
            raise Problem(
                f"with its aliases written out the file has more than {MAX_VALUES:,} values or "
                f"{MAX_EXPANDED_CHARS:,} characters. Use fewer aliases, or split it.",
                line,
            )
        return node


def _mapping(items: list[Any], line: int) -> Fields:
    keys = items[::2]
    if not all(isinstance(key, str) for key in keys):
        raise Problem("a key must be text. Put quotes around it, and around a value such as {{name}}.", line)
    fields = Fields(zip(map(str, keys), items[1::2], strict=True), line)
    merged = fields.pop("<<", [])
    for defaults in merged if isinstance(merged, list) else [merged]:
        if not isinstance(defaults, dict):
            raise Problem("`<<` can only merge a mapping. Give it an alias of one.", line)
        for key, value in defaults.items():
            fields.setdefault(key, value)
    return fields


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
