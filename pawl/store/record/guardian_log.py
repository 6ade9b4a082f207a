"""The guardian's stream of the record: what the agent asked of it, what it did, and what it saw.

The agent may read all of it, so nothing goes in that a process printed.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pawl.store.conversations.people import PAWL
from pawl.store.conversations.turns import conversation_stream
from pawl.store.record.events import (
    Disruption,
    Event,
    GuardianActed,
    GuardianAsked,
    GuardianNoted,
    TurnFailed,
)
from pawl.store.store import Store

STREAM = "guardian"
MAX_REQUESTS_AN_HOUR = 3
_WINDOW = 10 * MAX_REQUESTS_AN_HOUR
"""How many requests and answers are looked at: five hours of them, which no turn outlasts."""

_DONE: dict[Disruption, str] = {
    "restart_services": "Your services were restarted",
    "restart_all": "All of Pawl's processes were restarted",
    "stop_services": "Your services were stopped, and have now been started again",
}
_STOPPED = (
    "The agent stopped Pawl, in the conversation {conversation!r}. Start it with `pawl up --detach`. "
    "To keep it from doing so again, add `guardian_action` to the setting `policy.withheld_tools`."
)


@dataclass(frozen=True)
class Supervision:
    store: Store

    def ask(self, action: Disruption, turn: str) -> str | None:
        """Store the turn's request, once however often it is made. Returns why not, if it is refused."""
        store, key = self.store, f"{turn}:{action}"
        with store.db.transaction():
            if store.record.find(STREAM, key):
                withdrawn = store.record.find(STREAM, f"{key}:acted")
                return f"This turn's {action} was withdrawn. Ask in a later turn." if withdrawn else None
            conversation = next((name for name, each in store.turns.unanswered() if each == turn), None)
            if conversation is None or not store.turns.message(turn).sender.has_authority:
                return "Only a turn that answers your verified owner can restart or stop Pawl. Wait until they ask."
            recent = store.record.latest(STREAM, ["guardian_asked"], MAX_REQUESTS_AN_HOUR)
            if len(recent) == MAX_REQUESTS_AN_HOUR and datetime.now(UTC) - recent[-1].at < timedelta(hours=1):
                return (
                    f"You have asked for {MAX_REQUESTS_AN_HOUR} restarts or stops within an hour, which is the "
                    "limit. Wait, or ask your owner to run `pawl down` and `pawl up`."
                )
            self.store.record.publish(
                STREAM, GuardianAsked(action=action, conversation=conversation, turn=turn), key
            )
        return None

    def pending(self) -> list[GuardianAsked]:
        """The requests not yet acted on, oldest first. One is dropped if the user stops its turn."""
        events = self.store.record.latest(STREAM, ["guardian_asked", "guardian_acted"], _WINDOW)
        payloads = [event.payload for event in reversed(events)]
        settled = {(each.turn, each.action) for each in payloads if isinstance(each, GuardianActed)}
        asked = (each for each in payloads if isinstance(each, GuardianAsked))
        return [
            each for each in asked if (each.turn, each.action) not in settled and not self._was_stopped(each)
        ]

    def _was_stopped(self, request: GuardianAsked) -> bool:
        ending = self.store.turns.ending(conversation_stream(request.conversation), request.turn)
        return isinstance(ending, TurnFailed) and ending.cause == "stopped"

    def due(self) -> list[GuardianAsked]:
        """The pending requests whose turns have ended."""
        ending = self.store.turns.ending
        return [each for each in self.pending() if ending(conversation_stream(each.conversation), each.turn)]

    def withdraw_stops(self) -> bool:
        """Cancel the pending requests to stop Pawl. Returns whether there were any."""
        with self.store.db.transaction():
            stops = [each for each in self.pending() if each.action == "stop_services"]
            for stop in stops:
                self._settle(stop, None)
        return bool(stops)

    def conclude(self, requests: list[GuardianAsked], done: Disruption) -> None:
        """Mark the requests as done and queue the message that wakes the agent, both in one transaction."""
        store = self.store
        with store.db.transaction():
            for request in requests:
                self._settle(request, done)
                store.turns.receive(
                    request.conversation,
                    f"[From Pawl, not from the user] {_DONE[done]}, after you asked for {request.action}. "
                    "Do not ask again. Go on with any work that was waiting for this.",
                    f"pawl:guardian:{request.turn}",
                    sender=PAWL,
                    reply_to=store.turns.message(request.turn).reply_to,
                )
                if request.action == done == "stop_services":
                    store.notices.tell(_STOPPED.format(conversation=request.conversation))

    def stopped_by_agent(self) -> bool:
        """Whether Pawl has not been started since the agent stopped it."""
        last = [event.payload for event in self.latest(1)]
        return any(isinstance(each, GuardianActed) and each.done == "stop_services" for each in last)

    def note(self, text: str) -> None:
        self.store.record.publish(STREAM, GuardianNoted(text=text))

    def latest(self, limit: int) -> list[Event]:
        """Oldest first."""
        return self.store.record.latest(
            STREAM, ["guardian_asked", "guardian_acted", "guardian_noted"], limit
        )[::-1]

    def _settle(self, request: GuardianAsked, done: Disruption | None) -> None:
        acted = GuardianActed(action=request.action, turn=request.turn, done=done)
        self.store.record.publish(STREAM, acted, f"{request.turn}:{request.action}:acted")
