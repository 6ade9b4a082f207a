"""Replaces known secret values in text with `[secret NAME]`, also where they are escaped or encoded."""

import base64
import functools
import html
import json
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TextIO
from urllib.parse import quote, quote_plus

from pydantic import BaseModel
from pydantic_core import to_json

MIN_CHARS = 6
"""Anything shorter turns up in ordinary text, which scrubbing would spoil."""
MIN_LINE_CHARS = 16
_IDENTIFIER = re.compile(r"[0-9a-f-]{36}|[0-9a-f]{40}|[0-9a-f]{64}")
_COMMON = re.compile(r"[A-Za-z_ -]{,11}|\d{,11}")
"""A value such as `postgres` or `123456`, which any file may hold by chance."""


class Hidden:
    def __init__(
        self,
        values: Iterable[tuple[str, str]],
        forms: Callable[[str], set[str]] | None = None,
        mask: str = "[secret {}]",
    ) -> None:
        """`values` are pairs of a name and a value, and `forms` gives the spellings to look for."""
        self._values, self._forms, self._marks = list(values), forms or _forms, dict[str, str]()
        for name, value in self._values:
            mark = mask.format(name)
            # A mark stands for itself, so that scrubbing twice is the same as once.
            self._marks.update(dict.fromkeys([*self._forms(value), mark], mark))
        self.masks = sorted(set(self._marks.values()))
        self._in_json = [to_json(form)[1:-1] for form in self._marks]

    @classmethod
    def renaming(cls, names: Mapping[str, str]) -> "Hidden":
        """One that puts each new name in place of the old."""
        return cls(((new, old) for old, new in names.items()), lambda old: {old}, "{}")

    def scrub(self, text: str) -> str:
        pieces, done = [], 0
        for start, end, mark in self._spans(text):
            pieces += [text[done:start], mark]
            done = end
        return "".join([*pieces, text[done:]])

    def not_in(self, text: str) -> "Hidden":
        """Only the spellings that `text` does not hold."""
        return Hidden(self._values, lambda value: {form for form in self._forms(value) if form not in text})

    def for_harness_file(self, path: str) -> "Hidden":
        """What counts as a secret in this file. Only a note or an example still works after a needless mask."""
        return self if path.startswith(("prompts/notes/", "examples/")) else self._unmistakable

    @functools.cached_property
    def _unmistakable(self) -> "Hidden":
        """Without common values, and the lines that secrets of one kind share, such as a PEM file's first."""

        def forms(value: str) -> set[str]:
            shared = {line.strip() for line in value.splitlines() if not re.search(r"\d", line)} - {
                value.strip()
            }
            return set() if _COMMON.fullmatch(value) else self._forms(value) - shared

        return Hidden(self._values, forms)

    def behind_masks(self, text: str) -> dict[str, list[str]]:
        """For each mask that scrubbing would put in `text`, what it stands for in each place."""
        behind: dict[str, list[str]] = {}
        for start, end, mark in self._spans(text):
            behind.setdefault(mark, []).append(text[start:end])
        return behind

    def mask_for_any_in(self, data: bytes) -> str | None:
        """The mask of a secret whose value is in these bytes, if any is."""
        return next(
            (mark for form, mark in self._marks.items() if form != mark and form.encode() in data), None
        )

    def masks_spelt_in(self, text: str) -> list[str]:
        """The masks that occur in `text`, even if split by shell quoting or encoded as a value may be."""
        unquoted = re.sub(r"""[\\'"]""", "", text) if self.masks else text
        return [mask for mask in self.masks if mask in unquoted or any(form in text for form in _forms(mask))]

    def scrub_data(self, value: Any) -> Any:
        """Scrub the strings in a pydantic model or JSON value. Tags and ids are kept, so that it still loads."""
        return self._scrub_within(value) if self._marks and self._may_be_in(value) else value

    def _may_be_in(self, value: Any) -> bool:
        """A quick test for secrets, run on the whole history at each model call: searching JSON beats walking it."""
        try:
            whole = to_json(value, serialize_as_any=True)
        except ValueError:
            return True
        return any(form in whole for form in self._in_json)

    def _scrub_within(self, value: Any) -> Any:
        match value:
            case str():
                is_id = _IDENTIFIER.fullmatch(value) and value not in self._marks
                return value if is_id else self.scrub(value)
            case BaseModel():
                fields = {name: self._scrub_within(getattr(value, name)) for name in _untagged(type(value))}
                changed = {name: new for name, new in fields.items() if new != getattr(value, name)}
                return value.model_copy(update=changed) if changed else value
            case dict():
                return {self._scrub_within(key): self._scrub_within(each) for key, each in value.items()}
            case list():
                return [self._scrub_within(each) for each in value]
            case tuple():
                return tuple(self._scrub_within(each) for each in value)
        return value

    def scrub_unfinished(self, text: str) -> str:
        """Scrub text that is still being streamed. An end that could be the start of a secret is left off."""
        cut = len(text)
        for form in self._marks:
            start = text.find(form[0], max(0, len(text) - len(form) + 1))
            while 0 <= start < cut and not form.startswith(text[start:]):
                start = text.find(form[0], start + 1)
            if 0 <= start < cut:
                cut = start
        cut = next((start for start, end, _ in self._spans(text) if start < cut < end), cut)
        return self.scrub(text[:cut])

    def _spans(self, text: str) -> list[tuple[int, int, str]]:
        """Where secrets occur, in order. Overlapping spans are joined, or the rest of one would be left."""
        # A search for each form is many times quicker than one regular expression for them all.
        found = [
            (start, start + len(form), mark)
            for form, mark in self._marks.items()
            if form in text
            for start in _places(form, text)
        ]
        spans: list[tuple[int, int, str]] = []
        for start, end, mark in sorted(found, key=lambda span: (span[0], -span[1])):
            if spans and start < spans[-1][1]:
                spans[-1] = (spans[-1][0], max(end, spans[-1][1]), spans[-1][2])
            else:
                spans.append((start, end, mark))
        return spans


class _ScrubbedStream:
    """Scrubs what is written to it. As standard error, it covers every logger, warning and uncaught exception."""

    def __init__(self, stream: TextIO, scrub: Callable[[str], str]) -> None:
        self._stream, self._scrub = stream, scrub

    def write(self, text: str) -> int:
        self._stream.write(self._scrub(text) if text else text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def scrub_standard_error(scrub: Callable[[str], str]) -> None:
    """Scrub this process's standard error from now on, also for log handlers that already hold the stream."""
    plain, sys.stderr = sys.stderr, _ScrubbedStream(sys.stderr, scrub)
    for handler in logging.root.handlers:
        if isinstance(handler, logging.StreamHandler) and handler.stream is plain:
            handler.setStream(sys.stderr)


def _places(form: str, text: str) -> Iterator[int]:
    start = -1
    while (start := text.find(form, start + 1)) >= 0:
        yield start


@functools.cache
def _untagged(model: type[BaseModel]) -> list[str]:
    return [name for name, field in model.model_fields.items() if "Literal[" not in str(field.annotation)]


def _forms(value: str) -> set[str]:
    data, in_json = value.encode(), json.dumps(value)[1:-1]
    in_urls = {quote_plus(value), *(quote(value, safe) for safe in ("", "/", ":", "/:@!$&'()*+,;="))}
    forms = {
        value,
        *(line for line in map(str.strip, value.splitlines()) if len(line) >= MIN_LINE_CHARS),
        *in_urls,
        *(re.sub(r"%\w\w", lambda escape: escape[0].lower(), each) for each in in_urls),
        quote(quote(value, ""), ""),
        in_json,
        in_json.replace("/", r"\/"),
        json.dumps(in_json)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        repr(value)[1:-1],
        repr(data)[2:-1],
        html.escape(value),
        data.hex(),
        "\0".join(value),  # From a file in UTF-16, taken for UTF-8.
        *_in_base64(data),
    }
    return {form for form in forms if len(form) >= MIN_CHARS}


def _in_base64(data: bytes) -> Iterator[str]:
    """The base64 forms of `data`: alone, and at all three offsets in longer data, as after `user:` in Basic auth."""
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield (whole := encode(data).decode())
        yield whole.rstrip("=")
        for offset, mixed in enumerate((0, 2, 3)):
            yield encode(bytes(offset) + data).decode()[mixed : (offset + len(data)) * 4 // 3]
    yield base64.encodebytes(data[: len(data) // 3 * 3]).decode().rstrip()
