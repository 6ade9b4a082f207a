"""Searches a file for known secrets, also where it is compressed, as a workbook, an archive or a PDF's text is."""

import bz2
import contextlib
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO

from pawl.base.errors import BadInput
from pawl.store.access.scrubbing import Hidden

MAX_UNPACKED_BYTES = 250_000_000
MAX_PARTS = 50_000
_STREAMS: dict[bytes, Callable[[IO[bytes]], io.BufferedIOBase]] = {
    b"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file),
    b"BZh": bz2.BZ2File,
    b"\xfd7zXZ": lzma.LZMAFile,
}
_PDF_STREAM = re.compile(rb"(?<!end)stream\r?\n")
_XML_TAG = re.compile(rb"<[^<>]*>")
_UNREADABLE = (
    *(OSError, EOFError, ValueError, RuntimeError),
    *(zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError),
)


class TooMuchToSearch(BadInput):
    """No secret was found in the part of the file that was searched."""


def check_for_secrets(hidden: Hidden, name: str, content: bytes) -> None:
    """Raises `BadInput` if the file holds a secret, or unpacks to more than can be searched. It may take seconds."""
    unsearched, room, count = [iter([content])] if hidden.masks else [], MAX_UNPACKED_BYTES, 0
    counted = [0]  # At each depth, how many of the bytes to come were counted as part of a tar.
    while unsearched:
        if (part := next(unsearched[-1], None)) is None:
            unsearched.pop()
            counted.pop()
            continue
        if mask := hidden.mask_for_any_in(part):
            raise BadInput(f"{name} holds the value of {mask}, so it was not sent. Send a copy without it.")
        new = max(len(part) - counted[-1], 0)
        counted[-1] -= len(part) - new
        room, count = room - new, count + 1
        if room < 0 or count > MAX_PARTS:
            raise TooMuchToSearch(
                f"{name} unpacks to over {MAX_UNPACKED_BYTES:,} bytes or {MAX_PARTS:,} parts, too much to search "
                "for secrets, so it was not sent. Send less at once."
            )
        counted.append(new if _is_tar(part) else 0)
        unsearched.append(_unpacked(part, room + counted[-1] + 1))


def _is_tar(content: bytes) -> bool:
    return content.startswith(b"ustar", 257)


def _unpacked(content: bytes, most: int) -> Iterator[bytes]:
    """The compressed parts of a file, each cut at `most` bytes. A damaged or encrypted part is passed over."""
    with contextlib.suppress(*_UNREADABLE):
        if content.startswith(b"PK\3\4"):
            archive = zipfile.ZipFile(io.BytesIO(content))
            for member in archive.infolist():
                with contextlib.suppress(*_UNREADABLE), archive.open(member) as file:
                    yield file.read(most)
        elif _is_tar(content):
            with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as tar:
                for entry in tar:
                    if entry.isfile() and (packed := tar.extractfile(entry)):
                        yield packed.read(most)
        elif content.startswith(b"<?xml") and _XML_TAG.search(content):
            yield _XML_TAG.sub(b"", content)  # A word processor cuts a word into runs wherever it likes.
        elif content.startswith(b"%PDF"):
            starts = [found.end() for found in _PDF_STREAM.finditer(content)]
            for start, end in zip(starts, [*starts[1:], None], strict=False):
                with contextlib.suppress(zlib.error):
                    yield zlib.decompressobj().decompress(content[start:end], most)
        for start_bytes, opened in _STREAMS.items():
            if content.startswith(start_bytes):
                yield opened(io.BytesIO(content)).read(most)
