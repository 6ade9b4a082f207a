"""A record to notice things in, written through the store as turns and episodes write it, with nothing to run."""

import itertools
import time

from sqlalchemy import insert

from evals import weaknesses
from evals.cases import suites
from evals.episodes.episode import TURN
from evals.episodes.results import Episode
from pawl.settings.changes import GateSettings
from pawl.store.changes import adoption
from pawl.store.conversations.people import OWNER
from pawl.store.conversations.turns import conversation_stream
from pawl.store.db.schema import episodes
from pawl.store.record.events import Replied, ToolFinished, ToolStarted, TurnFailed
from tests.support.live import proved

GATE = GateSettings(starter=False)
_numbers = itertools.count()


def call(name="shell", result="Done.", error=False, ran=True, **arguments):
    return name, arguments, {"content": result, "is_error": error or not ran, "ran": ran}


def _write(store, stream, turn, calls):
    for number, (name, arguments, result) in enumerate(calls):
        same = {"turn": turn, "round": number, "call_id": "call", "name": name}
        store.record.append(stream, ToolStarted(**same, input=arguments))
        store.record.append(stream, ToolFinished(**same, **result))


def talk(
    store, text=None, reply="Here.", calls=(), fails=None, conversation="main", sender=OWNER, typed_chars=None
):
    """One live turn. `fails` is a cause and a reason."""
    stream = conversation_stream(conversation)
    with store.db.transaction():
        turn = store.turns.receive(
            conversation, text or f"Subject{next(_numbers)}", sender=sender, typed_chars=typed_chars
        )
        store.turns.start_live(stream, turn)
        _write(store, stream, turn, calls)
        failure = fails and TurnFailed(turn=turn, cause=fails[0], reason=fails[1])
        store.turns.end(stream, failure or Replied(turn=turn, text=reply))
    return turn


def practise(store, members, passes, calls=lambda member: (), effort=100):
    """The incumbent's results on these members of a suite, sealed ones too."""
    run, version = f"eval-{next(_numbers)}", store.incumbent()
    with store.db.transaction():
        for member in members:
            stream = f"{run}/{member.case}/{version}"
            store.record.open_stream(stream, "sealed" if suites.load(store, member.case)[1] else "practice")
            _write(store, stream, TURN, calls(member))
            store.record.append(stream, Replied(turn=TURN, text="Here."))
            blank = dict.fromkeys(("ruling", "failure", "fault")) | dict.fromkeys(
                ("tokens", "cost_usd", "seconds"), 0
            )
            episode = Episode(
                case=member.case,
                version=version,
                stream=stream,
                score=int(passes(member)),
                reply="Here.",
                refused=False,
                effort=effort,
                **blank,
            )
            row = {
                "run": run,
                "case_id": member.case,
                "version": version,
                "conditions": "same",
                "uses_case": False,
            }
            store.db.execute(
                insert(episodes).values(**row, finished_at=time.time(), body=episode.model_dump_json())
            )


def adopt(store, name=None, **fields):
    change = proved(store, name or f"tool_{next(_numbers)}")
    return adoption.adopt(store, store.changes.advance(change.id, **fields).id)


def noticed(store, kind=None):
    return [each for each in weaknesses.weaknesses(store, GATE) if kind in (None, each.kind)]
