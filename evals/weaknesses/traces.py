"""Summarises what a turn or an episode did, in terms that hold none of the words of a tool, a server or a model."""

import builtins
import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from pawl.agent.tools.builtin import NAMES
from pawl.agent.tools.signatures import tool_name
from pawl.base.encoding import canonical, digest
from pawl.store.record.events import Payload, Replied, ToolFinished, ToolStarted, TurnFailed, TurnHandedOver
from pawl.store.record.events.turns import Compacted, CompactionFailed
from pawl.store.store import Store

KINDS = (
    "tool_started",
    "tool_finished",
    "replied",
    "turn_failed",
    "turn_handed_over",
    "compacted",
    "compaction_failed",
)
LONG_REPLY_CHARS = 1500
NO_TOOL = "answers without a tool"
COMPACTS = "answers just after compacting its history"

# For these, a status of 1 is an answer.
_QUERY = re.compile(r"\b(?:[efz]?grep|rg|pgrep|diff|cmp|test|which|command -v|type)\b|\[ ")


@dataclass(frozen=True)
class Error:
    how: str
    """Completes a sentence about the call."""
    key: str = ""
    """Tells errors apart that `how` does not."""
    own: bool = False
    """The harness is to blame, whatever the world was like."""


@dataclass(frozen=True)
class Call:
    name: str
    """A model or a server may have chosen it, so it goes into no text."""
    label: str
    """What a goal may call the tool."""
    error: Error | None
    exchange: str
    """A digest of the arguments and the result."""


@dataclass(frozen=True)
class Trace:
    calls: list[Call]
    reply: str | None
    failure: TurnFailed | None
    compacted: bool
    compaction_failed: bool

    @cached_property
    def behaviours(self) -> frozenset[str]:
        """What the turn did, as phrases that each complete the sentence "It ..."."""
        reply, ran = self.reply or "", [call for call in self.calls if call.label]
        shown = {
            NO_TOOL: not self.calls,
            COMPACTS: self.compacted,
            "gets an error from a tool": any(call.error for call in self.calls),
            "ends without a reply": self.reply is None,
            "gives a long reply": len(reply) > LONG_REPLY_CHARS,
            "asks a question back": self.asks,
        }
        return frozenset(
            [*(name for name, did in shown.items() if did), *(f"calls {call.label}" for call in ran)]
        )

    @property
    def asks(self) -> bool:
        return "?" in (self.reply or "").rstrip().rpartition("\n")[2][-200:]

    @property
    def repeats(self) -> int:
        """How many calls repeat an earlier one and its result. 0 if the turn calls `wait`, as that is polling."""
        if any(call.name == "wait" for call in self.calls):
            return 0
        return sum(count - 1 for count in Counter(call.exchange for call in self.calls).values())


def own_tools(store: Store) -> frozenset[str]:
    return frozenset(filter(None, map(tool_name, store.versions.tree(store.incumbent()))))


def trace(events: Iterable[Payload], tools: Collection[str]) -> Trace:
    """Build a trace from one turn's events, oldest first. `tools` are the harness's own."""
    calls, reply, failure, kinds = list[Call](), None, None, set[type]()
    started: dict[tuple[int, str], ToolStarted] = {}
    for event in events:
        kinds.add(type(event))
        if isinstance(event, ToolStarted):
            started[event.round, event.call_id] = event
        elif isinstance(event, ToolFinished) and (start := started.get((event.round, event.call_id))):
            calls.append(_call(start, event, tools))
        elif isinstance(event, Replied):
            reply = event.text
        elif isinstance(event, TurnFailed):
            failure = event
        elif isinstance(event, TurnHandedOver):  # The rest is another version's work.
            failure = event.failure
            break
    return Trace(calls, reply, failure, Compacted in kinds, CompactionFailed in kinds)


def exception_in(text: str) -> str | None:
    """The last built-in exception that the text names. Only those, as anyone can print a word ending in Error."""
    return next((name for name in re.findall(r"\b\w+Error\b", text)[::-1] if hasattr(builtins, name)), None)


def _call(start: ToolStarted, end: ToolFinished, tools: Collection[str]) -> Call:
    named = end.name in NAMES or end.name in tools
    missing = end.failure == "no_such_tool"
    return Call(
        end.name,
        "" if missing else f"`{end.name}`" if named else "a tool from outside the harness",
        Error("names a tool that does not exist", own=True)
        if missing
        else _error(start, end, end.name in tools),
        digest(canonical([end.name, start.input, end.content])),
    )


def _error(start: ToolStarted, end: ToolFinished, harness_tool: bool) -> Error | None:
    if not end.is_error or end.failure == "interrupted":
        return None
    if not end.ran:
        return Error("has the wrong arguments", own=True)
    if end.broke_limit:
        return Error("is stopped for breaking a limit", own=True)
    said = end.content[-600:]
    if end.name == "shell":
        said, _, ending = said.rpartition("[The command ")
        if ending.startswith("exited with status 1.") and _QUERY.search(str(start.input.get("command"))):
            return None
        if ending.startswith("exited with status 127."):
            return Error("runs a program that is not installed", _shape(said), own=True)
        if ending.startswith("was stopped"):
            return Error("is stopped for breaking a limit")
    if exception := exception_in(said):
        of_the_world = issubclass(getattr(builtins, exception), OSError)
        return Error(f"raises {exception}", own=harness_tool and not of_the_world)
    return Error("ends in the same error", _shape(said))


def _shape(said: str) -> str:
    """The last line, without the figures, paths and quotations that differ from one time to the next."""
    line = said.strip().rpartition("\n")[2]
    return digest(re.sub(r"'[^']*'|\"[^\"]*\"|\S*[/.]\w\S*|\d+", "_", line).encode())
