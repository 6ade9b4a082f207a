"""Live traffic at the level of the store: the real draws, measures and tripwires, with no harness to run."""

import itertools
from datetime import UTC, datetime, timedelta

from evals.canary.review import review
from pawl.base.trees import changed_paths
from pawl.settings.changes import CanarySettings
from pawl.store.changes import adoption
from pawl.store.conversations.turns import conversation_stream
from pawl.store.record.events import Replied, ToolFinished, ToolStarted
from tests.support.samples import tool

CANDIDATE, CONTROL = 0.0, 0.99
"""Draws that fall to the watched version, and to the other."""
_numbers = itertools.count()


def proved(store, name, tier="low", verdict="better", files=None):
    """A change as the gate leaves it. By default it adds a tool. A file that is given as None is removed."""
    base = store.incumbent()
    old, files = store.versions.tree(base), files or {f"tools/{name}.py": tool(name, "return a")}
    new = {path: text for path, text in (old | files).items() if text is not None}
    candidate = store.versions.commit(new, base, name)
    change = store.changes.request("owner", name, [])
    return store.changes.advance(
        change.id, base=base, candidate=candidate, tier=tier, verdict=verdict, paths=changed_paths(old, new)
    )


def adopted(store, name, tier="low", files=None):
    return adoption.adopt(store, proved(store, name, tier, files=files).id)


def noted(store, name):
    """An adopted note, which has a part in every turn."""
    return adopted(store, name, files={f"prompts/notes/{name}.md": f"Mind {name}.\n"})


def calling(tool_name, /, error=None, ran=True, **given):
    """For `serve`: the events of one tool call."""

    def events(turn):
        call = {"turn": turn, "round": 0, "call_id": "", "name": tool_name}
        yield ToolStarted(**call, input=given)
        yield ToolFinished(**call, content=error or "Done.", is_error=bool(error), ran=ran)

    return events


def states(store):
    return [change.state for change in store.changes.all()]


def in_canary(store, name="a", **terms):
    change = store.changes.advance(proved(store, name, "medium").id, state="canary")
    watch = store.watches.open("canary", change.id, change.candidate, change.base, CanarySettings(**terms))
    store.watches.update(watch, lease_until=datetime.now(UTC) + timedelta(hours=1))
    return change


def serve(store, text=None, conversation="main", events=lambda turn: (), rating=None):
    """Returns the turn and the version that it was given."""
    stream, turn = (
        conversation_stream(conversation),
        store.turns.receive(conversation, text or f"Hi {next(_numbers)}"),
    )
    with store.db.transaction():
        store.turns.start_live(stream, turn)
        version = store.turns.version(stream, turn)
        for event in events(turn):
            store.record.append(stream, event)
        store.turns.end(stream, Replied(turn=turn, text="Here."))
        if rating:
            store.turns.rate(turn, rating(version), None)
        review(store)
    return turn, version


def told(store):
    return " ".join(event.payload.text for event in store.notices.latest(99))


def latest_watch(store, change):
    return store.watches.of(change.id)[-1]
