"""Files that come with a message. They are kept as artifacts, and put in the workspace when the turn starts."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pawl.base.errors import BadInput
from pawl.store.access.forbidden_files import starts_a_backup
from pawl.store.record.artifacts import Artifacts
from pawl.store.record.events import Attachment

MAX_FILES = 20
MAX_BYTES = 20_000_000
"""Of all the files of one message."""


class File(NamedTuple):
    name: str
    content: bytes


def check_sizes(sizes: Sequence[int]) -> None:
    """Raises `BadInput` past the limits. It takes sizes, so that a caller can refuse a file before reading it."""
    if len(sizes) > MAX_FILES or sum(sizes) > MAX_BYTES:
        raise BadInput(
            f"A message takes at most {MAX_FILES} files and {MAX_BYTES:,} bytes; this one has {len(sizes)} and "
            f"{sum(sizes):,}. Send fewer, or let the agent read their folder: `pawl mount add`."
        )


def check(files: Sequence[File]) -> None:
    check_sizes([len(file.content) for file in files])
    if backup := next((file for file in files if starts_a_backup(file.content)), None):
        raise BadInput(
            f"{_plain(backup.name)} is a Pawl backup, whose keys and sealed cases no agent may read. "
            "Send the message without it."
        )


def keep(artifacts: Artifacts, files: Sequence[File]) -> list[Attachment]:
    """Store the files as artifacts. Each path's folder is named for the content, so equal names never collide."""
    kept = [(artifacts.put(file.content), file.name) for file in files]
    return [Attachment(path=f"uploads/{key[:8]}/{_plain(name)}", artifact=key) for key, name in kept]


def announce(text: str, files: Sequence[Attachment]) -> str:
    return "\n".join(filter(None, [text, *(f"[Attached: /workspace/{file.path}]" for file in files)]))


def _plain(name: str) -> str:
    """One path component of at most 200 bytes, which keeps the extension."""
    last = re.sub(r"[^\w.,+=@ ()-]", "_", re.split(r"[/\\]", name)[-1])
    return last.encode()[-200:].decode(errors="ignore").strip(". ") or "file"
