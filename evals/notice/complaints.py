"""The owner's thumbs-down. One is enough."""

from collections.abc import Iterator

from sqlalchemy import select

from evals.notice.fading import Fading, name
from substrate.events import Event, FeedbackGiven, TurnFailed
from substrate.schema import served
from substrate.store import Store
from substrate.traffic import Served
from substrate.weaknesses import Weakness

TURNS_SEARCHED = 20_000
MOST_RATINGS = 1000
QUOTED_CHARS = 200
WEIGHT, WEIGHT_WITH_A_CORRECTION = 5, 6


def quote(text: str) -> str:
    line = " ".join(text[: 10 * QUOTED_CHARS].split())
    return f'"{line}"' if len(line) <= QUOTED_CHARS else f'"{line[: QUOTED_CHARS - 1]}…"'


def find(store: Store, fading: Fading) -> Iterator[Weakness]:
    for event, feedback, version in _standing(store):
        weakness, message = name("complaint", feedback.turn), store.turns.message(feedback.turn)
        ending = store.turns.ending(event.stream, feedback.turn)
        if fading.is_fixed(weakness, version) or (
            isinstance(ending, TurnFailed) and ending.cause == "outage"
        ):
            continue
        # A correction can only be given with the owner's access to the home, whoever wrote the request.
        request = f"the request {quote(message.text)}" if message.sender.has_authority else "a request"
        said = feedback.correction and quote(feedback.correction)
        yield Weakness(
            id=weakness,
            kind="complaint",
            summary=f"You corrected the reply to {request}: {said}"
            if said
            else f"You marked down the reply to {request}.",
            goal=f"The owner rejected the reply to {request}{f', and said: {said}' if said else ''}. "
            "Stop getting this kind of request wrong.",
            weight=round(
                (WEIGHT_WITH_A_CORRECTION if said else WEIGHT) * fading.freshness(event.id, version), 2
            ),
            turns=[feedback.turn],
        )


def _standing(store: Store) -> Iterator[tuple[Event, FeedbackGiven, str]]:
    """The last feedback on each turn, if it is a complaint, and the turn's version. `served` has no guest's rating."""
    recent = served.c.number > store.traffic.last_number() - TURNS_SEARCHED
    query = select(served.c.turn, served.c.body).where(recent, served.c.body.contains('"rating":"'))
    rows = store.db.rows(query.order_by(served.c.number.desc()).limit(MOST_RATINGS))
    rated = {row.turn: Served.model_validate_json(row.body) for row in rows}
    for stream in dict.fromkeys(each.conversation for each in rated.values()):
        for event in store.record.latest(stream, ["feedback_given"], 2 * MOST_RATINGS):
            feedback = event.payload
            assert isinstance(feedback, FeedbackGiven)
            if (turn := rated.pop(feedback.turn, None)) and (
                feedback.rating == "down" or feedback.correction
            ):
                yield event, feedback, turn.version
