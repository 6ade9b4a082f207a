"""Chooses the version that takes over a turn after a canary, or a version on probation, has failed it.

Each fallback drops one more of the changes that are still on probation. So the version that answers has lost as
little as possible, and the change whose removal mended the turn is the one to blame.
"""

from collections.abc import Sequence

from pawl.agent.handover import hand_over
from pawl.store.changes import reverts
from pawl.store.changes.change import Change
from pawl.store.conversations import tool_use
from pawl.store.record.events import Payload, TurnFailed, TurnHandedOver, TurnStarted
from pawl.store.store import Store

TRIED_ALONE = {"harness": 3, "request": 3, "ceiling": 1}
"""How many suspects are dropped one by one before the rest go together. A try that ends at a ceiling is costly."""
TURNS_REMEMBERED = 50


def hand_on(store: Store, stream: str, failure: TurnFailed, round_: int, *, counts: bool = True) -> bool:
    """Hand a failed turn to a fallback version, and return whether one has it. Call it in a transaction."""
    started = store.turns.started(stream, failure.turn)
    if not (started and isinstance(started.payload, TurnStarted) and started.payload.fallback):
        return False
    events = [event.payload for event in store.record.read(stream, after=started.seq)]
    earlier = [event for event in events if isinstance(event, TurnHandedOver)]
    if earlier and earlier[-1].round > round_:  # Another try of this round got here first.
        return True
    versions, failed = store.versions, earlier[-1].version if earlier else started.payload.version
    suspects: list[Change] = []
    if not set(versions.edits(failed)).issubset(versions.edits(version := store.incumbent())):
        pass  # It is a candidate, or has been rolled back since the turn began.
    elif suspects := _suspects(store, failed, events, failure):
        alone = sum(bool(each.without) for each in earlier) < TRIED_ALONE[failure.cause]
        version, suspects = _lacking(store, failed, suspects, alone=alone)
    else:
        return False
    found = {"number": len(earlier) + 1, "without": [each.id for each in suspects], "counts": counts}
    store.turns.hand_over(stream, hand_over(events, failure, round_, version).model_copy(update=found))
    return True


def _lacking(store: Store, version: str, suspects: list[Change], *, alone: bool) -> tuple[str, list[Change]]:
    for suspect in suspects if alone else ():
        if isinstance(made := reverts.without(store.versions, version, [str(suspect.candidate)]), str):
            return made, [suspect]
    return reverts.clear_of(store.versions, version, [str(each.candidate) for each in suspects]), suspects


def _suspects(store: Store, version: str, events: Sequence[Payload], failure: TurnFailed) -> list[Change]:
    """The version's changes that are on probation, the likeliest first."""
    watched = (store.changes.get(watch.change) for watch in reversed(store.watches.running("probation")))
    used, recent = tool_use.used(events), store.traffic.since(0, TURNS_REMEMBERED)
    # Those that the last failed turn came down to, so that turn after turn gets through a long list.
    left = next((turn.suspects for turn in reversed(recent) if turn.suspects), [])

    def rank(change: Change) -> tuple[int, ...]:
        others = [path for path in change.paths if not tool_use.subject(path)]
        is_code = any(path.endswith(".py") and not path.startswith("tests/") for path in others)
        was_used = any(tool_use.subject(path) in used for path in change.paths)
        return (
            not _wrote_a_failing_line(store, change, version, failure),
            left.index(change.id) if change.id in left else len(left),
            not (is_code if failure.cause == "harness" else was_used),
            not (is_code or was_used),
            not others,
        )

    def may_be_the_cause(change: Change) -> bool:
        """Any change present can crash the loop or spoil a request, but an unused tool cannot exhaust a ceiling."""
        own = tool_use.subjects(change.paths, store.versions.tree(str(change.candidate)))
        is_idle = failure.cause == "ceiling" and own and own.isdisjoint(used)
        return change.candidate in store.versions.edits(version) and not is_idle

    return sorted(filter(may_be_the_cause, watched), key=rank)


def _wrote_a_failing_line(store: Store, change: Change, version: str, failure: TurnFailed) -> bool:
    """Whether the change added a line of the traceback. A harness can forge that, so it only orders the suspects."""
    for path, number in failure.traceback:
        if path in change.paths:
            now, before, after = (
                store.versions.tree(str(each)).get(path, "").split("\n")
                for each in (version, change.base, change.candidate)
            )
            if any(after.count(line) > before.count(line) for line in now[number - 1 : number]):
                return True
    return False
