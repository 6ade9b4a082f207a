"""The start of a file, made fit to show. Its content is untrusted, so each reader is given a bounded amount."""

import codecs
import contextlib
import csv
import io
import itertools
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import BinaryIO, Literal

from pawl.base.encoding import encoding_of
from pawl.base.wording import shorten
from pawl.store.conversations.attachments import media_type
from pawl.web import workbook_reader

PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml")
"""A browser runs no script in a picture that it shows as one."""
TEXT_BYTES = 50_000
ROWS, COLUMNS, SHEETS, CELL_CHARS = 20, 12, 5, 200
MAX_WORKBOOK_BYTES, WORKBOOK_SECONDS = 30_000_000, 10
_ONE_WORKBOOK = threading.Lock()


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[list[str]]


@dataclass(frozen=True)
class Preview:
    kind: Literal["picture", "pdf", "text", "tables", "none"]
    text: str = ""
    """For `none`, the reason."""
    tables: list[Table] = field(default_factory=list)
    is_cut: bool = False
    encoding: str | None = None
    """What text was read as."""


def is_picture(name: str) -> bool:
    return media_type(name) in PICTURES


def is_pdf(name: str, file: BinaryIO) -> bool:
    file.seek(0)
    return media_type(name) == "application/pdf" and b"%PDF-" in file.read(1024)


def preview(name: str, file: BinaryIO, encoding: str | None = None) -> Preview:
    """`encoding` replaces the guess. With it, bytes that do not fit are marked, so that another can be tried."""
    extension = PurePosixPath(name).suffix.lower()
    if not (size := file.seek(0, os.SEEK_END)):
        return Preview("none", "This file is empty.")
    if is_picture(name):
        return Preview("picture")
    if is_pdf(name, file):
        return Preview("pdf")
    if extension in (".xlsx", ".xlsm"):
        return _workbook(file, size)
    file.seek(0)
    start, is_cut = file.read(TEXT_BYTES), size > TEXT_BYTES
    errors, encoding = "replace" if encoding else "strict", encoding or encoding_of(start)
    if (text := _decoded(start, encoding, errors, is_cut)) is None:
        return Preview("none", "There is no preview of this kind of file.")
    if extension in (".csv", ".tsv"):
        with contextlib.suppress(csv.Error):
            return replace(_tables([("", _separated(text))], is_cut), encoding=encoding)
    return Preview("text", text, is_cut=is_cut, encoding=encoding)


def _decoded(start: bytes, encoding: str, errors: str, is_cut: bool) -> str | None:
    try:
        text = codecs.getincrementaldecoder(encoding)(errors).decode(start, final=not is_cut)
    except UnicodeError:
        return None
    return None if "\0" in text else text.removeprefix("\ufeff")


def _separated(text: str) -> list[list[str]]:
    """The first rows, by the delimiter that splits the most of them, and into the fewest different widths."""

    def fit(rows: list[list[str]]) -> tuple[int, int]:
        widths = [len(row) for row in rows if len(row) > 1]
        return len(widths), -len(set(widths))

    readers = (csv.reader(io.StringIO(text, newline=""), delimiter=each) for each in "\t;,|")
    return max((list(itertools.islice(each, ROWS + 1)) for each in readers), key=fit)


def _workbook(file: BinaryIO, size: int) -> Preview:
    """It reads one more sheet, row, column and character than are shown, to tell whether there is more."""
    too_large = Preview("none", "This workbook is too large to preview.")
    if size > MAX_WORKBOOK_BYTES:
        return too_large
    extent = (str(each + 1) for each in (SHEETS, ROWS, COLUMNS, CELL_CHARS))
    file.seek(0)
    try:
        with _ONE_WORKBOOK:
            read = subprocess.run(
                [sys.executable, "-P", "-m", workbook_reader.__name__, *extent],
                input=file.read(size),
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                timeout=WORKBOOK_SECONDS,
                check=False,
            )
    except subprocess.TimeoutExpired:
        return too_large
    if read.returncode == workbook_reader.TOO_LARGE:
        return too_large
    if read.returncode:
        return Preview("none", "This workbook is damaged or has a password, so it cannot be previewed.")
    sheets = json.loads(read.stdout)
    return _tables(sheets[:SHEETS], len(sheets) > SHEETS)


def _tables(sheets: Iterable[tuple[str, Sequence[Sequence[str]]]], is_cut: bool) -> Preview:
    tables = []
    for title, rows in sheets:
        filled = [(y, x) for y, row in enumerate(rows, 1) for x, cell in enumerate(row, 1) if cell]
        height, width = map(max, zip(*filled, strict=True)) if filled else (0, 0)
        is_cut = is_cut or height > ROWS or width > COLUMNS
        padded = ([*row, *[""] * COLUMNS][: min(width, COLUMNS)] for row in rows[: min(height, ROWS)])
        tables.append(Table(title, [[shorten(cell, CELL_CHARS) for cell in row] for row in padded]))
    return Preview("tables", tables=tables, is_cut=is_cut)
