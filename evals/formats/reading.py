"""Reads a suite file into cases and merges duplicates, or fails with one message that says where and why."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evals.cases.case import Case
from evals.formats.documents import Row, read_document
from evals.formats.names import role_of
from evals.formats.native import native_case
from evals.formats.numbers import with_decimal_points
from evals.formats.problems import (
    EXAMPLE,
    MAX_CASES,
    MAX_EXPANDED_CHARS,
    Problem,
    Source,
    Unsupported,
    too_many,
)
from evals.formats.promptfoo import Config, is_test, promptfoo_fields
from evals.formats.samples import sample_fields
from pawl.base.errors import BadInput

_MOST_SHOWN = 5
Placed = list[tuple[int, Case]]
"""Cases, each with its line."""


@dataclass(frozen=True)
class Reading:
    cases: list[Case]
    merged: int
    """Duplicates folded into an earlier case."""
    skipped: list[str]
    """Each is `FILE, line N: cause`."""
    notes: list[str]
    """Anything else that the owner should know, such as ignored columns."""


def read_suite(
    path: Path,
    *,
    skip_unsupported: bool = False,
    input_column: str | None = None,
    target_column: str | None = None,
    encoding: str | None = None,
) -> Reading:
    """Read a suite file. Raises `BadInput` unless every case is read or, with `skip_unsupported`, listed as skipped."""
    source = Source(path, input_column, target_column, encoding)
    try:
        document = read_document(source)
        placed, skipped = _cases(document.rows, source)
        cases = _merged(_with_plain_numbers(placed, document.separator, source))
    except Problem as problem:
        raise BadInput(source.at(problem.line, problem)) from problem
    if skipped and not (skip_unsupported and cases):
        raise BadInput(_refusal(skipped, others=bool(cases)))
    if not cases:
        raise BadInput(source.at(None, f"it holds no cases. Write each like {EXAMPLE}."))
    return Reading(cases, len(placed) - len(cases), skipped, source.notes())


def _cases(rows: list[Row], source: Source) -> tuple[Placed, list[str]]:
    placed: Placed = []
    skipped = []
    count = chars = 0
    for row in rows:
        of_row = []
        try:
            for fields in _in_native_layout(row, source):
                of_row.append((row.line, case := native_case(fields)))
                count, chars = count + 1, chars + len(case.model_dump_json(exclude_defaults=True))
                if count > MAX_CASES:
                    raise too_many(MAX_CASES, "cases")
                if chars > MAX_EXPANDED_CHARS:
                    raise too_many(MAX_EXPANDED_CHARS, "characters once templates and files are filled in")
        except Unsupported as problem:
            # At the case's own line, since one shared assertion can rule out many cases.
            see = f" See line {problem.line}." if problem.line and problem.line != row.line else ""
            skipped.append(source.at(row.line, f"{problem}{see}"))
        except Problem as problem:
            raise Problem(str(problem), problem.line or row.line) from problem
        else:
            placed += of_row
    return placed, skipped


def _in_native_layout(row: Row, source: Source) -> Iterable[dict[str, Any]]:
    if isinstance(row.value, str) or is_test(row.value):
        return promptfoo_fields(row.value, row.config or Config(), source)
    # People also call a plain list of cases `tests`.
    if row.config and (row.config != Config() or not (source.input_column or any(map(role_of, row.value)))):
        return promptfoo_fields(row.value, row.config, source)
    return [sample_fields(row.value, source)]


def _with_plain_numbers(placed: Placed, separator: str | None, source: Source) -> Placed:
    targets = with_decimal_points([(line, case.target or "") for line, case in placed], separator, source)
    return [
        (line, case.model_copy(update={"target": target}) if target and target != case.target else case)
        for (line, case), target in zip(placed, targets, strict=True)
    ]


def _merged(placed: Placed) -> list[Case]:
    kept: dict[str, tuple[int, Case]] = {}
    for line, case in placed:
        first_line, first = kept.setdefault(case.situation, (line, case))
        if first is case:
            continue
        if first.id != case.id:
            raise Problem(
                f"line {first_line} has the same input and expects something else. "
                "Keep one, or make one case that has all the checks or accepts either answer.",
                line,
            )
        united = {
            "tags": list(dict.fromkeys(first.tags + case.tags)),
            "must_pass": first.must_pass or case.must_pass,
            "label": first.label or case.label,
        }
        try:
            kept[case.situation] = first_line, Case.model_validate(_own_fields(first) | united)
        except ValueError as error:
            raise Problem(
                f"with its copy on line {first_line} it has too many tags. Remove some.", line
            ) from error
    return [case for _, case in kept.values()]


def _own_fields(case: Case) -> dict[str, Any]:
    return {name: getattr(case, name) for name in Case.model_fields}


def _refusal(skipped: list[str], *, others: bool) -> str:
    more = [f"... and {len(skipped) - _MOST_SHOWN:,} more."] if skipped[_MOST_SHOWN:] else []
    remedy = "Pass --skip-unsupported to import the other cases." if others else "No other case is left."
    return "\n".join([*skipped[:_MOST_SHOWN], *more, f"Nothing was imported. {remedy}"])
