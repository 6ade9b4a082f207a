"""Fills in promptfoo's `{{name}}` placeholders. The rest of its template language is code, and is never run."""

import re
from collections.abc import Mapping
from typing import Any

from evals.formats.problems import Problem, Unsupported, listed, shown
from evals.formats.values import as_text

MAX_TEXT_CHARS = 100_000
MAX_TEST_CHARS = 1_000_000

_PLACEHOLDER = re.compile(r"\{\{\s*+([A-Za-z_]\w*+(?:\.\w++)*+)\s*+\}\}")
_SYNTAX = re.compile(r"\{[{%#]")


def refuse_reference(text: str) -> None:
    if text.lstrip().startswith(("file://", "package:")):
        raise Unsupported(f"{shown(text)} refers to another file, which is not read. Paste its content in.")


class Variables:
    """One test's variables, and which of them its templates have used."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = values
        self.used: set[str] = set()
        self._chars = 0

    def render(self, template: str) -> str:
        refuse_reference(template)
        parts, size = _PLACEHOLDER.split(template), 0
        for index, part in enumerate(parts):
            if index % 2:
                parts[index] = self._at(part)
            elif found := _SYNTAX.search(part):
                raise Unsupported(
                    f"{shown(part[found.start() :])} is template code, and only a plain {{{{name}}}} is "
                    "filled in. Put the finished text in a variable."
                )
            size += len(parts[index])
            if size > MAX_TEXT_CHARS:
                raise Problem(
                    f"a filled-in template is longer than {MAX_TEXT_CHARS:,} characters. Shorten it."
                )
        self._chars += size
        if self._chars > MAX_TEST_CHARS:
            raise Problem(f"this test's templates come to more than {MAX_TEST_CHARS:,} characters. Split it.")
        return "".join(parts)

    def text(self, name: str) -> str:
        self.used.add(name)
        return _plain(name, self.values[name])

    def _at(self, path: str) -> str:
        steps = path.split(".")
        if steps[0] in ("env", "_conversation") and steps[0] not in self.values:
            raise Unsupported(
                f"{shown(path)} is only known while promptfoo runs. Put its text in a variable."
            )
        value: Any = self.values
        for step in steps:
            if isinstance(value, str):
                refuse_reference(value)
            if not isinstance(value, Mapping) or step not in value:
                raise Problem(
                    f"the template uses {shown(path)}, but this test has {listed(self.values) or 'no variables'}. "
                    "Add it, or correct the spelling."
                )
            value = value[step]
        self.used.add(steps[0])
        return _plain(path, value)


def _plain(name: str, value: object) -> str:
    if isinstance(value, dict | list):
        raise Unsupported(f"the variable {shown(name)} is a list or an object. Write it as text.")
    text = "" if value is None else as_text(value, shown(name))
    refuse_reference(text)
    if _PLACEHOLDER.search(text) or "{%" in text:
        raise Unsupported(f"the variable {shown(name)} is a template itself. Write out its text.")
    return text
