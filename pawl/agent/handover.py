"""Hands a failed turn to another version, which starts it again without repeating a tool call."""

import itertools
import json
from collections.abc import Sequence

from pawl.agent.tools.output import ToolOutput
from pawl.base.wording import excerpt
from pawl.store.record.events import Payload, ToolFinished, ToolStarted, TurnFailed, TurnHandedOver

INTERRUPTED = ToolOutput(
    "This call was interrupted by a restart. Its outcome is unknown, and it was not run again.",
    is_error=True,
    failure="interrupted",
)
MAX_NOTICE_CHARS = 4000


def hand_over(events: Sequence[Payload], failure: TurnFailed, round_: int, version: str) -> TurnHandedOver:
    """The handover event, with the calls already made. The attempt itself is hidden: it may have broken the turn."""
    *earlier, last = (
        [
            f"{call.name} {excerpt(json.dumps(call.input, ensure_ascii=False), 500)}"
            for call, _ in _effects(part)
        ]
        for part in _attempts(events)
    )
    made = dict.fromkeys(call for call in last if not any(call in told for told in earlier))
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
    """What a failed attempt got for this call, matched by occurrence. `events` end with the call itself."""
    *failed, ours = (
        [output for made, output in _effects(part) if (made.name, made.input) == (call.name, call.input)]
        for part in _attempts(events)
    )
    theirs = max(failed, key=len)
    return theirs[len(ours) - 1] if len(ours) <= len(theirs) else None


def may_repeat(events: Sequence[Payload], call: ToolStarted) -> bool:
    """Whether a failed attempt made a call of this tool that this one has not made again, and so may be rewording."""
    *failed, ours = (
        [made.input for made, _ in _effects(part) if made.name == call.name] for part in _attempts(events)
    )
    return any(made not in ours for theirs in failed for made in theirs)


def _attempts(events: Sequence[Payload]) -> list[Sequence[Payload]]:
    cuts = [index for index, event in enumerate(events) if isinstance(event, TurnHandedOver)]
    return [events[start:end] for start, end in itertools.pairwise([0, *cuts, len(events)])]


def _effects(events: Sequence[Payload]) -> list[tuple[ToolStarted, ToolOutput]]:
    """Each call that reached a tool, with its result. A result directly follows its call, if it has one."""
    found: list[tuple[ToolStarted, ToolOutput]] = []
    for event in events:
        if isinstance(event, ToolStarted):
            found.append((event, INTERRUPTED))
        elif isinstance(event, ToolFinished) and found:
            output = ToolOutput(event.content, event.is_error, ran=event.ran, failure=event.failure)
            found[-1] = (found[-1][0], output)
    return [(call, output) for call, output in found if output.ran]
