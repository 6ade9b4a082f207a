"""When a version under watch fails a turn, another starts it anew. No tool call may then happen twice."""

import json
from collections.abc import Sequence

from runtime.context import ToolOutput
from substrate.encoding import excerpt
from substrate.events import Payload, ToolFinished, ToolStarted, TurnFailed, TurnHandedOver

INTERRUPTED = "This call was interrupted by a restart. Its outcome is unknown, and it was not run again."
MAX_NOTICE_CHARS = 4000


def hand_over(events: Sequence[Payload], failure: TurnFailed, round_: int, version: str) -> TurnHandedOver:
    """The failed attempt is kept out of the history: it may be the very thing that broke the turn."""
    made = dict.fromkeys(
        f"{call.name} {excerpt(json.dumps(call.input, ensure_ascii=False), 500)}"
        for call in events
        if isinstance(call, ToolStarted)
    )
    notice = (
        "A first attempt at this request broke off after making the calls below. They have had their effect. "
        "Making exactly the same call gives you its result, and does not run it again.\n"
        f"{excerpt(chr(10).join(made), MAX_NOTICE_CHARS)}"
    )
    return TurnHandedOver(
        turn=failure.turn,
        round=round_ + 1,
        version=version,
        failure=failure,
        notice=notice if made else "",
    )


def inherited_result(events: Sequence[Payload], call: ToolStarted) -> ToolOutput | None:
    """What the failed attempt got for this call, matched by occurrence. `events` end with the call itself."""
    theirs: list[ToolOutput] = []
    ours, handed_over, pending = 0, False, False
    for event in events:
        if isinstance(event, TurnHandedOver):
            handed_over, pending = True, False
        elif isinstance(event, ToolStarted):
            same = (event.name, event.input) == (call.name, call.input)
            ours += same and handed_over
            if pending := same and not handed_over:
                theirs.append(ToolOutput(INTERRUPTED, is_error=True))
        elif isinstance(event, ToolFinished) and pending:
            theirs[-1], pending = ToolOutput(event.content, event.is_error), False
    return theirs[ours - 1] if ours <= len(theirs) else None
