"""Detects a suite file's format from its content, and finds the rows that hold its cases."""

import re
from dataclasses import dataclass
from typing import Any

from evals.formats.json_text import parse_json
from evals.formats.names import layout_of, may_be, resembled
from evals.formats.problems import EXAMPLE, MAX_CASES, Problem, Source, listed, shown, too_many
from evals.formats.promptfoo import Config, is_config, is_test, read_config, table_test
from evals.formats.tables import Header, find_header, parse_table
from evals.formats.text import read_text
from evals.formats.values import Fields, as_list, line_of
from evals.formats.yaml_text import parse_yaml

_PREAMBLE = re.compile(r"(?:\s++|(?://|#)[^\n]*+|/\*(?s:.*?)\*/)*+")
_JSON_START = re.compile(r"\{|\[\s*+(?:[\[\]{\"/#]|\Z)")
_YAML_START = re.compile(r"---|%YAML|-\s|[\w\"' .-]{1,100}:(?:\s|\Z)")
_LISTS = ("cases", "samples", "examples", "data", "rows", "records", "items", "questions")
_PER_CASE = (
    "checks",
    "files",
    "fixtures",
    "earlier",
    "must_pass",
    "system",
    "system_prompt",
    "assert",
    "prompt",
)


@dataclass(frozen=True)
class Row:
    line: int
    value: Any
    config: Config | None = None
    """The promptfoo configuration that it is a test of."""


@dataclass(frozen=True)
class Document:
    rows: list[Row]
    separator: str | None = None
    """Only a table has one."""


def read_document(source: Source) -> Document:
    text = read_text(source)
    body = _PREAMBLE.sub("", text, count=1)
    if not body:
        return Document([])
    if _JSON_START.match(body):
        return Document(_rows(_json_or_flow_yaml(text, source), source))
    header = find_header(text, source)
    if _is_yaml(text, body, header, source):
        return Document(_rows(parse_yaml(text, source), source))
    if header.known == 0 and source.path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return Document(_rows(parse_json(text), source))  # For the message that fits what was meant.
    return Document(_table_rows(text, header, source), header.separator)


def _json_or_flow_yaml(text: str, source: Source) -> list[tuple[int, Any]]:
    try:
        return parse_json(text)
    except Problem:
        if source.path.suffix.lower() not in (".yaml", ".yml"):
            raise
    return parse_yaml(text, source)


def _is_yaml(text: str, body: str, header: Header, source: Source) -> bool:
    """Tell YAML from a table. A title can look like YAML, and YAML can hold a table, but only indented or commented."""
    suffix = source.path.suffix.lower()
    if not _YAML_START.match(body):
        return header.known < 2 and suffix in (".yaml", ".yml")
    if header.known < 2:
        return suffix not in (".csv", ".tsv") or bool(re.search(r"^ *- +\w+:", text[:10_000], re.MULTILINE))
    line = text.split("\n", header.line)[header.line - 1]
    return bool(re.match(r"\s|- |# |\w+: ", line))


def _table_rows(text: str, header: Header, source: Source) -> list[Row]:
    rows = parse_table(text, header, source)
    names = tuple(dict.fromkeys(filter(None, header.names)))
    if is_test(names):
        return [Row(row.line, table_test(row), Config()) for row in rows]
    try:
        layout_of(names, source.input_column, source.target_column)
    except Problem as problem:  # It is the header that needs changing, not the first row.
        raise Problem(str(problem), header.line) from problem
    return [Row(row.line, row) for row in rows]


def _rows(documents: list[tuple[int, Any]], source: Source) -> list[Row]:
    rows: list[Row] = []
    for line, value in documents:
        config = None
        if isinstance(value, Fields) and is_config(value):
            config, value = read_config(value, source)
        elif isinstance(value, Fields):
            value = _unwrapped(value, source)
        items = [item for item in as_list(value) if item is not None]
        if len(rows) + len(items) > MAX_CASES:
            raise too_many(MAX_CASES, "cases")
        for item in items:
            # A promptfoo test can be the name of a file. That is unsupported rather than malformed.
            if not isinstance(item, Fields) and not (config and isinstance(item, str)):
                raise Problem(f"this holds something that is not a case. Write each like {EXAMPLE}.", line)
            rows.append(Row(line_of(item) or line, item, config))
    return rows


def _unwrapped(value: Fields, source: Source) -> Any:
    """The list in an object such as `{"name": ..., "cases": [...]}`, or else the object as one case."""
    lists = [name for name, item in value.items() if isinstance(item, list) and item and line_of(item[0])]
    named = [name for name in lists if name.lower() in _LISTS]
    is_case = is_test(value) or any(
        may_be("input", name, source.input_column) for name in value if name not in named
    )
    if is_case and not (named and "prompt" in value):
        return value
    if len(found := named or lists) > 1:
        raise Problem(f"{listed(found)} could each be the list of cases. Keep one.", value.line)
    if not found:
        return value
    others = [name for name in value if name != found[0]]
    for name in others:
        if resembled(name, _PER_CASE):
            raise Problem(
                f"{shown(name)} is not applied to a whole list. Move it into each case.", value.line
            )
    source.ignore(others)
    return value[found[0]]
