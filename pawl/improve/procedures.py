"""Notices multi-step work that the owner has had done three times, and offers to make it a tool or a skill.

Turns are compared by their tool calls, with no model. Only if three look alike is the model asked whether their
requests are for the same work. It sees the owner's typed words and nothing else.
"""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from evals.cases import suites
from evals.grading.grader import arguments_text
from evals.grading.judge import call_once
from evals.weaknesses import topics, traces
from evals.weaknesses.complaints import quote as quoted
from evals.writer.drafts import Refusal
from evals.writer.procedures import pin_all
from evals.writer.turns import steps_of
from pawl.agent.context import Runtime
from pawl.agent.prompts.procedures import both
from pawl.base.errors import BadInput, ModelError, SpendRefused
from pawl.base.wording import excerpt, with_full_stop
from pawl.base.words import words
from pawl.improve.quote import quote
from pawl.settings.loading import Settings
from pawl.store.changes import procedures
from pawl.store.changes.complaints import Complaints
from pawl.store.changes.initiative.limits import next_day
from pawl.store.changes.procedures import Procedure
from pawl.store.changes.states import OPEN
from pawl.store.changes.weaknesses import Weakness
from pawl.store.conversations.corrections import Corrections
from pawl.store.decisions import dismissals
from pawl.store.memory.withdrawn import Withdrawn
from pawl.store.record.chain import new_id
from pawl.store.store import Store

TIMES = 3
FEWEST_STEPS = 3
NEWEST_TURNS, EARLIER_TURNS = 10, 500
ALIKE = 0.25
"""The share of their words that two turns' calls, or else their requests, must have in common."""
MOST_COMPARED = 4
READ_CHARS = 2000
WEIGHT = 2
IN_THE_WORKSPACE = frozenset(
    ["shell", "read_file", "write_file", "edit_file", "send_file", "read_output", "read_skill", "find_tools"]
)
"""With the harness's own, the tools whose work an episode can do again."""
GOAL = (
    "The owner keeps asking for the same work in several steps, such as {}. Turn the steps of the successful traces "
    "into one tool, or a skill, that does all of it for any such request. It has to leave exactly the same files and "
    "lead to the same facts in the reply, with fewer tokens."
)
WITHDRAWN = "The owner has since rejected one of the turns that it came from."


@dataclass(frozen=True)
class _Work:
    turn: str
    request: str
    terms: frozenset[str]
    """The words of its tool calls, less figures."""

    def likeness(self, other: "_Work") -> float:
        pairs = ((self.terms, other.terms), (topics.topic(self.request), topics.topic(other.request)))
        return max(len(ours & theirs) / max(len(ours | theirs), 1) for ours, theirs in pairs)


@dataclass
class ProcedureFinder:
    runtime: Runtime
    settings: Settings
    _examined: set[str] = field(default_factory=set)

    async def catch_up(self) -> None:
        """Withdraw, resume and make offers. It reads a turn's events once, and calls no model without a new turn."""
        store = self.runtime.store
        for procedure in procedures.procedures(store).all().values():
            if all(_stands(store, Corrections(store), turn) for turn in procedure.weakness.turns):
                _resume(store, procedure.weakness.id)
            else:
                _withdraw(store, procedure.weakness.id)
        # A message that has yet to be read may be a correction.
        if not self.settings.hearing.enabled or store.controls.paused() or store.unheard.all():
            return
        ended = {each.turn for each in store.traffic.newest_with_places(NEWEST_TURNS) if each.served.ended}
        new, self._examined = sorted(ended - self._examined), ended
        if new and (fresh := await asyncio.to_thread(_works, store, new)):
            known = await asyncio.to_thread(_works, store, store.traffic.newest_turns(EARLIER_TURNS))
            with contextlib.suppress(
                ModelError, SpendRefused
            ):  # The next time that it is done brings another try.
                for work in fresh:
                    await self._examine(work, [each for each in known if each.turn < work.turn])

    async def _examine(self, work: _Work, earlier: Sequence[_Work]) -> None:
        store = self.runtime.store
        offered = [each.weakness.turns for each in procedures.procedures(store).all().values()]
        taken = {turn for turns in offered for turn in turns}
        alike = sorted((each for each in earlier if work.likeness(each) >= ALIKE), key=work.likeness)[::-1]
        if len(alike := [each for each in alike if each.turn not in taken]) < TIMES - 1 or work.turn in taken:
            return
        for newest, *_ in offered:
            if await self._is_same(work, newest):
                return
        turns = [work.turn]
        for other in alike[:MOST_COMPARED]:
            if len(turns) < TIMES and await self._is_same(work, other.turn):
                turns.append(other.turn)
        if len(turns) == TIMES:
            await asyncio.to_thread(self._offer, sorted(turns, reverse=True), work.request)

    async def _is_same(self, work: _Work, other: str) -> bool:
        runtime = self.runtime
        asked = both(_request(runtime.store, other), work.request)
        request = runtime.prompts.same_work.request(asked, 3, small=runtime.model.small)
        # By the turns in its name, an erasure finds the stream.
        answer = await call_once(runtime, f"same-work/{other}/{work.turn}", "sealed", request)
        return words(answer)[:1] == ["same"]

    def _offer(self, turns: list[str], request: str) -> None:
        store = self.runtime.store
        if isinstance(pin_all(store, turns), Refusal):
            return
        weakness = Weakness(
            id=f"procedure-{new_id()[-12:]}",
            kind="procedure",
            summary=with_full_stop(f"You have had the same work done three times: {quoted(request)}"),
            goal=GOAL.format(quoted(request)),
            claim="cheaper",
            weight=WEIGHT,
            turns=turns,
            surfaces=["tool", "skill"],
        )
        price = quote(store, self.settings, claim="cheaper", procedure=weakness).in_words()
        offer = (
            f"{weakness.summary} Pawl can make it a tool or a skill ({weakness.id}), and keeps that only if it gives "
            f"the same results for fewer tokens. {price}"
        )
        procedure = Procedure(weakness=weakness, offer=offer, offered_at=datetime.now(UTC))
        with store.db.transaction():
            taken = (
                turn for each in procedures.procedures(store).all().values() for turn in each.weakness.turns
            )
            if set(turns).isdisjoint(taken) and not any(
                store.turns.received(turn)[0].erased for turn in turns
            ):
                procedures.procedures(store).put(weakness.id, procedure)
                store.notices.tell(procedure.notice)


def _works(store: Store, turns: Sequence[str]) -> list[_Work]:
    """Those of these turns that the owner typed and let stand, and that took several steps in the workspace."""
    found, corrections = [], Corrections(store)
    busy = [turn for turn in turns if (served := store.traffic.of(turn)) and served.used and not served.fault]
    usable = IN_THE_WORKSPACE | traces.own_tools(store) if busy else frozenset()
    for turn in busy:
        steps = steps_of(store, turn)
        if len(steps) < FEWEST_STEPS or not usable.issuperset(each.name for each in steps):
            continue
        calls = " ".join(f"{each.name} {arguments_text(each.input)[:READ_CHARS]}" for each in steps)
        if "/mnt/" not in calls and _stands(store, corrections, turn) and (request := _request(store, turn)):
            found.append(_Work(turn, request, frozenset(filter(str.isalpha, words(calls)))))
    return found


def _request(store: Store, turn: str) -> str:
    """What the owner typed. Empty for anyone else's turn, and for an erased one."""
    received, message = store.turns.received(turn)
    if received.erased or not message.own_words:
        return ""
    return excerpt(Withdrawn(store, received.stream).text(received, message.own_words), READ_CHARS)


def _stands(store: Store, corrections: Corrections, turn: str) -> bool:
    """Whether the owner has neither rated the turn down nor corrected it, with a remark or with a rule."""
    served, correction = store.traffic.of(turn), corrections.of(turn)
    return served is not None and served.accepted is not False and not (correction.remark or correction.rules)


def _withdraw(store: Store, name: str) -> None:
    """End all that rests on the offer, but for an adopted change. A refusal is still remembered."""
    with store.db.transaction():
        for change in store.changes.all(*OPEN):
            if change.weakness and change.weakness.id == name:
                store.changes.conclude(change.id, "cancelled", WITHDRAWN)
        for request in (each for each in Complaints(store).all() if each.basis == name):
            Complaints(store).advance(request.id, WITHDRAWN, state="unwritable")
            if request.suite and request.suite in store.cases.suite_names():
                suites.remove(store, request.suite)
        if not dismissals(store).get(name):
            procedures.procedures(store).remove(name)


def _resume(store: Store, name: str) -> None:
    """Go on with an accepted offer whose cases the daily cap cut short, once there is a new day."""
    for last in [each for each in store.campaigns.all() if each.weakness == name][-1:]:
        if last.end == "daily_cap" and last.budget_usd is None and not dismissals(store).get(name):
            attempt = store.campaigns.attempts(last.id)[-1]
            if (
                attempt.kind == "write_cases"
                and attempt.ended
                and datetime.now(UTC) >= next_day(attempt.ended)
            ):
                with contextlib.suppress(BadInput):  # Until the pause or the other campaign has ended.
                    procedures.begin(store, name)
