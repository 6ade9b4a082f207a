"""Whether a turn is still getting anywhere."""

import re
from collections.abc import Iterable

from runtime.builtin.waiting import WAIT
from substrate.encoding import canonical
from substrate.events import Payload, ToolFinished, ToolStarted

_NO_NEWS = re.compile(
    r"""
    \d\d?:\d\d:\d\d([.,]\d+)?                                # a time of day
    | \b1\d{9}(\d{3}|\.\d+)?\b                               # a Unix time
    | \b(\d{1,9}(\.\d{1,9})?\ ?(ms|s|secs?|seconds?|m|mins?|minutes?|h)\ ?){1,3}\b  # a time taken
    | \b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b          # a request's id
    """,
    re.VERBOSE,
)


def last_progress(events: Iterable[Payload]) -> int:
    """The last round in which a tool call, or its result, was new to the turn."""
    seen: set[tuple[bytes, str]] = set()
    call, last = b"", -1
    for event in events:
        if isinstance(event, ToolStarted):
            call = canonical([event.name, event.input])
        elif isinstance(event, ToolFinished) and event.name != WAIT.name:
            if (outcome := (call, _NO_NEWS.sub("", event.content))) not in seen:
                last = event.round
            seen.add(outcome)
    return last
