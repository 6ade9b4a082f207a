"""What an erasure leaves, so that the owner can decide on it."""

from pydantic import BaseModel, Field
from sqlalchemy import select

from pawl.erasure.trail import ID, Trail
from substrate import memory
from substrate.schema import events, payloads
from substrate.store import Store
from substrate.turns import conversation_stream
from substrate.weights import Adapters

ALWAYS = (
    "its name, its messages' ids, the kinds and times of its events, and what its turns cost; "
    "files that the agent wrote in the workspace, and the workspace's snapshots; "
    "backups, exports and clones; and what model providers, chat services and telemetry collectors were sent"
)


class Remains(BaseModel, frozen=True):
    notes: list[str] = Field(description="Memory notes written in it (`pawl memory`)")
    uploads: list[str] = Field(description="Its attachments' copies in the workspace")
    tasks: list[str] = Field(
        description="Scheduled tasks that report to it, with their runs (`pawl schedule`)"
    )
    versions: list[str] = Field(description="Harness versions proposed because of it, adopted or not")
    adapters: list[str] = Field(description="Adapters trained on it (`pawl weights`)")
    forks: list[str] = Field(description="Forks, without what they inherited or summarised")
    quoted_in: list[str] = Field(description="Other conversations in which the agent looked it up")

    def lines(self) -> list[str]:
        listed = [
            f"  {type(self).model_fields[name].description}: {', '.join(found[:10])}"
            + (f" and {len(found) - 10:,} more" if len(found) > 10 else "")
            for name, found in self
            if found
        ]
        return ["What stays:", *listed, f"  Always: {ALWAYS}."]


def remains(store: Store, trail: Trail) -> Remains:
    adapters = Adapters(store.artifacts)
    return Remains(
        notes=[
            f"{note.id}" if person == "owner" else f"{note.id} ({person})"
            for person in memory.people(store)
            for note in memory.Memory(store, person).newest(retired=True)
            if note.origin.turn in trail.turns
        ],
        uploads=sorted(trail.uploads),
        tasks=[
            each.id
            for each in store.tasks.all()
            if {each.id, each.recipient.conversation} & {*trail.conversations}
        ],
        versions=[each.candidate[:12] for each in trail.changes if each.candidate],
        adapters=[
            key[:12]
            for key in adapters.ids()
            if (adapter := adapters.get(key))
            and trail.shows_in(" ".join([*adapter.turns, *adapter.episodes]))
        ],
        forks=trail.kept_forks,
        quoted_in=_quoted_in(store, trail),
    )


def _quoted_in(store: Store, trail: Trail) -> list[str]:
    """The tools that read the record give each event's id. What the model then made of it cannot be traced."""
    own = [conversation_stream(name) for name in trail.conversations]
    ids = trail.ids | {row.id for row in store.db.rows(select(events.c.id).where(events.c.stream.in_(own)))}
    results = (
        select(events.c.id, events.c.stream, payloads.c.body)
        .join(payloads)
        .where(events.c.kind == "tool_finished", events.c.stream.startswith("conversation/"))
        .where(events.c.stream.not_in(own))
        .order_by(events.c.id)
        .limit(200)
    )
    found, last = set(), min(trail.turns, default="~")
    while page := store.db.rows(results.where(events.c.id > last)):
        found |= {row.stream for row in page if not ids.isdisjoint(ID.findall(row.body.decode()))}
        last = page[-1].id
    return sorted(stream.removeprefix("conversation/") for stream in found)
