"""Attributes live turns and their faults to one change, where several changes are live at once."""

from collections.abc import Sequence
from dataclasses import dataclass

from evals.canary.decision import MAX_TURNS, PAST_TURNS
from pawl.agent.tools.signatures import tool_name
from pawl.store.changes.change import Change
from pawl.store.changes.traffic import Served
from pawl.store.changes.watches import Watch
from pawl.store.conversations import tool_use
from pawl.store.store import Store

PAST_VERSIONS = 50


@dataclass(frozen=True)
class Seen:
    turns: list[Served]
    past: list[Served]
    tools: list[str]
    """The tools whose errors are held against the change."""


def seen(store: Store, watch: Watch, change: Change) -> Seen:
    """The turns for `decide`, each assigned to the watch's version or its control, less other changes' faults."""
    versions, turns = store.versions, store.traffic.since(watch.since, MAX_TURNS)
    if watch.kind == "canary":
        past = store.traffic.history([watch.control], watch.since, PAST_TURNS)
        return Seen(turns, past, _tools(change.paths))
    assert change.base
    live = set(versions.edits(store.incumbent()))
    before = [
        each
        for each in versions.lineage(change.base)[:PAST_VERSIONS]
        if live.issuperset(versions.edits(each))
    ]
    arms = {each: each for each in {turn.version for turn in turns}}
    if watch.kind == "probation":
        arms = {
            each: watch.version if change.candidate in edits else watch.control
            for each in arms
            if live.issuperset(edits := versions.edits(each))
        }
    return Seen(
        [
            _as(turn, arms[turn.version], own_fault=turn.suspects == [change.id])
            for turn in turns
            if turn.version in arms
        ],
        store.traffic.history(before, watch.since, PAST_TURNS),
        _tools(_still_its_own(store, change)),
    )


def unrelated(store: Store, change: Change, turns: Sequence[Served]) -> set[int]:
    """The numbers of the turns that can raise no doubt about the change."""
    own = subjects(store, change)
    return _taught(store, turns) | {turn.number for turn in turns if own and own.isdisjoint(turn.used)}


def subjects(store: Store, change: Change) -> set[str]:
    return tool_use.subjects(change.paths, store.versions.tree(str(change.candidate)))


def _taught(store: Store, turns: Sequence[Served]) -> set[int]:
    """The turns whose correction taught a rule, which is no rejection, or is still unread and so may teach one."""
    unread = [each.turn for each in store.unheard.all() if each.kind == "rating" and not each.failures]
    sources = [rule.source for rule in store.rules.all() if rule.source]
    rated = (store.traffic.of(turn) for turn in (*unread, *(each.turn for each in sources if each.rated)))
    numbers = {row.number for row in rated if row}
    for said in filter(None, (store.traffic.of(each.turn) for each in sources if not each.rated)):
        earlier = [
            turn for turn in turns if turn.conversation == said.conversation and turn.number < said.number
        ]
        numbers |= {turn.number for turn in earlier[-1:]}
    return numbers


def _still_its_own(store: Store, change: Change) -> list[str]:
    """The change's files that no later change has edited."""
    left, live = (store.versions.tree(str(each)) for each in (change.candidate, store.incumbent()))
    return [path for path in change.paths if left.get(path) == live.get(path)]


def _tools(paths: Sequence[str]) -> list[str]:
    return [name for path in paths if (name := tool_name(path))]


def _as(turn: Served, version: str, *, own_fault: bool) -> Served:
    if (turn.version, turn.own_fault) == (version, own_fault):
        return turn
    return turn.model_copy(update={"version": version, "own_fault": own_fault})
