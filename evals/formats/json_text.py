"""Parses JSON and JSON Lines. Both are a run of values, so one reader serves whatever the file is called."""

import json
import re
from collections.abc import Iterator
from typing import Any

from evals.formats.problems import MAX_CASES, MAX_DEPTH, MAX_VALUES, Problem, too_deep, too_many
from evals.formats.values import Bare, Fields

_TOKEN = re.compile(
    r'"(?:[^"\\\n]++|\\.)*+"?'
    r"|(?P<slack>(?://|#)[^\n]*|/\*(?s:.*?)\*/|,(?=\s*+[\]}]))"
    r"|(?P<stray>/\*(?s:.*))"  # An unclosed comment, taken whole so that it is searched only once.
    r"|[\[\]{},]"
)
_BETWEEN_VALUES = re.compile(r"[\s,]*")


def parse_json(text: str) -> list[tuple[int, Any]]:
    """Each top-level value and its line. Comments and trailing commas are allowed."""
    text, object_lines = _scan(text)
    decoder = json.JSONDecoder(
        object_pairs_hook=lambda pairs: Fields(pairs, next(object_lines)),
        parse_float=Bare,
        parse_int=Bare,
        parse_constant=lambda name: None if name == "NaN" else Bare(name),  # pandas writes NaN for a gap.
    )
    values, line, start, end = [], 1, 0, 0
    while (between := _BETWEEN_VALUES.match(text, end)) and between.end() < len(text):
        line += text.count("\n", start, between.end())
        start = between.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise _explained(error) from error
        values.append((line, value))
        if len(values) > MAX_CASES:
            raise too_many(MAX_CASES, "cases", line)
    return values


def _scan(text: str) -> tuple[str, Iterator[int]]:
    """Enforces the limits before the decoder recurses, and blanks out what it would not take.

    The decoder gives no positions. It finishes objects in the order in which they close, so their first
    lines are listed in that order.
    """
    opened: list[int] = []
    closed: list[int] = []
    line, position, count = 1, 0, 0

    def visit(token: re.Match[str]) -> str:
        nonlocal line, position, count
        line += text.count("\n", position, token.start())
        position = token.start()
        count += not opened or token[0] in ",[{"
        if count > MAX_VALUES:
            raise too_many(MAX_VALUES, "values", line)
        if token[0] in "[{":
            opened.append(line)
            if len(opened) > MAX_DEPTH:
                raise too_deep(line)
        elif token[0] == "}" and opened:
            closed.append(opened.pop())
        elif token[0] == "]" and opened:
            opened.pop()
        return "\n".join(" " * len(part) for part in token[0].split("\n")) if token["slack"] else token[0]

    return _TOKEN.sub(visit, text), iter(closed)


def _explained(error: json.JSONDecodeError) -> Problem:
    before, rest = error.doc[: error.pos], error.doc[error.pos :]
    # A line that is cut short is only noticed on the next one.
    if not rest.strip() or (error.colno == 1 and rest.startswith("{")):
        message = "this JSON stops short. Add the missing quote, comma or bracket."
        return Problem(message, before.rstrip().count("\n") + 1)
    if rest[0] in "'\u2018\u2019\u201c\u201d":
        remedy = 'Use straight double quotes (").'
    elif rest[0] in "\n\t":
        remedy = "Close the quote, or write a line break as \\n and a tab as \\t."
    elif rest[0] == "\\":
        remedy = "Write a backslash twice."
    else:
        remedy = "Check the quotes, commas and brackets there."
    cause = error.msg.removesuffix(" at")
    return Problem(f"this is not valid JSON ({cause} at column {error.colno}). {remedy}", error.lineno)
