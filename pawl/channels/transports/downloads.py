"""Fetching the files that a message points to."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from pawl.base.errors import BadInput
from pawl.channels.transport import Message
from pawl.store.conversations import attachments
from pawl.store.conversations.attachments import File

DOWNLOAD_SECONDS = 120


@dataclass(frozen=True)
class Download:
    name: str
    size: int
    """The size that the service states, so that a file past the limit is never fetched."""
    fetch: Callable[[], Awaitable[bytes]]


async def attach(message: Message, downloads: Sequence[Download]) -> Message:
    """The message with its files. A failure becomes its `problem`: raised, it would hold up every later message."""
    try:
        attachments.check_sizes([each.size for each in downloads])
        async with asyncio.timeout(DOWNLOAD_SECONDS):
            return replace(message, files=[File(each.name, await each.fetch()) for each in downloads])
    except BadInput as error:
        return replace(message, problem=str(error))
    except Exception:  # Its text can hold a token, and this goes to the sender.
        return replace(message, problem="A file could not be fetched, so nothing was read. Send it again.")
