"""Handles a supervised process's death: logs it, detects a crash loop, and moves suspect turns to another version."""

import logging

from pydantic import BaseModel

from pawl.agent.fallbacks import hand_on
from pawl.store.conversations.turns import conversation_stream
from pawl.store.db import collections
from pawl.store.db.documents import Documents
from pawl.store.record.events import ModelCalled, ToolStarted, TurnFailed, TurnHandedOver
from pawl.store.record.guardian_log import Supervision
from pawl.store.store import Store
from workers.guardian.supervised import Death

log = logging.getLogger(__name__)

CRASH_LOOP = 5
"""Deaths in a row. More than a person would cause by trying `kill` a few times."""


class _Deaths(BaseModel, frozen=True):
    by_turn: dict[str, int] = {}
    """Through how many of the worker's deaths in a row each turn has been running."""


def respond(store: Store, death: Death) -> bool:
    """Handle a death. Returns whether a suspect turn went to another version. Deaths alone roll nothing back."""
    how = (
        f"was killed by signal {-death.status}" if death.status < 0 else f"exited with status {death.status}"
    )
    wait = f"in {death.backoff_seconds:g} s" if death.backoff_seconds else "at once"
    line = f"The {death.name} process {how}. Deaths in a row: {death.in_a_row}. It starts again {wait}."
    log.warning(line)
    supervision = Supervision(store)
    if death.in_a_row <= CRASH_LOOP:  # An endless loop must not fill the record.
        supervision.note(line)
    suspects = _running_throughout(store, death) if death.name == "worker" and death.has_worked else []
    if death.in_a_row % CRASH_LOOP:
        return False

    why = f"the {death.name} process died {death.in_a_row} times in a row, each time soon after it started."
    where = f"The cause should be at the end of {store.home.logs / f'{death.name}.log'}."
    if _hand_on(store, suspects):
        supervision.note("That is a crash loop, so the turns that were running went to another version.")
        store.notices.tell(
            f"Pawl was in a crash loop: {why} A turn was running each time, so it is tried without a change that "
            f"has yet to hold. Nothing was rolled back. {where}"
        )
        return True
    if death.in_a_row == CRASH_LOOP:
        supervision.note("That is a crash loop, and the owner was told. Later deaths in it are not listed.")
        store.notices.tell(
            f"Pawl is in a crash loop: {why} Nothing points to a change, so none was rolled back. The guardian "
            f"keeps starting it. {where}"
        )
    return False


def _running_throughout(store: Store, death: Death) -> list[tuple[str, str]]:
    """The stream and id of each turn that was running at all the deaths of a loop, oldest first."""
    documents = Documents(store.db, None, collections.WORKER_DEATHS, _Deaths)
    earlier = (documents.get(death.name) if death.in_a_row > 1 else None) or _Deaths()
    waiting = [(conversation_stream(name), turn) for name, turn in store.turns.unanswered()]
    running = [(stream, turn) for stream, turn in waiting if store.turns.started(stream, turn)]
    counts = {turn: earlier.by_turn.get(turn, 0) + 1 for _, turn in running}
    documents.put(death.name, _Deaths(by_turn=counts))
    return [(stream, turn) for stream, turn in running if counts[turn] >= CRASH_LOOP]


def _hand_on(store: Store, turns: list[tuple[str, str]]) -> bool:
    """Give the turns to another version. If that answers, the tripwire counts one crash for the whole loop."""
    handed = False
    with store.db.transaction():
        for stream, turn in turns:
            if store.turns.ending(stream, turn) or not (started := store.turns.started(stream, turn)):
                continue
            events = (event.payload for event in store.record.read(stream, after=started.seq))
            rounds = (
                each.round for each in events if isinstance(each, ModelCalled | ToolStarted | TurnHandedOver)
            )
            failure = TurnFailed(turn=turn, cause="ceiling", reason="The worker kept dying while it ran.")
            handed |= hand_on(store, stream, failure, max(rounds, default=0), counts=not handed)
    return handed
