"""What the guardian does about a death, besides starting the process again."""

import logging

from runtime.handover import hand_over
from substrate import rollback
from substrate.events import ModelCalled, ToolStarted, TurnFailed, TurnStarted
from substrate.store import Store
from substrate.supervision import Supervision
from substrate.turns import conversation_stream
from workers.supervised import Death

log = logging.getLogger(__name__)

CRASH_LOOP = 5
"""Deaths in a row. More than a person would cause by trying `kill` a few times."""


def respond(store: Store, death: Death) -> bool:
    """Returns whether the harness has fallen back to its last good version."""
    how = (
        f"was killed by signal {-death.status}" if death.status < 0 else f"exited with status {death.status}"
    )
    wait = f"in {death.backoff_seconds:g} s" if death.backoff_seconds else "at once"
    line = f"The {death.name} process {how}. Deaths in a row: {death.in_a_row}. It starts again {wait}."
    log.warning(line)
    supervision = Supervision(store)
    if death.in_a_row <= CRASH_LOOP:  # An endless loop must not fill the record.
        supervision.note(line)
    if death.in_a_row % CRASH_LOOP:
        return False

    why = f"the {death.name} process died {death.in_a_row} times in a row, each time soon after it started."
    if death.name == "worker" and death.has_worked and rollback.fall_back(store, why.capitalize()):
        _hand_over_open_turns(store)
        supervision.note("That is a crash loop, so the harness fell back to its last good version.")
        return True
    if death.in_a_row == CRASH_LOOP:
        supervision.note("That is a crash loop, and the owner was told. Later deaths in it are not listed.")
        store.notices.tell(
            f"Pawl is in a crash loop that no rollback can mend: {why} The guardian keeps starting it. "
            f"The cause should be at the end of {store.home.logs / f'{death.name}.log'}."
        )
    return False


def _hand_over_open_turns(store: Store) -> None:
    """One of them may be what kills the worker, and a turn stays on the version that it began with."""
    for conversation, turn in store.turns.unanswered():
        stream = conversation_stream(conversation)
        started = store.turns.started(stream, turn)
        if started and isinstance(started.payload, TurnStarted) and started.payload.fallback:
            events = [event.payload for event in store.record.read(stream, after=started.seq)]
            last = max(
                (event.round for event in events if isinstance(event, ModelCalled | ToolStarted)), default=0
            )
            failure = TurnFailed(turn=turn, cause="harness", reason="The worker kept dying.")
            store.turns.hand_over(stream, hand_over(events, failure, last, store.incumbent()))
