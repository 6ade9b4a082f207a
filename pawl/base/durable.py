"""Small private files that have to outlast a power cut."""

import os
from pathlib import Path


def replace_file(path: Path, content: bytes) -> None:
    """Whole or not at all, with mode 0600. Only one process may write `path` at a time, as they share a draft."""
    draft = path.with_name(f"{path.name}.new")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """A new name is on disk only once its folder is."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
