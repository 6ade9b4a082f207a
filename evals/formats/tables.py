"""Parses CSV and TSV. The header is found by its names, which also settles the separator."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from evals.formats.names import is_assertion_column, may_be, role_of
from evals.formats.problems import MAX_CASES, MAX_VALUES, Problem, Source, listed, shown, too_many
from evals.formats.values import Fields

HEADER_WITHIN_LINES = 50
_MAX_HEADER_CHARS = 10_000
_SEPARATORS = ",;\t|"
_SEP_LINE = re.compile(r'\A\s*+"?sep=([^\w"\n])"?[,;\t]*\n', re.IGNORECASE)
_RULE = re.compile(r"[-=:\s]*")


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]
    known: int
    """How many of the input and the expectation it names."""


def find_header(text: str, source: Source) -> Header:
    """The first line that names both an input and an expectation, or else the one that comes closest."""
    declared = _SEP_LINE.match(text)
    lines = [line[:_MAX_HEADER_CHARS] for line in islice(io.StringIO(text), HEADER_WITHIN_LINES)]
    candidates = []
    for index in range(declared[0].count("\n") if declared else 0, len(lines)):
        for separator in declared[1] if declared else _SEPARATORS:
            # Each line is tried afresh, so a stray quote in a title cannot swallow the header.
            cells = next(csv.reader(lines[index : index + 5], delimiter=separator, skipinitialspace=True))
            names = [cell.strip() for cell in cells]
            candidates.append(Header(index + 1, separator, names, _known(names, source)))
    return max(
        candidates,
        key=lambda header: (
            header.known == 2,
            sum(map(bool, header.names)) > 1,
            header.known < 2 and any(map(role_of, header.names)),
        ),
        default=Header(1, ",", [], 0),
    )


def parse_table(text: str, header: Header, source: Source) -> list[Fields]:
    _check(header, source)
    lines = io.StringIO(text)
    if _SEP_LINE.sub("", "".join(islice(lines, header.line - 1)), count=1).strip(_SEPARATORS + ' "\n'):
        source.note("took this line as the header, and passed over the lines above it.", header.line)
    records = _records(lines, header)
    next(records, None)
    columns = {name: index for index, name in enumerate(header.names) if name}
    width = max(index for index, name in enumerate(header.names) if name) + 1
    rows: list[Fields] = []
    for count, (line, cells) in enumerate(records, start=1):
        if count * width > MAX_VALUES:
            raise too_many(MAX_VALUES, "values", line)
        if not _is_data(cells, header, line, source):
            continue
        if "".join(cells[width:]).strip():
            raise Problem(
                f"this row has more cells than the header on line {header.line}. Put double quotes around "
                f"a cell that holds {shown(header.separator)}, or name the extra column.",
                line,
            )
        cells += [""] * (width - len(cells))
        if any(cell.strip() and not name for name, cell in zip(header.names, cells, strict=False)):
            source.note("ignored a column that has no name.", header.line)
        rows.append(Fields(((name, cells[index]) for name, index in columns.items()), line))
        if len(rows) > MAX_CASES:
            raise too_many(MAX_CASES, "cases", line)
    return rows


def _known(names: list[str], source: Source) -> int:
    if any(map(is_assertion_column, names)):
        return 2  # With promptfoo's columns, the input may be called anything.
    asks = any(may_be("input", name, source.input_column) for name in names)
    expects = any(may_be("target", name, source.target_column) or role_of(name) == "checks" for name in names)
    return asks + expects


def _check(header: Header, source: Source) -> None:
    named = [name for name in header.names if name]
    if header.known < 2:
        raise Problem(
            f"no header names both an input and a target; this line has {listed(named) or 'nothing'}. Start "
            "the table with the line `input,target`, or pass --input-column and --target-column with its names.",
            header.line,
        )
    for name, count in Counter(named).items():
        if count > 1 and (role_of(name) or _known([name], source)):
            raise Problem(f"two columns are called {shown(name)}. Remove or rename one.", header.line)


def _records(lines: Iterator[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    """The table's non-empty records, each with the line that it starts on."""
    # Strict, or one unclosed quote would silently take the rest of the file for a cell.
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    line = header.line
    try:
        for cells in reader:
            if any(cells):
                yield line, cells
            line = header.line + reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            cause = (
                f"a cell is longer than {csv.field_size_limit():,} characters. Shorten it or close its quote."
            )
        else:
            cause = (
                'a quote is unclosed or out of place. Quote the whole cell, and write a quote in it as "".'
            )
        raise Problem(cause, line) from error


def _is_data(cells: list[str], header: Header, line: int, source: Source) -> bool:
    filled = [cell.strip() for cell in cells if cell.strip()]
    if _RULE.fullmatch("".join(filled)):
        return False
    if filled == [name for name in header.names if name]:
        source.note("passed over a repeat of the header.", line)
        return False
    if len(filled) == 1 and cells[0].startswith("#"):
        source.note("passed over a line that starts with `#` as a comment.", line)
        return False
    return True
