"""Builds a `Case` from Pawl's own layout: its fields, with `id` for `label`. Every other layout becomes this one."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from evals.cases.case import Case
from evals.formats.problems import EXAMPLE, MAX_DEPTH, Problem, printable, shown, too_deep
from evals.formats.values import as_json, as_list, as_text

MAX_PATTERN_STEPS = 100_000

_PATTERN_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]?|\{0*([0-9]{1,9})[0-9,]*\}|.", re.DOTALL)
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")
_PLAIN_WORDS = {
    "missing": "is missing. Add it.",
    "extra_forbidden": "is not a known field. Correct its spelling, or remove it.",
    "string_type": "must be text. Put it in quotes.",
    "list_type": "must be a list. Put it in square brackets.",
    "bool_parsing": "must be true or false.",
    "union_tag_not_found": "has no `type`. Add one, such as `contains`.",
    **dict.fromkeys(
        ("dict_type", "model_type", "model_attributes_type"), "must be an object of names and values."
    ),
}


def native_case(row: object) -> Case:
    """Validate a row as a `Case`. Raises `ValueError` with a cause on one line."""
    if not isinstance(row, dict):
        raise Problem(f"a case must be an object, such as {EXAMPLE}.")
    _check_storable(row, 1)
    fields = _case_fields(row)
    for pattern in _patterns(fields):
        _check_repeats(pattern)
    try:
        return Case.model_validate(fields)
    except ValidationError as error:
        raise Problem(_explained(error)) from error
    except Exception as error:  # The libraries that vet patterns and schemas fail in many ways on odd ones.
        raise Problem(f"a pattern or JSON Schema cannot be read ({shown(error)}). Correct it.") from error


def _check_storable(value: object, depth: int) -> None:
    if isinstance(value, str) and (found := _UNSTORABLE.search(value)):
        raise Problem(f"the text holds {shown(found[0])}, which is not a character. Remove it.")
    if isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            raise too_deep()
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_storable(item, depth + 1)


def _case_fields(row: dict[str, Any]) -> dict[str, Any]:
    if "id" in row and "label" in row:
        raise Problem("`id` and `label` are the same field. Keep `id`.")
    fields: dict[str, Any] = {}
    for name, value in row.items():
        if name == "twin" and isinstance(value, dict):
            fields[name] = _case_fields(value)
        elif name == "checks" and isinstance(value, list):
            fields[name] = [_check_fields(check) for check in value]
        elif value is not None:
            fields["label" if name == "id" else name] = _as_written(value)
    return fields


def _check_fields(check: object) -> Any:
    if isinstance(check, dict) and isinstance(kind := check.get("type"), str):
        check = check | {"type": kind.strip().lower()}
        if check["type"] == "json":
            return as_json(check)
    return _as_written(check)


def _as_written(value: object) -> Any:
    """Turn all scalars to text. Pydantic reads numbers and flags from that, and a target of `true` survives."""
    if isinstance(value, dict):
        return {key: _as_written(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_written(item) for item in value]
    return None if value is None else as_text(value, "a value")


def _patterns(fields: dict[str, Any]) -> Iterator[str]:
    for group, name in [("checks", "pattern"), ("fixtures", "when")]:
        yield from (str(each.get(name)) for each in as_list(fields.get(group)) if isinstance(each, dict))
    if isinstance(fields.get("twin"), dict):
        yield from _patterns(fields["twin"])


def _check_repeats(pattern: str) -> None:
    """Refuse huge counted repeats. `regex` expands them as it compiles, so `(a{9999}){9999}` takes gigabytes."""
    groups, last = [0], 0
    for token in _PATTERN_TOKEN.finditer(pattern):
        if token[0] == "(":
            groups.append(0)
            continue
        if token[1]:
            added = last * max(int(token[1]) - 1, 0)
            last += added
        else:
            last = added = groups.pop() if token[0] == ")" and groups[1:] else 1
        groups[-1] += added
        if groups[-1] > MAX_PATTERN_STEPS:
            raise Problem(f"the pattern {shown(pattern)} repeats too much. Lower its counts, or use `+`.")


def _explained(error: ValidationError) -> str:
    # A misspelt field also shows as a missing one, and the misspelling says more.
    first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    steps = (f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
    where = re.sub(r"^label$", "id", "".join(steps).removeprefix("."))
    context = first.get("ctx", {})
    if first["type"] == "union_tag_invalid":
        return f"{shown(context['tag'])} is not a type of check. Use one of {context['expected_tags']}."
    if first["type"] == "string_pattern_mismatch" and not str(first["input"]).strip():
        return f"{shown(where)} is empty. Fill it in."
    if first["type"] in _PLAIN_WORDS:
        return f"{shown(where)} {_PLAIN_WORDS[first['type']]}"
    cause = first["msg"].removeprefix("Value error, ").replace(" after validation", "")
    cause = printable(cause if len(cause) <= 300 else f"{cause[:150]} ... {cause[-150:]}")
    return f"{shown(where)} needs changing: {cause[:1].lower()}{cause[1:]}." if where else f"{cause}."
