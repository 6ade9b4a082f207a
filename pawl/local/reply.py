"""Splits what the model writes into text and tool calls, while it is still writing."""

import ast
import contextlib
import itertools
import json
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from pydantic import BaseModel, JsonValue

from pawl.local.template import Marker

OPEN, CLOSE = Marker.CALL.value, Marker.CALL_END.value


class ToolCall(BaseModel, frozen=True, extra="forbid"):
    name: str
    arguments: dict[str, JsonValue] = {}


@dataclass
class _Prose:
    """Drops the white space around a run of text, since the API refuses blank text blocks."""

    started: bool = False
    held: str = ""

    def add(self, text: str) -> Iterator[str]:
        text = self.held + text if self.started else text.lstrip()
        ready = text.rstrip()
        self.held = text[len(ready) :]
        if ready:
            self.started = True
            yield ready


def split_reply(pieces: Iterable[str], tool_names: Collection[str]) -> Iterator[str | ToolCall]:
    """Yield text as soon as it cannot be the start of a call. A malformed call is passed on as text."""
    rest = itertools.dropwhile(lambda piece: not piece.strip(), pieces)
    first = next(rest, "")
    if tool_names and first.lstrip().startswith("{"):
        # SmolLM3 often forgets the tags. Only a whole reply that names an offered tool counts as such a call.
        first += "".join(rest)
        if (call := _untagged_call(first)) and call.name in tool_names:
            yield call
            return
    yield from _split_tagged(itertools.chain([first], rest), tools_offered=bool(tool_names))


def _split_tagged(pieces: Iterable[str], *, tools_offered: bool) -> Iterator[str | ToolCall]:
    prose, pending = _Prose(), ""
    for piece in pieces:
        pending += piece
        while pending:
            start = _call_start(pending) if tools_offered else len(pending)
            yield from prose.add(pending[:start])
            pending = pending[start:]
            found = _leading_call(pending)
            if found is None:
                break
            call, pending = found
            yield call
            prose = _Prose()
    if pending.startswith(OPEN) and (last := _untagged_call(pending.removeprefix(OPEN))):
        yield last
    else:
        yield from prose.add(pending)


def _call_start(text: str) -> int:
    """Where a call begins, or may yet turn out to: some models spell the tag in several tokens."""
    if OPEN in text:
        return text.index(OPEN)
    last = text.rfind("<")
    return last if last >= 0 and OPEN.startswith(text[last:]) else len(text)


def _leading_call(text: str) -> tuple[ToolCall, str] | None:
    """The complete call at the start of `text`, and what follows it."""
    if not text.startswith(OPEN):
        return None
    body = text.removeprefix(OPEN).lstrip()
    try:
        # Not strict, because small models put raw line breaks inside strings.
        fields, end = json.JSONDecoder(strict=False).raw_decode(body)
        call = ToolCall.model_validate(fields)
    except (ValueError, RecursionError):
        return None
    # Looked for after the JSON, since an argument may contain the closing tag. What lies between,
    # typically one brace too many, is dropped.
    _, closed, rest = body[end:].partition(CLOSE)
    return (call, rest) if closed else None


def _untagged_call(text: str) -> ToolCall | None:
    """Reads JSON or, since tools are shown to the model that way, a Python literal."""
    text = text.strip().removesuffix(CLOSE).rstrip()
    for parse in (json.JSONDecoder(strict=False).decode, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ToolCall.model_validate(parse(text))
    return None
