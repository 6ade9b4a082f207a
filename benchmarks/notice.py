"""Whether Notice costs more on a long record: `python -m benchmarks.notice`.

Both records end in the same full window of turns. What comes before it is written in bulk, without a hash chain.
"""

import statistics
import tempfile
import time
from pathlib import Path

from sqlalchemy import func, select, text

from evals import weaknesses
from evals.weaknesses.turns import MOST_TURNS
from pawl.base.home import Home
from pawl.settings.changes import GateSettings
from pawl.store.changes.traffic import Served
from pawl.store.conversations.turns import conversation_stream
from pawl.store.db.schema import events
from pawl.store.record.events import MessageReceived, Replied, ToolFinished, ToolStarted
from pawl.store.store import Store

STREAM = conversation_stream("main")
CALLS_IN_A_TURN = 4
EVENTS_IN_AN_OLD_TURN = 10


def add_old_events(store: Store, count: int) -> None:
    store.record.open_stream(STREAM, "live")
    values = {
        "count": count,
        "stream": STREAM,
        "each": EVENTS_IN_AN_OLD_TURN,
        "message": MessageReceived(message_id="old", text="An old message. " * 5).model_dump_json().encode(),
        "served": Served(number=0, conversation=STREAM, version=store.incumbent()).model_dump_json(),
    }
    with store.db.transaction() as connection:
        for statement in (
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :count) INSERT INTO events "
            "SELECT printf('00%010d', i), :stream, i, '2026-01-01T00:00:00Z', 'message_received', NULL, '', '' FROM n",
            "INSERT INTO payloads SELECT id, x'', :message FROM events WHERE stream = :stream",
            "INSERT INTO served (number, turn, conversation, version, body) "
            "SELECT seq / :each, id, stream, '', :served FROM events WHERE stream = :stream AND seq % :each = 0",
            "UPDATE streams SET head_seq = :count WHERE id = :stream",
        ):
            connection.execute(text(statement), values)


def add_turns(store: Store) -> None:
    """One in 50 is rated down."""
    with store.db.transaction():
        for number in range(MOST_TURNS):
            turn = store.turns.receive("main", f"Add up the receipts of trip {number}.")
            store.turns.start_live(STREAM, turn)
            for round_ in range(CALLS_IN_A_TURN):
                call = {"turn": turn, "round": round_, "call_id": "call", "name": "shell"}
                store.record.append(
                    STREAM, ToolStarted.model_validate({**call, "input": {"command": f"cat {round_}"}})
                )
                store.record.append(
                    STREAM, ToolFinished.model_validate({**call, "content": "Taxi, 12.50\n" * 50})
                )
            store.turns.end(STREAM, Replied(turn=turn, text="They come to 2,500."))
            if number % 50 == 0:
                store.turns.rate(turn, "down", None)


def main() -> None:
    for old in (10, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            store = Store.create(Home(Path(folder)))
            add_old_events(store, old)
            add_turns(store)
            seconds = []
            for _ in range(5):
                began = time.process_time()
                found = weaknesses.weaknesses(store, GateSettings())
                seconds.append(time.process_time() - began)
            size = store.db.value(select(func.count(events.c.id)))
            print(f"{size:,} events: {statistics.median(seconds):.2f} s of CPU, {len(found)} weaknesses")
            store.db.close()


if __name__ == "__main__":
    main()
