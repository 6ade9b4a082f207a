"""Finds failures seen three times: in how turns ended, in their tool calls, and in what the owner said next."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from evals.weaknesses import chance, topics
from evals.weaknesses.complaints import quote
from evals.weaknesses.fading import REPLIES, Fading, name, shown
from evals.weaknesses.traces import Call, Error, Trace, exception_in
from evals.weaknesses.turns import Turn
from pawl.settings.limits import Ceilings
from pawl.store.changes.weaknesses import Surface, Weakness

TIMES = 3
USUAL = 0.1
"""The failure rate that is no weakness: a sound tool reports errors too, and a sound reply is disputed at times."""
WEIGHT, WEIGHT_IF_RECOVERED = 8, 3
WEIGHT_OF_REJECTIONS = 12


def find(turns: Sequence[Turn], fading: Fading) -> Iterator[Weakness]:
    yield from _endings(turns, fading)
    yield from _tool_errors(turns, fading)


def _endings(turns: Sequence[Turn], fading: Fading) -> Iterator[Weakness]:
    by_fault: dict[tuple[str, Surface], list[Turn]] = defaultdict(list)
    for turn in turns:
        for fault in _faults(turn.trace):
            by_fault[fault].append(turn)
    for (what, surface), failed in by_fault.items():
        weakness = name("turns", what)
        if len(failed := fading.since_fix(weakness, failed)) >= TIMES:
            yield Weakness(
                id=weakness,
                kind="repeated_failure",
                summary=f"In {len(failed)} turns {what}.",
                goal=f"Stop this from happening in a turn: {what}.",
                weight=fading.weight(WEIGHT, failed),
                turns=shown(failed),
                surfaces=[surface],
            )


def _faults(trace: Trace) -> Iterator[tuple[str, Surface]]:
    """Each fault and its surface. Only known names are taken from a reason, which may hold untrusted words."""
    if (failure := trace.failure) is None:
        if trace.compaction_failed:
            yield "the history could not be compacted", "compaction"
    elif failure.cause == "harness":
        exception = exception_in(failure.reason)
        yield f"the loop crashed{f' with {exception}' if exception else ''}", "loop"
    elif failure.cause == "request":
        yield "the model's server refused the request that the loop built", "compaction"
    elif failure.cause == "ceiling":
        named = re.search(r"`limits\.(\w+)`", failure.reason)
        known = named and named[1] in Ceilings.model_fields
        yield f"the work ran into {f'the ceiling {named[0]}' if named and known else 'a ceiling'}", "loop"


def _tool_errors(turns: Sequence[Turn], fading: Fading) -> Iterator[Weakness]:
    users: dict[str, dict[str, Turn]] = defaultdict(dict)
    by_error: dict[tuple[str, str, Error], dict[str, Turn]] = defaultdict(dict)
    for turn in turns:
        for call in turn.trace.calls:
            users[_tool(call)][turn.id] = turn
            if call.error:
                by_error[_tool(call), call.label, call.error][turn.id] = turn
    for (tool, label, error), found in by_error.items():
        weakness = name("tool", tool, error.how, error.key)
        failed, used = (fading.since_fix(weakness, each.values()) for each in (found, users[tool]))
        stuck = [turn for turn in failed if _left_in_error(turn, tool)]
        if len(failed) < TIMES or not (error.own or _unusual(stuck, used) or _unusual(failed, used, 0.5)):
            continue
        what = f"call to {label}" if label else "tool call"
        yield Weakness(
            id=weakness,
            kind="repeated_failure",
            summary=f"In {len(failed)} turns a {what} {error.how}.",
            goal=f"Stop this from happening in a turn: a {what} {error.how}.",
            weight=max(
                fading.weight(WEIGHT_IF_RECOVERED, failed), fading.weight(WEIGHT, stuck) if stuck else 0
            ),
            turns=shown(failed),
        )


def _tool(call: Call) -> str:
    """The name to group a call by. All tools that do not exist share the empty one."""
    return call.name if call.label else ""


def _left_in_error(turn: Turn, tool: str) -> bool:
    last = [call for call in turn.trace.calls if _tool(call) == tool][-1]
    return last.error is not None and turn.served.rating != "up"


def rejections(turns: Sequence[Turn], fading: Fading) -> Iterator[tuple[Weakness, list[Turn]]]:
    """A weakness for each kind of request that keeps being rejected, and all its turns. It shows only the newest."""
    groups: list[list[Turn]] = []
    for turn in (each for each in turns if each.rejected and each.request):
        if group := next((each for each in groups if topics.alike(each[0].topic, turn.topic)), None):
            group.append(turn)
        else:
            groups.append([turn])
    named = set()
    for group in (each for each in groups if len(each) >= TIMES):
        topic = group[0].topic
        weakness = fading.earlier_name(f"{REPLIES}-", group) or name(REPLIES, sorted(topic))
        rejected = fading.since_fix(weakness, group)
        asked = fading.since_fix(weakness, (turn for turn in turns if topics.alike(topic, turn.topic)))
        if weakness not in named and _unusual(rejected, asked):
            named.add(weakness)
            like = quote(rejected[-1].request or "")
            found = Weakness(
                id=weakness,
                kind="repeated_failure",
                summary=f"You corrected, repeated or marked down {len(rejected)} of {len(asked)} requests like {like}.",
                goal=f"Stop getting this kind of request wrong: {like}.",
                weight=fading.weight(WEIGHT_OF_REJECTIONS, rejected),
                turns=shown(rejected),
            )
            yield found, rejected


def _unusual(failed: Sequence[Turn], among: Sequence[Turn], usual: float = USUAL) -> bool:
    """Whether it failed more often than `usual`, or each of the last times, as when something has just broken."""
    if len(failed) < TIMES:
        return False
    in_a_row = [turn.id for turn in among[-TIMES:]] == [turn.id for turn in failed[-TIMES:]]
    return in_a_row or chance.interval(len(failed), len(among))[0] > usual
