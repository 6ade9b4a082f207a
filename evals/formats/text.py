"""Reads a suite file as text, in the encodings that editors and spreadsheets write."""

import re
from pathlib import Path

from evals.formats.problems import MAX_FILE_BYTES, Problem, Source, shown
from pawl.base.encoding import encoding_of, plain_text

_SAVE_AS_CSV = "Open it and save as CSV (UTF-8)."
_SIGNATURES = {
    b"PK\x03\x04": f"this is a workbook or an archive, such as .xlsx, and not text. {_SAVE_AS_CSV}",
    b"\xd0\xcf\x11\xe0": f"this is an Office file, such as .xls, and not text. {_SAVE_AS_CSV}",
    b"\x1f\x8b": "this file is compressed. Unpack it first.",
    b"%PDF-": "this is a PDF. Put the cases in a spreadsheet and save as CSV.",
    b"{\\rtf": "this is rich text. Save it as plain text.",
    b"version https://git-lfs": "this is a Git LFS pointer, not the data. Run `git lfs pull`.",
}


def read_bytes(path: Path) -> bytes:
    try:
        # Checked before opening, which for a pipe would wait for a writer.
        if path.exists() and not path.is_file():
            raise Problem("this is a folder, a pipe or a device. Name a regular file.")
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Problem(f"cannot read it: {error.strerror}. Check the path.") from error
    if len(data) > MAX_FILE_BYTES:
        raise Problem(f"it is larger than {MAX_FILE_BYTES:,} bytes. Split it into several suites.")
    return data


def read_text(source: Source) -> str:
    """The file's decoded text, with `\\n` for every line ending."""
    data = read_bytes(source.path)
    for signature, message in _SIGNATURES.items():
        if data.startswith(signature):
            raise Problem(message)
    text = _decode(data, source)
    if (nul := text.find("\0")) >= 0:
        line = text.count("\n", 0, nul) + 1
        raise Problem("a NUL character shows that this is not text. Save as CSV, JSON or YAML.", line)
    # Files joined with `cat` keep their byte-order marks, and `copy` ends one with Ctrl-Z.
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")
    # What is pasted from a chat comes in a code fence. Its first line stays, blank, to keep the numbering.
    if (fence := re.match(r"(\s*+)```\w*+ *+(?=\n)", text)) and text.rstrip().endswith("\n```"):
        return fence[1] + text[fence.end() :].rstrip().removesuffix("```")
    return text


def _decode(data: bytes, source: Source) -> str:
    encoding = source.encoding or encoding_of(data)
    try:
        text = plain_text(data.decode(encoding))
    except UnicodeError as error:
        cause = f"it is not text in {shown(encoding)}" if source.encoding else "it is damaged, or not text"
        raise Problem(f"{cause}. Save as CSV UTF-8, or as UTF-8.") from error
    except (LookupError, ValueError) as error:
        raise Problem(f"there is no encoding {shown(encoding)}. Name one such as cp1251 or big5.") from error
    is_guess = not (source.encoding or encoding.startswith("utf"))
    if is_guess and (first := re.search(r"[^\x00-\x7f]", text)):
        word = re.findall(r"\w{0,20}[^\x00-\x7f]\w{0,20}", text[max(0, first.start() - 20) :][:60])[0]
        note = (
            f"not UTF-8, so read as {encoding}. If {shown(word)} looks wrong, remove the suite, and pass --encoding "
            "when you add it again."
        )
        source.note(note, text.count("\n", 0, first.start()) + 1)
    return text
