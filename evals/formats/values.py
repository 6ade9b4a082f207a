"""The values that the parsers return: JSON's shapes, with every scalar still spelt as the file spells it."""

import json
import re
from collections.abc import Iterable
from typing import Any

from evals.formats.problems import Problem, shown

_JSON_SCALAR = re.compile(r"-?(?:0|[1-9][0-9]{0,300})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|true|false")


class Bare(str):
    """A scalar without quotes. It is text, so `1.10` keeps its zero, unless JSON itself is being compared."""

    __slots__ = ()


class Fields(dict[str, Any]):
    """An object or a table's row, and the line that it starts on."""

    __slots__ = ("line",)

    def __init__(self, pairs: Iterable[tuple[str, Any]], line: int) -> None:
        self.line = line
        for key, value in pairs:
            if key in self:
                raise Problem(f"{shown(key)} is given twice in one object. Keep one.", line)
            self[key] = value


def line_of(value: object) -> int | None:
    return value.line if isinstance(value, Fields) else None


def is_blank(value: object) -> bool:
    return not value.strip() if isinstance(value, str) else value in (None, [], {})


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if is_blank(value) else [value]


def as_text(value: object, what: str) -> str:
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, str | int | float):
        return str(value)
    if value is None:
        raise Problem(f"{what} is empty. Fill it in.")
    raise Problem(f"{what} must be text, not a list or an object. Put it in quotes.")


def as_fields(value: object, what: str) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    if is_blank(value):
        return {}
    raise Problem(f"{what} must be an object of names and values, not {shown(value)}. Rewrite it as one.")


def as_json(value: object) -> Any:
    """Convert bare numbers and booleans as JSON and YAML 1.2 do: `no` and `12:30` are still text."""
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_json(item) for item in value]
    if isinstance(value, Bare):
        return json.loads(value.lower()) if _JSON_SCALAR.fullmatch(value.lower()) else str(value)
    return value
