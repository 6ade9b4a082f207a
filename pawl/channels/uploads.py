"""How much guests may upload. The record keeps every file, so without a limit they could fill the disk."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta

from pydantic import BaseModel

from pawl.store.conversations.attachments import File
from pawl.store.db import collections
from pawl.store.db.documents import Documents
from pawl.store.store import Store

MAX_BYTES = 100_000_000
WITHIN = timedelta(days=30)
LEAST_BYTES = 4096
"""What even an empty file takes on a disk."""


class _Uploaded(BaseModel, frozen=True):
    by_day: dict[date, int] = {}


def take(store: Store, channel: str, files: Sequence[File]) -> bool:
    """Whether the files fit in what is left of the channel's guest allowance. If so, they are counted against it."""
    if not files:
        return True
    documents, today = (
        Documents(store.db, None, collections.GUEST_UPLOADS, _Uploaded),
        datetime.now(UTC).date(),
    )
    days = {
        day: size
        for day, size in (documents.get(channel) or _Uploaded()).by_day.items()
        if day > today - WITHIN
    }
    days[today] = days.get(today, 0) + sum(max(len(file.content), LEAST_BYTES) for file in files)
    if fits := sum(days.values()) <= MAX_BYTES:
        documents.put(channel, _Uploaded(by_day=days))
    return fits
