"""The promises. Each function returns the violations that it finds, in words."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess

import psutil

from benchmarks.chaos import script
from benchmarks.chaos.model import USD_A_CALL, Bill
from benchmarks.chaos.traffic import Sent
from pawl.store.changes.states import OPEN
from pawl.store.conversations.turns import Ending, told
from pawl.store.record.chain import ROOT
from pawl.store.record.events import (
    EpisodeScored,
    MessageReceived,
    Replied,
    RolledBack,
    ToolFinished,
    TurnFailed,
    VersionAdopted,
)
from pawl.store.record.events.memory import Heard
from pawl.store.store import Store
from pawl.store.versions.repository import Repository


@dataclass(frozen=True)
class Outcome:
    """What became of one message, by the record and by the workspace."""

    sent: Sent
    turns: list[str]
    endings: list[Ending]
    texts: list[str]
    """What its sender is to be told of each ending."""
    effects: int


def outcomes(store: Store, sent: Sequence[Sent]) -> list[Outcome]:
    """Found by the message's text, so as not to rely on the ids by which Pawl tells repeats."""
    turns, endings = defaultdict[str, list[str]](list), defaultdict[str, list[Ending]](list)
    for event in store.record.scan(["live"]):
        if isinstance(event.payload, MessageReceived):
            turns[event.payload.text].append(event.id)
        elif isinstance(event.payload, Replied | TurnFailed):
            endings[event.payload.turn].append(event.payload)
    found = []
    for each in sent:
        ended = [ending for turn in turns[each.text] for ending in endings[turn]]
        texts = [told(ending, store.turns.message(ending.turn).sender).strip() for ending in ended]
        file = store.workspaces.live() / script.EFFECTS / each.name
        effects = len(file.read_text().splitlines()) if file.exists() else 0
        found.append(Outcome(each, turns[each.text], ended, texts, effects))
    return found


def lost(found: Sequence[Outcome], heard: Sequence[tuple[str, str]]) -> Iterator[str]:
    for each in (each for each in found if each.sent.acknowledged):
        name, ending = each.sent.name, next(iter(each.endings), None)
        if not each.turns or each.sent.turns - set(each.turns):
            yield f"{name} was acknowledged, and its turn is not in the record."
        elif ending is None:
            yield f"{name} was never answered."
        elif isinstance(ending, Replied) and not script.answers(ending.text, name):
            yield f"{name} got a reply that does not answer it: {ending.text!r}."
        elif script.WORKED in each.texts[0] and not each.effects:
            yield f"The tool call of {name} succeeded, and left no effect."
    for text, count in (_due(found) - _delivered(heard)).items():
        yield f"The webhook's receiver is still owed {text!r} ({count})."


def twice(found: Sequence[Outcome], heard: Sequence[tuple[str, str]]) -> Iterator[str]:
    for each in found:
        name, said = each.sent.name, each.sent.told
        if len({*each.turns, *each.sent.turns}) > 1 or len(each.endings) > 1:
            yield f"{name} has {len(each.turns)} turns and {len(each.endings)} endings."
        elif said and each.texts and not said.startswith(each.texts[0]):
            yield f"The sender of {name} was told {said!r}, and the record has {each.texts[0]!r}."
        if each.effects > 1:
            yield f"The tool call of {name} took effect {each.effects} times."
    due = _due(found)
    for text, count in (_delivered(heard) - due).items():
        if text in due:  # Any other is a notice.
            yield f"The webhook's receiver got {text!r} under a new id ({count} too many)."


def _due(found: Sequence[Outcome]) -> Counter[str]:
    return Counter(text for each in found if each.sent.conversation is None for text in each.texts[:1])


def _delivered(heard: Sequence[tuple[str, str]]) -> Counter[str]:
    """A resend has the same id, and the receiver drops it, as the webhook's contract says."""
    return Counter(text.strip() for _, text in set(heard))


def misread(store: Store) -> list[str]:
    """Each message of the owner's has been read once, or waits to be, as it does at the spend cap."""
    with store.db.transaction(write=False):
        events = list(store.record.scan(["live"]))
        times = Counter(each.turn for each in store.unheard.all() if each.kind == "message")
    times.update(each.payload.turn for each in events if isinstance(each.payload, Heard))
    said = (
        each.id for each in events if isinstance(each.payload, MessageReceived) and each.payload.own_words
    )
    return [f"Turn {turn} was read or queued {times[turn]} times." for turn in said if times[turn] != 1]


def half_adoptions(store: Store) -> list[str]:
    """It holds at every moment, so it can be asked of a running agent."""
    with store.db.transaction(write=False):
        return list(_half_adoptions(store))


def _half_adoptions(store: Store) -> Iterator[str]:
    live, adoptions = None, Counter[tuple[str | None, str | None]]()
    for event in reversed(store.record.latest(ROOT, ["version_adopted", "rolled_back"], limit=100_000)):
        move = event.payload
        assert isinstance(move, VersionAdopted | RolledBack)
        if move.replaced != live:
            yield f"Event {event.id} replaces a version that was not live."
        live = move.version
        if isinstance(move, VersionAdopted) and move.change:
            adoptions[move.change, move.version] += 1
    if live != store.incumbent():
        yield "The live version is not the last that the record names."
    in_force = store.versions.edits(store.incumbent())
    for change in store.changes.all():
        times = adoptions.pop((change.id, change.candidate), 0)
        signs = {
            "state": change.state == "adopted" or (change.state == "rolled_back" and times > 0),
            "event": times > 0,
            "flag": change.candidate is not None and store.versions.was_adopted(change.candidate),
            "probation": any(watch.kind == "probation" for watch in store.watches.of(change.id)),
        }
        if len(set(signs.values())) > 1 or times > 1:
            yield f"{change.id} has {times} adoption events, and these signs of one: {signs}."
        elif (change.state == "adopted") != (change.candidate in in_force):
            yield f"{change.id} is {change.state}, which is not what the live version says."
        elif times and not (change.passed and change.certificate):
            yield f"{change.id} was adopted without a verdict or a certificate."
    for change_id, _ in adoptions:
        yield f"The record adopts a version that is not the candidate of {change_id}."


def is_spent(store: Store, bill: Bill) -> bool:
    return store.spend.today_usd() + USD_A_CALL / 2 > bill.cap_usd


def unfinished(store: Store, bill: Bill) -> Iterator[str]:
    """Once the faults are over. Only the spend cap may hold a change."""
    for change in store.changes.all(*OPEN):
        if not (change.paused and is_spent(store, bill)):
            yield f"{change.id} is stuck at {change.step}: {change.reason}"
    if Repository(store.home.repository).commit_at("main") != store.incumbent():
        yield "The git mirror's main is not the live version."


def scored_outages(store: Store) -> Iterator[str]:
    """A fault must not count against a version."""
    cut_off = set()
    for event in store.record.scan(["practice", "sealed"]):
        if isinstance(event.payload, ToolFinished) and event.payload.failure == "interrupted":
            cut_off.add(event.stream)
        elif isinstance(event.payload, EpisodeScored) and event.stream in cut_off:
            yield f"{event.stream} was scored, though a fault cut its tool call off."


def leaks(store: Store, under: psutil.Process) -> Iterator[str]:
    """Once Pawl is idle: bubblewrap, whatever is in a process namespace of its own, and throw-away workspaces."""
    for process in under.children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
            inside = process.name() == "bwrap" or _depth(process) > _depth(under)
            if inside and process.status() != psutil.STATUS_ZOMBIE:
                yield f"Process {process.pid} is still running: {process.cmdline()[:3]}"
    if not store.changes.all(*OPEN):
        live = store.workspaces.live().name
        for path in store.home.workspaces.iterdir():
            if not path.name.startswith(live):
                yield f"The throw-away workspace {path.name} is still there."


def _depth(process: psutil.Process) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return len(status.partition("NSpid:")[2].partition("\n")[0].split())


def overspend(store: Store, bill: Bill) -> Iterator[str]:
    yield from bill.past_the_cap
    if bill.usd > round(ledger := sum(store.spend.by("day").values()), 6):
        yield f"The model server charged ${bill.usd:.2f}, and Pawl's ledger has only ${ledger:.2f}."


def unverified(verify: CompletedProcess[str]) -> list[str]:
    return [verify.stdout + verify.stderr] if verify.returncode else []
