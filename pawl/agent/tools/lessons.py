"""Detects notes that are about a tool's failure, so that they expire as "lessons" and do not become lasting rules.

A model seldom says that a note is about a failure, so the note's words are compared with what has just failed.
A fact mistaken for a lesson is lost in a few days, so words that may be the user's own need stronger evidence.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from pawl.agent.context import ToolContext
from pawl.base.errors import BadInput
from pawl.base.words import stem, telling, words
from pawl.store.memory import notes
from pawl.store.record.events import Event, ToolFinished, ToolStarted, TurnStarted
from pawl.store.record.events.memory import Lesson

LASTS = timedelta(days=3)
LOOKED_AT = 100
EVIDENCE_CHARS = 200

_MALFUNCTION = re.compile(
    r"(n['\u2019]?t|not|never|no longer|stopped) (\w+ )?(work|function|respond|load|run|start|install|availab|usab)"
    r"|\b(broke|fail|crash|unavailab|unusab|unreachab|unreliab|unsupported|useless|error|missing|defect|faulty|flaky)"
    r"|\b(hangs|is down|out of order|time[sd]? ?out|rate.?limit)"
    r"|funktioniert nicht|kaputt|no funciona|não funciona|non funziona|ne (fonctionne|marche) p|en panne|не работает"
    r"|сломан|坏了|不能用|无法|不可用|失败|不工作|動かない|使えない|壊れ|失敗|작동하지|고장|실패",
    re.IGNORECASE,
)
# Their names are everyday words, and they do not break.
_NEVER_AT_FAULT = frozenset({"remember", "recall", "forget", "wait", "find_tools", "use_tool"})
# As part of a tool's name or of a command, these do not say which one is meant.
_VAGUE = "get set list read write add run call open create send file tool use new cd sudo env time timeout exec echo"


@dataclass(frozen=True)
class _Result:
    event: Event
    finished: ToolFinished
    programs: list[str]

    @property
    def names(self) -> set[str]:
        return _roots(" ".join([self.finished.name, *self.programs])) - _roots(_VAGUE)

    def lesson(self, note: str) -> Lesson:
        named = [program for program in self.programs if _roots(program) & _roots(note)]
        # A shell's cause is near the end, before the line with its status.
        said = " ".join(self.finished.content.split())
        return Lesson(
            tool=self.finished.name,
            program=next(iter(named or self.programs), None),
            event=self.event.id,
            evidence=said if len(said) <= EVIDENCE_CHARS else f"…{said[-EVIDENCE_CHARS:]}",
            expires_at=notes.now() + LASTS,
        )


def lesson_in(ctx: ToolContext, note: str, tool: str | None) -> Lesson | None:
    """The lesson that `note` holds, or None for a lasting fact. `tool` is set if the model itself named one."""
    results = list(_results(ctx))
    failures = [each for each in results if each.finished.is_error]
    if tool:
        if tool not in ctx.tools:
            raise BadInput(f"There is no tool {tool[:100]!r}. Name the one that failed, or leave it out.")
        return _about(tool, note, [*failures, *results])
    roots, malfunction = _roots(note), bool(_MALFUNCTION.search(note))
    own_words = 2 * len(roots & _roots(_request(ctx))) < len(roots)
    for failure in failures:
        if failure.names & roots and (malfunction or (own_words and failure.finished.turn == ctx.turn)):
            return failure.lesson(note)
    if not (malfunction and own_words):
        return None
    said = f" {' '.join(words(note))} "
    for name in ctx.tools:
        if name not in (*_NEVER_AT_FAULT, "shell") and f" {' '.join(words(name))} " in said:
            return _about(name, note, results)
    for failure in failures:
        described = ctx.tools.get(failure.finished.name)
        about = f"{failure.finished.content[-1000:]} {described.signature.description if described else ''}"
        if failure.finished.turn == ctx.turn or len(_roots(about) & roots) > 1:
            return failure.lesson(note)
    return None


def disproves(call: ToolStarted, lesson: Lesson) -> bool:
    """Whether the success of `call` disproves the lesson."""
    return call.name == lesson.tool and (lesson.program is None or lesson.program in _programs(call))


def _about(tool: str, note: str, results: list[_Result]) -> Lesson:
    if shown := next((each for each in results if each.finished.name == tool), None):
        return shown.lesson(note)
    return Lesson(tool=tool, evidence="no call in this conversation shows it", expires_at=notes.now() + LASTS)


def _results(ctx: ToolContext) -> Iterator[_Result]:
    """The conversation's recent tool results, the newest first."""
    events = ctx.store.record.latest(ctx.stream, ["tool_started", "tool_finished"], 2 * LOOKED_AT)
    for event, before in itertools.pairwise(events):
        finished, started = event.payload, before.payload
        if isinstance(finished, ToolFinished) and finished.name not in _NEVER_AT_FAULT:
            yield _Result(event, finished, _programs(started) if isinstance(started, ToolStarted) else [])


def _programs(call: ToolStarted) -> list[str]:
    command = str(call.input.get("command", "")) if call.name == "shell" else ""
    first_words = re.findall(
        r"(?:^|[;&|(\n])[ \t]*(?:\w+=\S* +|sudo +|env +|timeout \d+ +)*([\w./+-]+)", command[:2000]
    )
    names = (word.rpartition("/")[2] for word in first_words)
    return [name for name in dict.fromkeys(names) if name not in _VAGUE.split()]


def _request(ctx: ToolContext) -> str:
    started = ctx.store.turns.started(ctx.stream, ctx.turn)
    return started.payload.text[:10_000] if started and isinstance(started.payload, TurnStarted) else ""


def _roots(text: str) -> set[str]:
    return {stem(word) or word for word in telling(text)}
