"""What an erasure leaves, with the commands that remove it, so that the owner can decide on it."""

import shlex
from collections.abc import Iterator

from pydantic import BaseModel, Field
from sqlalchemy import select

from pawl.erasure import files
from pawl.erasure.trail import ID, Trail
from substrate import memory
from substrate.conversations import Conversations
from substrate.exposures import Exposures
from substrate.schema import events, payloads
from substrate.store import Store
from substrate.turns import conversation_stream
from substrate.weights import Adapters

ALWAYS = (
    "its name, its messages' ids, the kinds and times of its events, and what its turns cost; "
    "backups, exports and clones; and what model providers, chat services and telemetry collectors were sent"
)
_MOST_SHOWN = 10


class Remains(BaseModel, frozen=True):
    notes: list[str] = Field(description="Notes that it wrote, and that were reworded elsewhere")
    uploads: list[str] = Field(
        description="Attachments that were edited since, or sent in another conversation too"
    )
    files: list[str] = Field(description="Files that changed in the workspace while it ran")
    snapshots: list[str] = Field(description="Other snapshots, taken since it began")
    tasks: list[str] = Field(description="Scheduled tasks that report to it, with their runs")
    versions: list[str] = Field(description="Harness versions proposed because of it, adopted or not")
    adapters: list[str] = Field(description="Adapters trained on it")
    forks: list[str] = Field(description="Forks, without what they inherited or summarised")
    quoted_in: list[str] = Field(
        description="Other conversations in which the agent looked it up, or recalled its notes"
    )
    commands: dict[str, list[str]] = Field(
        description="By each field above, what removes it or takes it out of use."
    )

    def lines(self) -> list[str]:
        lines = ["What stays, and what removes it:"]
        for name, found in self:
            if found and name != "commands":
                lines.append(f"  {type(self).model_fields[name].description}: {', '.join(_first(found))}")
                lines += [f"    {each}" for each in _first(self.commands.get(name, []))]
        return [*lines, f"  Always: {ALWAYS}."]


def _first(found: list[str]) -> list[str]:
    more = len(found) - _MOST_SHOWN
    return [*found[:_MOST_SHOWN], *([f"and {more:,} more, which --json lists"] if more > 0 else [])]


def remains(store: Store, trail: Trail) -> Remains:
    """Ask before erasing."""
    adapters, known = Adapters(store.artifacts), {each.name for each in Conversations(store).all()}
    tasks = [
        each.id
        for each in store.tasks.all()
        if {each.id, each.recipient.conversation} & {*trail.conversations}
    ]
    left = files.left(store, trail)
    found: dict[str, list[tuple[str, str]]] = {
        "notes": list(_notes(store, trail)),
        "uploads": left.uploads,
        "files": left.files,
        "snapshots": left.snapshots,
        "tasks": [
            (each, f"pawl schedule cancel {each}" + f"; {_erase(each)}" * (each in known)) for each in tasks
        ],
        "versions": [
            (each.candidate[:12], f"pawl rollback --only {each.id}" * (each.state == "adopted"))
            for each in trail.changes
            if each.candidate
        ],
        "adapters": [
            (key[:12], "")
            for key in adapters.ids()
            if (adapter := adapters.get(key))
            and trail.shows_in(" ".join([*adapter.turns, *adapter.episodes]))
        ],
        "forks": [(each, _erase(each)) for each in trail.kept_forks],
        "quoted_in": [
            (each, _erase(each))
            for each in sorted({*_quoted_in(store, trail), *_recalled_in(store, trail, known)})
        ],
    }
    return Remains(
        **{name: [thing for thing, _ in each] for name, each in found.items()},
        commands={name: [command for _, command in each if command] for name, each in found.items()},
    )


def _erase(conversation: str) -> str:
    return f"pawl erase -c {shlex.quote(conversation)}"


def _notes(store: Store, trail: Trail) -> Iterator[tuple[str, str]]:
    for person, number in dict.fromkeys((each.person, each.note.id) for each in trail.notes):
        note = memory.Memory(store, person).get(number)
        if note and note.state != "forgotten" and note.origin.turn not in trail.turns:
            name, whose = (
                (f"{number}", "")
                if person == "owner"
                else (f"{number} ({person})", f" --person {shlex.quote(person)}")
            )
            yield name, f"pawl memory forget {number}{whose}"


def _recalled_in(store: Store, trail: Trail, known: set[str]) -> Iterator[str]:
    written = {(each.note.id, each.note.version, " ".join(each.note.text.split())) for each in trail.notes}
    for name in known - {*trail.conversations} if written else ():
        (seen := Exposures(conversation_stream(name))).catch_up(store.db)
        if not written.isdisjoint(seen.found):
            yield name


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
