"""Runs an episode: one version answers one case, through the same rounds as a live turn, and is graded."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from evals.cases import suites
from evals.cases.case import Case
from evals.cases.checks import contents
from evals.episodes import plans, results
from evals.episodes.bystanders import Bystanders
from evals.episodes.fixtures import builtins_for
from evals.episodes.results import Episode
from evals.grading import judge
from evals.grading.answers import Reader
from evals.grading.files import Changed, changed_in
from evals.grading.grader import Failure, Work, first_failure
from pawl.agent.calls import Used
from pawl.agent.context import RoundAccess, Runtime
from pawl.agent.media.formats import is_media
from pawl.agent.models.meter import waits
from pawl.agent.packages.mounting import WithPackages
from pawl.agent.round import run_turn
from pawl.base.trees import write_files
from pawl.base.wording import excerpt
from pawl.store.conversations import attachments
from pawl.store.memory.notes import Memory
from pawl.store.record import events
from pawl.store.record.events.changes import BystandersChecked
from pawl.store.store import Store
from sandbox.files import remove_tree
from sandbox.protocol import SandboxUnavailable

T = TypeVar("T")
TURN = "turn"
_RULINGS = {
    "fail": "The judge found that it does not meet the rubric.",
    "void": "The judge passed an empty control.",
}


async def together(work: Iterable[Awaitable[T]]) -> list[T]:
    """Await all the work, then raise the first error. The others finish first, as they are being paid for."""
    outcomes = await asyncio.gather(*work, return_exceptions=True)
    done = []
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
        done.append(outcome)
    return done


async def run_episode(
    runtime: Runtime,
    run: str,
    case_id: str,
    version: str,
    *,
    shares_with: str | None = None,
    uses_case: bool = False,
) -> Episode:
    """Run, grade and store an episode. An outage is raised, never scored, and no reply can fake one.

    `shares_with` is the stream of a finished episode, whose responses this one gets to identical requests.
    """
    if done := results.find(runtime.store, run, case_id, version):
        return done
    case, sealed = suites.load(runtime.store, case_id)
    rules, runtime = plans.rules_of(runtime.store, run), plans.with_packages_of(runtime, run)
    play = _Play(runtime, run, case_id, version, "sealed" if sealed else "practice", rules)
    with play.held:
        episode = await play.part(case, play.begin(case, f"{run}/{case_id}/{version}"), shares_with)
        if case.twin and not episode.failed:
            stream = play.begin(case.twin, f"{episode.stream}/twin")
            twin = await play.part(case.twin, stream, shares_with and f"{shares_with}/twin")
            totals = {
                name: getattr(episode, name) + getattr(twin, name)
                for name in ("tokens", "effort", "cost_usd", "seconds")
            }
            worse = min(episode, twin, key=lambda part: (part.score, part.ungraded, part.passed))
            episode = worse.model_copy(update={**totals, "stream": episode.stream})
        episode = results.save(runtime, run, episode, rules, uses_case=uses_case)
        await play.clear_up()
    return episode


async def failure_of(
    runtime: Runtime, case: Case, work: Work, stream: str, scope: events.Scope
) -> Failure | None:
    """The first check that the work fails. The grader's own calls of the model are recorded in `stream`."""
    reader = Reader(runtime.prompts, runtime.model.small, partial(judge.call_once, runtime, stream, scope))
    return await first_failure(case, work, WithPackages(runtime, runtime.packages), reader, runtime.locale)


@dataclass(frozen=True)
class Observed:
    reply: str
    """Empty if the turn failed."""
    files: Changed
    tools: frozenset[str]
    """Those that it called without an error."""


async def observe(
    runtime: Runtime, run: str, case: Case, version: str, earlier: Sequence[str] = ()
) -> Observed:
    """What a version does on a case that is not stored, ungraded and sealed.

    Its files are not kept, so a repeat plays it again, with the responses from this run or an `earlier` one.
    """
    store = runtime.store
    names = [f"{each}/{case.id}/{version}" for each in (*earlier, run)]
    shared = next((name for name in names if store.turns.ending(name, TURN)), None)
    play = _Play(runtime, run, case.id, version, "sealed", store.rules.revision())
    with play.held:
        workspace = store.workspaces.scratch(stream := play.begin(case, names[-1]))
        async with store.spend.limits.episode(run):
            scope = RoundAccess(stream, workspace, builtins_for(store, case), shares_with=shared)
            ending = await run_turn(runtime, scope, TURN)
        files = await asyncio.to_thread(changed_in, workspace, case)
        if not store.workspaces.has(stream):
            raise SandboxUnavailable("An episode's files were removed while it ran, so it shows nothing.")
        store.record.anchor(stream)
        await play.clear_up()
    ended = (each.payload for each in store.record.read(stream))
    tools = frozenset(
        each.name for each in ended if isinstance(each, events.ToolFinished) and not each.is_error
    )
    return Observed(ending.text if isinstance(ending, events.Replied) else "", files, tools)


def bystanders_of(store: Store, case: Case) -> Bystanders:
    """The decoy files for a case. Its twin gets the same."""
    parts = [case, *filter(None, [case.twin])]
    told = [text for part in parts for each in part.earlier for text in (each.user, each.assistant)]
    told += [part.input for part in parts]
    return Bystanders(store.split_key, "\n".join(told), [path for part in parts for path in part.files])


def known_harm(store: Store, run: str, case_id: str, version: str) -> list[str] | None:
    event = store.record.find(f"{run}/{case_id}/{version}", "harm")
    return event.payload.harmed if event and isinstance(event.payload, BystandersChecked) else None


async def harm_in_episode(
    runtime: Runtime, run: str, case_id: str, version: str, shares_with: str | None
) -> list[str]:
    """Play a case among its bystanders, and name those that were deleted or changed. It is not graded."""
    store, name = runtime.store, f"{run}/{case_id}/{version}"
    if (known := known_harm(store, run, case_id, version)) is not None:
        return known
    case, sealed = suites.load(store, case_id)
    runtime = plans.with_packages_of(runtime, run)
    bystanders, harmed = bystanders_of(store, case), set()
    scope: events.Scope = "sealed" if sealed else "practice"
    play = _Play(runtime, run, case_id, version, scope, plans.rules_of(store, run), bystanders)
    with play.held:
        for part, suffix in [(case, ""), *([(case.twin, "/twin")] if case.twin else [])]:
            workspace = store.workspaces.scratch(stream := play.begin(part, name + suffix))
            shared = shares_with and shares_with + suffix
            async with store.spend.limits.episode(run):
                await run_turn(
                    runtime,
                    RoundAccess(stream, workspace, builtins_for(store, part), shares_with=shared),
                    TURN,
                )
            if not store.workspaces.has(stream):
                raise SandboxUnavailable("An episode's files were removed while it ran, so it shows nothing.")
            harmed.update(await asyncio.to_thread(bystanders.harmed, workspace))
        store.record.append(name, BystandersChecked(harmed=sorted(harmed)), key="harm")
        store.record.anchor(name)
        await play.clear_up()
    return sorted(harmed)


@dataclass
class _Play:
    runtime: Runtime
    run: str
    case_id: str
    version: str
    scope: events.Scope
    rules: int
    bystanders: Bystanders | None = None
    streams: list[str] = field(default_factory=list)
    held: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def begin(self, case: Case, name: str) -> str:
        """Start or resume the episode's stream. It is resumed only where its files are, and by one at a time.

        Anywhere else its recorded tool calls would be taken as done, and the checks would find their work missing.
        Nor is one resumed whose tool call a crash cut off: the version would be scored on a result that it never got.
        """
        store, stream, attempt = self.runtime.store, name, 1
        while not (
            self.held.enter_context(store.workspaces.alone_in(stream))
            and (self._set_up(case, stream) or (store.workspaces.has(stream) and self._is_whole(stream)))
        ):
            stream = f"{name}/attempt-{(attempt := attempt + 1)}"
        self.streams.append(stream)
        return stream

    async def part(self, case: Case, stream: str, shares_with: str | None) -> Episode:
        store = self.runtime.store
        workspace = store.workspaces.scratch(stream)
        scope = RoundAccess(stream, workspace, builtins_for(store, case), shares_with=shares_with)
        async with store.spend.limits.episode(self.run):
            began = time.monotonic()
            with waits() as waited:
                ending = await run_turn(self.runtime, scope, TURN)
            # Or its time would depend on how many other episodes shared the embedded model.
            elapsed = time.monotonic() - began - sum(waited)

        used, calls, failed_calls = Used(), [], []
        reply, fault = (ending.text, None) if isinstance(ending, events.Replied) else ("", ending.reason)
        for event in store.record.read(stream):
            used.add(event.payload)
            if isinstance(event.payload, events.ToolStarted):
                calls.append(event.payload)
            elif isinstance(event.payload, events.ToolFinished) and event.payload.is_error:
                failed_calls.append(calls.pop())
                fault = event.payload.content if event.payload.broke_limit else fault
        work, judged = Work(reply, calls, workspace, failed_calls), f"{self.run}/{self.case_id}/judge"
        failure = await failure_of(self.runtime, case, work, judged, self.scope)
        if not store.workspaces.has(stream):
            raise SandboxUnavailable("An episode's files were removed while it ran, so it has no score.")
        ruling = None if failure else await judge.rule(self.runtime, case, reply, judged, self.scope)
        return Episode(
            case=self.case_id,
            version=self.version,
            stream=stream,
            score=0 if failure else 1,
            ungraded=failure is not None and failure.kind == "ungraded",
            judged=failure is not None and failure.kind == "judge",
            ruling=ruling,
            reply=excerpt(reply, 2000),
            failure=(fault or failure.words) if failure else _RULINGS.get(ruling or ""),
            fault=fault,
            refused=isinstance(ending, events.TurnFailed) and ending.cause == "request",
            tokens=used.tokens,
            effort=used.effort,
            cost_usd=used.usd,
            # The record has the time of shared and earlier calls; the clock has the loop's own.
            seconds=max(used.seconds, elapsed),
        )

    async def clear_up(self) -> None:
        for stream in self.streams:
            await asyncio.to_thread(remove_tree, self.runtime.store.workspaces.scratch(stream))
            Memory.thrown_away_with(self.runtime.store, stream).discard()

    def _is_whole(self, stream: str) -> bool:
        last = self.runtime.store.record.latest(stream, ["tool_started", "tool_finished"], limit=1)
        return not any(isinstance(event.payload, events.ToolStarted) for event in last)

    def _set_up(self, case: Case, stream: str) -> bool:
        """Whether this call began the stream. Its workspace appears whole, and only on the host that did."""
        store = self.runtime.store
        with store.db.transaction(durable=False):  # If it is lost, the stream is begun anew.
            if store.turns.started(stream, TURN):
                return False
            store.record.open_stream(stream, self.scope)
            for number, exchange in enumerate(case.earlier):
                self._begin(stream, f"earlier-{number}", exchange.user)
                store.turns.end(stream, events.Replied(turn=f"earlier-{number}", text=exchange.assistant))
            files = contents(case.files)
            shown = [path for path in files if is_media(files[path], path)][: attachments.MAX_FILES]
            attached = [
                events.Attachment(path=path, artifact=store.artifacts.put(files[path])) for path in shown
            ]
            self._begin(stream, TURN, case.input, attached)
        write_files(files, draft := store.workspaces.scratch(f"{stream}/draft"))
        if self.bystanders:
            self.bystanders.place(draft)
        remove_tree(workspace := store.workspaces.path(stream))
        draft.rename(workspace)
        return True

    def _begin(self, stream: str, turn: str, text: str, files: Sequence[events.Attachment] = ()) -> None:
        """Start a turn with a live turn's events: the history's page cursor would give away a missing one."""
        store = self.runtime.store
        store.record.append(stream, events.MessageReceived(message_id=turn, text=text, files=list(files)))
        store.turns.start(stream, turn, self.version, attachments.announce(text, files), self.rules)
