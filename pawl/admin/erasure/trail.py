"""Finds a conversation's trail: everything that was derived from it. Nothing here writes."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import select

from evals import weaknesses
from evals.cases import suites
from evals.cases.leak_check import EXAMPLES
from evals.cases.written import Family, families
from pawl.admin.erasure import harness, quotations
from pawl.base.errors import BadInput
from pawl.store.changes.change import Change
from pawl.store.changes.complaints import CaseRequest, Complaints
from pawl.store.changes.procedures import procedures
from pawl.store.changes.weaknesses import Weakness
from pawl.store.conversations.forks import Conversations
from pawl.store.conversations.history_index import named
from pawl.store.conversations.people import Sender
from pawl.store.conversations.turns import conversation_stream
from pawl.store.db import collections
from pawl.store.db.documents import Documents
from pawl.store.db.schema import events, streams
from pawl.store.memory.notes import STREAM
from pawl.store.record.chain import ERASED
from pawl.store.record.events import (
    ActionAsked,
    Event,
    FeedbackGiven,
    MessageReceived,
    RunPlanned,
    ToolFinished,
    ToolStarted,
    TurnStarted,
)
from pawl.store.record.events.memory import NoteWritten
from pawl.store.record.events.schedules import TaskScheduled
from pawl.store.schedules.tasks import task_stream
from pawl.store.store import Store
from pawl.store.versions.weights import Adapters

# The id of a case, of an event, or of a change, an action, a request for cases or a procedure.
ID = re.compile(
    r"\b[0-9a-f]{20}\b|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?:change|action|cases|procedure)-[0-9a-f]{12}"
)
_ASKS_FOR_A_CHANGE = re.compile(r"request_change|(un)?install_agent_\w+")
_WORDY_SUITE = re.compile(r"[a-z]{4,12}(?:-[a-z]{4,12})?-([0-9a-f]{6})")
_KINDS = ("message_received", "tool_started", "tool_finished", "action_asked", "feedback_given")
_SHORTEST_QUOTE, _LONGEST_QUOTE = 12, 80
"""A shorter text could be anyone's, and a longer one is quoted only in part."""


class Upload(NamedTuple):
    workspace: Path
    path: str
    artifact: str


@dataclass
class Trail:
    conversations: list[str]
    """The conversation that was named, then its forks."""
    kept_forks: list[str]
    turns: set[str] = field(default_factory=set)
    ids: set[str] = field(default_factory=set)
    """The ids of the turns, and of the actions, requests, cases and changes that came of them."""
    quotes: set[str] = field(default_factory=set)
    """Words of the conversation's that Pawl repeats where it gives no id."""
    rules: set[int] = field(default_factory=set)
    """The rules that came from it, in every state, as one that was removed still has its words."""
    artifacts: set[str] = field(default_factory=set)
    proposals: set[str] = field(default_factory=set)
    """The artifacts that hold edited files. A large file of a skill is a further one."""
    uploads: set[Upload] = field(default_factory=set)
    notes: list[NoteWritten] = field(default_factory=list)
    """Each note version that the conversation wrote."""
    requests: list[CaseRequest] = field(default_factory=list)
    families: list[Family] = field(default_factory=list)
    cases: set[str] = field(default_factory=set)
    changes: list[Change] = field(default_factory=list)
    said: set[str] = field(default_factory=set)
    """Its messages and corrections."""
    copied: quotations.Copied = field(default_factory=dict)
    harness: set[str] = field(default_factory=set)
    """The paths of the harness's files that hold what was `copied`, in any version or proposal."""
    suites: dict[str, str] = field(default_factory=dict)
    """The suites that release 0.1.0 named after it, each with its new name."""
    adapters: set[str] = field(default_factory=set)
    tasks: set[str] = field(default_factory=set)
    """The tasks that report to the conversation, or did until they were deleted."""
    replays: list[str] = field(default_factory=list)
    """The streams that are not live and hold any of it: shadow turns, episodes, proposals, the case writer's."""
    busy: set[str] = field(default_factory=set)
    """Other running changes that are using some of it."""

    def without_copies(self, path: str, entry: str) -> str | None:
        return quotations.without(self.copied, path, entry)

    def shows_in(self, text: str) -> bool:
        return not self.ids.isdisjoint(ID.findall(text)) or self.is_quoted_in(text)

    def is_quoted_in(self, text: str) -> bool:
        return any(quote in text for quote in self.quotes)

    def concerns(self, weakness: Weakness | None) -> bool:
        return weakness is not None and not self.ids.isdisjoint(weakness.evidence)

    def quote(self, text: str) -> None:
        """Add `text` to `quotes`: as it is, and as it looks in JSON, in JSON within JSON, and in Python."""
        if len(text := text.removesuffix(ERASED)[:_LONGEST_QUOTE]) >= _SHORTEST_QUOTE:
            forms = {text, repr(text)[1:-1]}
            for _ in range(2):
                forms |= {
                    json.dumps(each, ensure_ascii=flag)[1:-1] for each in forms for flag in (True, False)
                }
            self.quotes |= forms


def follow(store: Store, conversation: str, *, keep_forks: bool) -> Trail:
    known = Conversations(store)
    if known.get(conversation) is None:
        raise BadInput(f"There is no conversation {conversation!r}. `pawl conversations` lists them.")
    names, everything = [conversation], known.all()
    for name in names:
        names += [each.name for each in everything if each.parent == name]
    trail = Trail(names[:1], names[1:]) if keep_forks else Trail(names, [])
    asked, suggested = _read(store, trail)
    trail.rules = {each.id for each in store.rules.of_turns(trail.turns)}
    trail.tasks = {task for task, to in _tasks(store) if to in trail.conversations}
    trail.suites = dict(_named_after(store, trail.turns))
    return follow_on(store, trail, asked, suggested)


def wordless(suite: str) -> str:
    """The name that the case writer would give today to a suite of 0.1.0's. Any other is returned as it is."""
    return f"written-{found[1]}" if (found := _WORDY_SUITE.fullmatch(suite)) else suite


def _named_after(store: Store, turns: set[str]) -> Iterator[tuple[str, str]]:
    """A suite has its name from the first request that wrote to it, also if it has been removed or erased since."""
    requests = Documents(store.db, None, collections.CASE_REQUESTS, CaseRequest).all().values()
    first = {each.suite: each for each in sorted(requests, key=lambda each: each.requested_at, reverse=True)}
    for suite, request in first.items():
        if (
            suite
            and wordless(suite) != suite
            and any(turn in turns or store.turns.received(turn)[0].erased for turn in request.turns)
        ):
            yield suite, wordless(suite)


def follow_on(store: Store, trail: Trail, asked: set[str], suggested: set[str]) -> Trail:
    """Extend the trail from its turns and cases to everything that was derived from them."""
    written = (each.payload for each in store.record.read(STREAM))
    trail.notes = [
        each for each in written if isinstance(each, NoteWritten) and each.note.origin.turn in trail.turns
    ]
    _find_cases(store, trail, suggested)
    trail.ids |= {name for name, each in procedures(store).all().items() if trail.concerns(each.weakness)}
    _find_changes(store, trail, asked)
    _find_replays(store, trail)
    _find_in_harness(store, trail)
    for key, adapter in Adapters(store.artifacts).all().items():
        if trail.shows_in(" ".join([*adapter.turns, *adapter.episodes])):
            trail.adapters.add(key)
    return trail


def _read(store: Store, trail: Trail) -> tuple[set[str], set[str]]:
    """Returns the changes that its turns asked for, and the texts that may have become a case's input."""
    asked, inputs = set(), set()
    for event in _events(store, map(conversation_stream, trail.conversations)):
        trail.artifacts |= {key for _, key in named(event.payload)}
        match payload := event.payload:
            case MessageReceived():
                trail.turns.add(event.id)
                workspace = _workspace_of(store, payload.sender)
                trail.uploads |= {Upload(workspace, file.path, file.artifact) for file in payload.files}
                inputs.add(payload.text.strip())
                trail.said.add(payload.text)
            case FeedbackGiven(correction=str(correction)):
                trail.said.add(correction)
            case ActionAsked():
                trail.ids.add(payload.action)
            case ToolStarted(name="suggest_case"):
                inputs.add(str(payload.input.get("input")).strip())
            case ToolStarted(name="request_rollback"):
                trail.quote(" ".join(str(payload.input.get("reason", "")).split()))
            case ToolFinished():
                trail.artifacts |= {payload.full_output} if payload.full_output else set()
                if _ASKS_FOR_A_CHANGE.fullmatch(payload.name) and not payload.is_error:
                    asked.update(ID.findall(payload.content))
    trail.ids |= trail.turns
    return asked, inputs


def _tasks(store: Store) -> Iterator[tuple[str, str]]:
    """Every task, present or deleted, with the conversation that it reports to and the one that asked for it."""
    recipients = [(each.id, each.recipient.model_dump()) for each in store.tasks.all()]
    for row in store.db.rows(select(streams.c.id).where(streams.c.id.startswith(task_stream("")))):
        for event in store.record.latest(row.id, ["task_scheduled"], 1):
            if isinstance(made := event.payload, TaskScheduled):
                recipients.append((made.task, made.definition["recipient"]))
    for task, to in recipients:
        yield from ((task, name) for name in (to["conversation"], to.get("asked_in")) if name)


def _workspace_of(store: Store, sender: Sender) -> Path:
    return store.workspaces.of_guest(sender.person) if sender.is_guest else store.workspaces.path("live")


def _events(store: Store, of: Iterable[str]) -> Iterator[Event]:
    for stream in of:
        before = None
        while page := store.record.latest(stream, _KINDS, 200, before):
            yield from page
            before = page[-1].seq


def _find_cases(store: Store, trail: Trail, inputs: set[str]) -> None:
    requests = Complaints(store).all()
    uploads = {each.path for each in trail.uploads}
    trail.requests = [
        each
        for each in requests
        if trail.turns.intersection([*each.turns, *each.read])
        or uploads.intersection(each.files)
        or each.pins in trail.rules
    ]
    written = {each.suite for each in trail.requests if each.suite}
    trail.requests += [each for each in requests if each.widens in written]
    asked = {each.id for each in trail.requests}
    for family in families(store).all().values():
        came_of_it = family.request in asked if family.request else family.suite in written
        made = (
            set(family.cases)
            if came_of_it or family.rule in trail.rules
            else trail.cases.intersection(family.cases)
        )
        if family.origin != "written":
            made |= {case for case in family.cases if suites.load(store, case)[0].input.strip() in inputs}
        if made:
            trail.families.append(family)
            trail.cases |= made
    for family in families(store).all().values():
        if family not in trail.families and trail.cases.intersection(family.widens):
            trail.families.append(family)
            trail.cases |= set(family.cases)
    trail.ids |= trail.cases | {each.id for each in trail.requests}


def _find_changes(store: Store, trail: Trail, asked: set[str]) -> None:
    asked |= {each.change for each in trail.requests if each.change}
    changes = store.changes.all()
    # A note of its evidence may quote a case, with the replies to it.
    asked |= {each.id for each in changes if each.evidence and trail.shows_in(" ".join(each.evidence.notes))}
    asked |= {each.id for each in changes if _may_quote_as_examples(store, each, trail.cases)}
    trail.changes = [each for each in changes if each.id in asked or trail.concerns(each.weakness)]
    trail.ids |= {each.id for each in trail.changes}
    aimed_at = [each.weakness for each in trail.changes] + [each.weakness for each in trail.requests]
    for weakness in (*aimed_at, *weaknesses.dismissed(store)):
        if weakness and trail.concerns(weakness):
            trail.quote(weakness.summary)
    for change in trail.changes:
        if change.origin == "agent" and change.weakness is None:
            trail.quote(change.goal)


def _may_quote_as_examples(store: Store, change: Change, cases: set[str]) -> bool:
    wrote_some = any(path.startswith(EXAMPLES) for each in change.contestants for path in each.paths)
    return wrote_some and _plans_on(store, [f"{change.id}/practice"], cases)


def _find_replays(store: Store, trail: Trail) -> None:
    """Fill in `replays` and `busy`. A stream's name holds the ids of its change and of its turn or case."""
    others = [row.id for row in store.db.rows(select(streams.c.id).where(streams.c.scope != "live"))]
    own = {each.id for each in trail.changes}
    sources = trail.ids - own
    replays = {name for name in others if not sources.isdisjoint(ID.findall(name))}
    # A shadow turn of a fork that is kept was shown this conversation, too.
    forks = select(events.c.id).where(events.c.stream.in_(map(conversation_stream, trail.kept_forks)))
    shadows = select(streams.c.id).where(streams.c.scope == "shadow", streams.c.forked_from.in_(forks))
    replays |= {row.id for row in store.db.rows(shadows)}
    with_cases = {_owner(name) for name in replays if trail.cases.intersection(ID.findall(name))}
    practice = (name for name in others if name.endswith("/practice") and trail.cases)
    briefed_on = (
        own | with_cases | {_owner(name) for name in practice if _plans_on(store, [name], trail.cases)}
    )
    goals = Trail([], [])
    for change in trail.changes:
        goals.quote(re.sub(r"\bchange-[0-9a-f]{12}\b", "another change", change.goal))
    for rule in store.rules.all():
        if rule.id in trail.rules:
            goals.quote(rule.text)
    for name in others:
        if name.endswith("/proposal"):
            # A later proposer is told the rules, and earlier attempts' goals. `pawl gc` leaves only its answers.
            brief = store.record.latest(name, ["turn_started"], 1) or store.record.read(name)
            if _owner(name) in briefed_on or any(
                goals.is_quoted_in(each.payload.model_dump_json()) or _had_rules(store, each, trail.rules)
                for each in brief
            ):
                replays.add(name)
        elif _owner(name) in own and ("/examples-" in name or "/audit" in name):
            replays.add(name)
    trail.replays = sorted(replays)
    for change in store.changes.all("running"):
        runs = [name for name in others if _owner(name) == change.id]
        if change.id not in own and (replays.intersection(runs) or _plans_on(store, runs, sources)):
            trail.busy.add(change.id)


def _find_in_harness(store: Store, trail: Trail) -> None:
    """Fill in `copied` and `harness`, and add the later proposers that read those files to `replays` or `busy`."""
    cases = set[str]()
    for _, case in suites.load_many(store, list(trail.cases)):
        cases |= {case.input, *(each for each in case.files.values() if isinstance(each, str))}
    own = {each.id for each in trail.changes}
    briefed = own | {_owner(name) for name in trail.replays if name.endswith("/proposal")}
    shown = {
        each.id for each in store.changes.all() if each.id in briefed and not (each.seed or each.own_source)
    }
    rules = (each.text for each in store.rules.all() if each.id in trail.rules)
    told = [*cases, *rules, *(each.goal for each in trail.changes)]
    copied, words = quotations.find(store, trail.said | cases, shown & own, shown - own, told)
    trail.copied |= copied
    trail.harness = harness.holding(store, trail.without_copies) if trail.copied else set()
    if not trail.harness:
        return
    trail.busy |= {each.id for each in store.changes.all("running") if each.base} - own
    copies = Trail([], [])
    for each in words:
        copies.quote(each.strip())
    proposals = select(streams.c.id).where(streams.c.scope != "live", streams.c.id.endswith("/proposal"))
    read_it = {
        row.id
        for row in store.db.rows(proposals)
        if any(copies.is_quoted_in(each.payload.model_dump_json()) for each in store.record.read(row.id))
    }
    trail.replays = sorted(read_it.union(trail.replays))


def _had_rules(store: Store, event: Event, rules: set[int]) -> bool:
    """Whether the event began a turn while one of these was in force. A short rule is not found by its words."""
    started = event.payload
    return isinstance(started, TurnStarted) and any(
        each.id in rules for each in store.rules.in_force(started.rules)
    )


def _plans_on(store: Store, runs: list[str], ids: set[str]) -> bool:
    plans = (
        event.payload for run in runs if run.count("/") == 1 and (event := store.record.find(run, "plan"))
    )
    return any(
        isinstance(plan, RunPlanned)
        and not ids.isdisjoint(ID.findall(store.artifacts.get(plan.artifact).decode()))
        for plan in plans
    )


def _owner(stream: str) -> str:
    return stream.partition("/")[0]
