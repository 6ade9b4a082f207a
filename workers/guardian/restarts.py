"""The guardian's half of a restart or stop that the agent asked for: drain, stop, and record that it is done."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pawl.store.conversations.turns import conversation_stream
from pawl.store.record.events import Disruption
from pawl.store.record.guardian_log import Supervision
from pawl.store.store import Store
from workers.guardian.supervised import Supervised

DRAIN_SECONDS = 120
_WEAKEST_FIRST: tuple[Disruption, ...] = ("restart_services", "restart_all", "stop_services")


def settle_at_start(store: Store) -> None:
    """Mark pending restarts as done, since a new guardian starts every process anew."""
    supervision = Supervision(store)
    if supervision.stopped_by_agent():
        supervision.note("Pawl was started again.")
    if due := supervision.due():
        supervision.conclude(due, "restart_all")


@dataclass
class Restarts:
    store: Store
    children: Sequence[Supervised]
    """In the order in which they start, so the worker is last."""
    clock: Callable[[], float] = time.monotonic
    _drain_ends: float | None = None

    def advance(self) -> Disruption | None:
        """Once a request is due and the drain is over, stop what it names. Returns what was done.

        The guardian then starts whatever is not running, and the new worker's first sweep wakes the agent.
        """
        supervision = Supervision(self.store)
        if not supervision.due():
            self._drain_ends = None
            return None
        if self._drain_ends is None:
            self._drain_ends = self.clock() + DRAIN_SECONDS
        if running := self._running_turns():
            if self.clock() < self._drain_ends:
                return None
            supervision.note(f"The drain ran out of time. Turns that go on after the restart: {running}.")

        self._drain_ends = None
        *others, worker = self.children
        worker.stop()
        # Only now is the list final: the worker's last rounds may have added to it, or withdrawn a stop.
        if not (due := supervision.due()):
            return None
        action = max((request.action for request in due), key=_WEAKEST_FIRST.index)
        for child in reversed(others):
            if child.name != "temporal" or action == "restart_all":
                child.stop()
        supervision.conclude(due, action)
        return action

    def _running_turns(self) -> int:
        turns = self.store.turns
        return sum(bool(turns.started(conversation_stream(name), turn)) for name, turn in turns.unanswered())
