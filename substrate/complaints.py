"""What the owner complained of, and the requests for cases that follow. No tool of the agent's reads these."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, Field
from sqlalchemy import select

from substrate import reactions
from substrate.changes import OPEN
from substrate.encoding import canonical, digest
from substrate.errors import BadInput
from substrate.events import Event, FeedbackGiven, ModelCalled
from substrate.events.cases import CasesConcluded, CasesRequested
from substrate.record import new_id
from substrate.schema import suite_cases
from substrate.shelves import Shelf
from substrate.store import Store
from substrate.weaknesses import Weakness

State = Literal["writing", "written", "style", "unwritable", "failed"]
"""`unwritable`: no checkable cases could be written. `failed`: an outage or a cap, so another try may do."""

MAX_TURNS = 20
LOOKED_BACK = 200
_OBJECTION = re.compile(r"\W*(?:no|nope|actually|too|(?:it|that)\W?(?:s|is|was|should be))\b", re.IGNORECASE)


class Complaint(BaseModel, frozen=True):
    """The owner's own words, and nothing else: a reply may quote a tool, a web page or another person."""

    turn: str
    request: str
    remark: str | None = Field(
        description="The correction that came with the rating, or in the next message."
    )


class CaseRequest(BaseModel, frozen=True):
    id: str = Field(description="Also the id of its workflow, and of its sealed stream.")
    requested_at: AwareDatetime
    turns: list[str] = []
    widens: str | None = Field(default=None, description="A suite, in place of turns.")
    weakness: Weakness | None = Field(default=None, description="None if the owner asked by hand.")
    basis: str = Field(description="The same for as long as the writer would be given the same words.")
    state: State = "writing"
    reason: str = Field(default="Waiting to start.", description="It quotes no case.")
    suite: str | None = Field(default=None, description="Set once it is `written`.")
    change: str | None = Field(default=None, description="What a complaint about style became.")


class Complaints:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._shelf = Shelf(store.db, None, "case-requests", CaseRequest)

    def for_weakness(self, weakness: Weakness) -> CaseRequest:
        """Store the request for a weakness that has turns and no suites. Run `CaseWritingWorkflow` on it.

        The same turns with the same corrections give the same request, however it ended, unless it failed.
        So do some of the turns of a complaint about style, or the owner would be asked for one note several times.
        """
        turns = sorted(set(weakness.turns))[-MAX_TURNS:]
        for each in self.all():
            covers = set(turns) <= set(each.turns) and self._outcome(each) in ("style", "unwritable")
            if each.change and covers and each.basis == self._basis(each.turns):
                return each
        return self._ask(self._basis(turns), ("failed",), turns=turns, weakness=weakness)

    def for_turns(self, turns: Sequence[str]) -> CaseRequest:
        """By the owner's hand, so what could not be written before is tried again."""
        if len(chosen := sorted(set(turns))) > MAX_TURNS:
            raise BadInput(f"That is {len(chosen):,} turns. Give at most {MAX_TURNS}.")
        for turn in chosen:
            if why := self.why_unfit(turn):
                raise BadInput(f"{why} Ask it again yourself, in one message, and give that turn.")
        return self._ask(self._basis(chosen), ("failed", "unwritable"), turns=chosen)

    def for_suite(self, suite: str) -> CaseRequest:
        return self._ask(f"suite {suite}", ("failed", "unwritable", "written"), widens=suite)

    def newest(self) -> str:
        """The last turn that the owner rated down or corrected."""
        for turn in self._store.traffic.newest_turns(LOOKED_BACK):
            served = self._store.traffic.of(turn)
            rating = served.rating if served else None
            if rating != "up" and any(each.remark or rating for each in self.read([turn])):
                return turn
        raise BadInput(
            f"None of the last {LOOKED_BACK} turns was rated down or corrected. Give a turn's id, or run "
            "`pawl feedback TURN down` first."
        )

    def what_next(self, turn: str) -> str:
        """For the owner, who has just rated the turn down."""
        return self.why_unfit(turn) or (
            f"`pawl suite write {turn}` turns it into cases that a fix can be proved on, or into a note if it is "
            "about style. With initiative on, Pawl does that by itself."
        )

    def get(self, request_id: str) -> CaseRequest:
        if (request := self._shelf.get(request_id)) is None:
            raise BadInput(f"There is no request for cases {request_id!r}. `pawl suite review` lists them.")
        return self._as_it_stands(request)

    def all(self) -> list[CaseRequest]:
        """Oldest first."""
        return sorted(map(self._as_it_stands, self._shelf.all().values()), key=lambda each: each.requested_at)

    def cost_usd(self, request_id: str) -> float:
        payloads = (event.payload for event in self._store.record.read(request_id))
        return sum(each.cost_usd for each in payloads if isinstance(each, ModelCalled))

    def advance(self, request_id: str, reason: str, **fields: Any) -> CaseRequest:
        """One that has ended is returned as it is."""
        store = self._store
        with store.db.transaction():
            if (request := self.get(request_id)).state == "writing":
                request = request.model_copy(update={**fields, "reason": store.vault.scrub(reason)})
                self._shelf.put(request.id, request)
                if request.state != "writing":
                    store.record.append(
                        request.id, CasesConcluded(state=request.state, reason=request.reason)
                    )
                    store.record.anchor(request.id)
        return request

    def why_unfit(self, turn: str) -> str | None:
        """Why a turn's message cannot become a case or a goal, if it cannot."""
        message = self._store.turns.message(turn)
        if not message.sender.has_authority:
            return "Only a message that is known to be the owner's own can become a case."
        return "A message that came with files cannot become a case." if message.files else None

    def read(self, turns: Sequence[str]) -> list[Complaint]:
        """Newest first, without the turns that are unfit."""
        fit = [self._store.turns.received(turn) for turn in turns if not self.why_unfit(turn)]
        return [
            Complaint(turn=event.id, request=message.text, remark=self._remark(event))
            for event, message in sorted(fit, key=lambda pair: pair[0].id, reverse=True)
        ]

    def _remark(self, received: Event) -> str | None:
        record, stream = self._store.record, received.stream
        for event in record.latest(stream, ["feedback_given"], limit=1000, after=received.seq):
            given = event.payload
            assert isinstance(given, FeedbackGiven)
            if given.turn == received.id and (given.correction or given.rating == "up"):
                return given.correction
        if (answered := record.find(stream, f"{received.id}:end")) is None:
            return None
        later = record.latest(stream, ["message_received"], 200, answered.seq + 200, after=received.seq)
        if not later or later[-1].seq < answered.seq or later[-1].at - answered.at > reactions.WITHIN:
            return None
        following = self._store.turns.message(later[-1].id)
        objects = reactions.reaction(following.text, []) == "correction" or _OBJECTION.match(following.text)
        return following.text if objects and following.sender.has_authority else None

    def _basis(self, turns: list[str]) -> str:
        return digest(canonical([turns, [each.remark for each in self.read(turns)]]))

    def _ask(self, basis: str, again_after: tuple[State, ...], **fields: Any) -> CaseRequest:
        record = self._store.record
        with self._store.db.transaction():
            earlier = [each for each in self.all() if each.basis == basis]
            if earlier and self._outcome(earlier[-1]) not in again_after:
                return earlier[-1]
            request = CaseRequest(
                id=f"cases-{new_id()[-12:]}", requested_at=datetime.now(UTC), basis=basis, **fields
            )
            self._shelf.put(request.id, request)
            record.open_stream(request.id, "sealed")
            record.append(request.id, CasesRequested(turns=request.turns, widens=request.widens))
            record.anchor(request.id)
        return request

    def _outcome(self, request: CaseRequest) -> State:
        """A complaint about style has come to no more than its change has."""
        if request.state != "style" or request.change is None:
            return request.state
        state = self._store.changes.get(request.change).state
        return "style" if state in (*OPEN, "adopted") else "failed" if state == "failed" else "unwritable"

    def _as_it_stands(self, request: CaseRequest) -> CaseRequest:
        if request.suite is None or self._store.db.row(
            select(suite_cases.c.suite).where(suite_cases.c.suite == request.suite).limit(1)
        ):
            return request
        gone = {"state": "unwritable", "suite": None, "reason": "The owner removed its suite."}
        return request.model_copy(update=gone)
