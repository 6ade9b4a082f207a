"""Reads the files that a person attaches to a message."""

import os
from collections.abc import Iterable
from pathlib import Path

from pawl.base.errors import BadInput
from pawl.store.conversations import attachments


def read_files(paths: Iterable[str | os.PathLike[str]]) -> list[attachments.File]:
    """Files past the limit are refused unread."""
    chosen = [Path(path).expanduser() for path in paths]
    try:
        if folder := next(filter(Path.is_dir, chosen), None):
            raise BadInput(f"{folder} is a folder. Send its files, or share it with `pawl mount add`.")
        attachments.check_sizes([path.stat().st_size for path in chosen])
        return [attachments.File(path.name, _read(path)) for path in chosen]
    except OSError as error:
        raise BadInput(f"Cannot read {error.filename}: {error.strerror}. Check the path.") from error


def _read(path: Path) -> bytes:
    with path.open("rb") as file:  # A pipe has no size to check beforehand.
        return file.read(attachments.MAX_BYTES + 1)
