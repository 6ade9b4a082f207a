"""Whether a turn is still getting anywhere."""

import re
from collections.abc import Iterable

from runtime.builtin.waiting import WAIT
from substrate.encoding import canonical
from substrate.events import Payload, ToolFinished, ToolStarted

_CLOCK = re.compile(r"\d\d?:\d\d:\d\d([.,]\d+)?|\b1\d{9}(\d{3}|\.\d+)?\b")


def last_progress(events: Iterable[Payload]) -> int:
    """The last round in which a tool call, or its result, was new to the turn. A later time of day is no news."""
    seen: set[tuple[bytes, str]] = set()
    call, last = b"", -1
    for event in events:
        if isinstance(event, ToolStarted):
            call = canonical([event.name, event.input])
        elif isinstance(event, ToolFinished) and event.name != WAIT.name:
            if (outcome := (call, _CLOCK.sub("", event.content))) not in seen:
                last = event.round
            seen.add(outcome)
    return last
