"""What an erasure leaves, with the commands that remove it, so that the owner can decide on it.

The list is stored, since the erasure takes away what it was made from.
"""

import functools
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import AwareDatetime, BaseModel, Field
from sqlalchemy import select

from pawl.admin.erasure import files
from pawl.admin.erasure.trail import ID, Trail
from pawl.base.encoding import digest
from pawl.store.access.forbidden_files import known_backups
from pawl.store.conversations.forks import Conversations
from pawl.store.conversations.turns import conversation_stream
from pawl.store.db import collections
from pawl.store.db.documents import Documents
from pawl.store.db.schema import events, payloads
from pawl.store.memory.exposures import Exposures
from pawl.store.memory.notes import Memory
from pawl.store.store import Store
from pawl.store.workspace.snapshots import Snapshots

ALWAYS = (
    "its name, its messages' ids, the kinds and times of its events, and what its turns cost; copies of backups, "
    "and what was pushed; and what model providers, chat services and telemetry collectors were sent"
)
PATHS = ("uploads", "files")
_MOST_SHOWN = 10
_TOOL_OR_SKILL = re.compile(r"tools/[^/]+\.py|skills/[^/]+/SKILL\.md")


class Thing(BaseModel, frozen=True):
    kind: str = Field(description="A field of `Remains`.")
    name: str = Field(
        description="Of a file, the `mark` of its path: a name can give as much away as a text."
    )
    whose: str | None = Field(default=None, description="The guest.")
    found_at: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    path: str | None = Field(default=None, exclude=True)


class Row(NamedTuple):
    kind: str
    shown: str
    command: str


class _Left(BaseModel, frozen=True):
    things: list[Thing]


class Remains(BaseModel, frozen=True):
    notes: list[str] = Field(description="Notes that it wrote, and that were reworded elsewhere")
    uploads: list[str] = Field(
        description="Attachments that were edited since, or sent in another conversation too"
    )
    files: list[str] = Field(description="Files that changed in the workspace while it ran")
    sent: list[str] = Field(description="Folders of sent files, with what you edited or added there")
    snapshots: list[str] = Field(description="Other snapshots, taken since it began")
    tasks: list[str] = Field(description="Scheduled tasks that report to it, with their runs")
    versions: list[str] = Field(
        description="Harness versions proposed because of it, without what they copied"
    )
    names: list[str] = Field(
        description="Names of tools and skills in those versions, which may hold its words and cannot be removed"
    )
    adapters: list[str] = Field(description="Adapters trained on it, without their weights")
    forks: list[str] = Field(description="Forks, without what they inherited or summarised")
    quoted_in: list[str] = Field(
        description="Other conversations in which the agent looked it up, recalled its notes or got its reports"
    )
    backups: list[str] = Field(description="Backups that were made since it began")
    relatives: list[str] = Field(description="At its parent, clones and other relatives")
    commands: dict[str, list[str]] = Field(
        description="By each field above, what removes it or takes it out of use."
    )

    @classmethod
    def of(cls, rows: Sequence[Row]) -> Self:
        kinds = {
            kind: [row for row in rows if row.kind == kind] for kind in cls.model_fields if kind != "commands"
        }
        return cls(
            **{kind: [row.shown for row in each] for kind, each in kinds.items()},
            commands={kind: [row.command for row in each if row.command] for kind, each in kinds.items()},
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


def mark(text: str) -> str:
    return digest(os.fsencode(text))[:20]


def find(store: Store, trail: Trail) -> list[Thing]:
    """What will stay after the trail is erased. Call it before erasing."""
    own, known = {*trail.conversations}, {each.name for each in Conversations(store).all()}
    tasks = store.tasks.all()
    reported_to = {each.recipient.conversation for each in tasks if each.id in own and trail.turns} - own
    names: dict[str, Iterable[str]] = {
        "sent": [
            turn
            for turn in sorted(trail.turns)
            if store.sent_files.folder(turn).is_dir() and store.sent_files.edited({turn})
        ],
        "tasks": sorted(trail.tasks | own.intersection(each.id for each in tasks)),
        "versions": [each.id for each in trail.changes if each.candidate],
        "names": sorted(set(_new_names(store, trail))),
        "adapters": sorted(trail.adapters),
        "forks": trail.kept_forks,
        "quoted_in": sorted({*_quoted_in(store, trail), *_recalled_in(store, trail, known), *reported_to}),
    }
    found = [*_notes(store, trail), *(Thing(kind=kind, name=name) for kind in names for name in names[kind])]
    if own and trail.turns:
        began = store.turns.received(min(trail.turns))[0].at.timestamp()
        found += [
            Thing(kind="backups", name=str(path))
            for path in known_backups(store.home)
            if path.stat().st_mtime >= began
        ]
        found += [
            Thing(kind=kind, name=mark(name) if kind in PATHS else name, whose=guest, path=name)
            for kind, name, guest in sorted(files.left(store, trail), key=lambda each: each[:2])
        ]
    return found


def with_earlier(store: Store, erasure: str, found: Sequence[Thing]) -> list[Thing]:
    earlier = _documents(store).get(erasure) or _Left(things=[])
    return list({(each.kind, each.name, each.whose): each for each in (*earlier.things, *found)}.values())


def keep(store: Store, erasure: str, found: Sequence[Thing]) -> list[Thing]:
    """Store and return `found` with the earlier runs' findings, less what has been removed since."""
    paths = functools.cache(_marked_paths)
    left = [each for each in with_earlier(store, erasure, found) if _row(store, each, "", paths)]
    _documents(store).put(erasure, _Left(things=left))
    return left


def was_kept(store: Store, erasure: str) -> bool:
    return _documents(store).get(erasure) is not None


def listed(store: Store, things: Sequence[Thing], pawl: str = "pawl") -> list[Row]:
    """A row to show for each of `things` that still exists."""
    paths = functools.cache(_marked_paths)
    return [Row(each.kind, *row) for each in things if (row := _row(store, each, pawl, paths))]


def _documents(store: Store) -> Documents[_Left]:
    return Documents(store.db, None, collections.LEFT_BY_ERASURE, _Left)


def _marked_paths(workspace: Path) -> dict[str, str]:
    return {mark(path): path for path in files.paths(workspace)}


def _row(
    store: Store, thing: Thing, pawl: str, paths: Callable[[Path], dict[str, str]]
) -> tuple[str, str] | None:
    """How a thing is shown, and the command that removes it. None if it is gone."""
    name, guest = thing.name, thing.whose
    shown, erase = f"{name} ({guest})" if guest else name, f"{pawl} erase -c {shlex.quote(name)}"
    workspace = store.workspaces.of_guest(guest) if guest else store.workspaces.path("live")
    match thing.kind:
        case "notes" if Memory(store, guest or "owner").has(int(name)):
            return shown, f"{pawl} memory forget {name}" + (
                f" --person {shlex.quote(guest)}" if guest else ""
            )
        case "uploads" | "files" if path := thing.path or paths(workspace).get(name):
            return path, files.removal(workspace, path, guest, pawl)
        case "sent" if store.sent_files.edited({name}):
            return (folder := str(store.sent_files.folder(name))), f"rm -r {shlex.quote(folder)}"
        case "snapshots" if any(
            str(each.number) == name and each.at <= thing.found_at
            for each in Snapshots(workspace, None).all()
        ):
            return shown, f"{pawl} snapshot remove {name}{files.whose(guest)}"
        case "tasks":
            steps = [f"{pawl} schedule delete {name}"] * bool(store.tasks.find(name))
            steps += [erase] * _has_content(store, name, datetime.now(UTC))
            return (name, "; ".join(steps)) if steps else None
        case "versions" if name.startswith("change-"):
            change = store.changes.get(name)
            return str(change.candidate)[:12], f"{pawl} rollback --only {name}" * (change.state == "adopted")
        case "versions":  # It is inherited, so its change is in another record.
            in_force = name in store.versions.not_reverted(store.incumbent())
            return name[:12], f"{pawl} rollback {store.versions.lineage(name)[1][:12]}" * in_force
        case "names":
            return name, ""
        case "adapters":
            return name[:12], ""
        case "forks" | "quoted_in" if _has_content(store, name, thing.found_at):
            return name, erase
        case "backups" if (
            file := Path(name)
        ).is_file() and file.stat().st_mtime <= thing.found_at.timestamp():
            return name, f"rm {shlex.quote(name)}"
    return None


def _has_content(store: Store, conversation: str, until: datetime) -> bool:
    first = store.db.value(
        select(events.c.at)
        .join(payloads)
        .where(events.c.stream == conversation_stream(conversation))
        .where(events.c.kind.not_in(("content_erased", "secrets_scrubbed")))
        .order_by(events.c.seq)
        .limit(1)
    )
    return first is not None and datetime.fromisoformat(first) <= until


def _new_names(store: Store, trail: Trail) -> Iterator[str]:
    """Those of the tools and skills that its changes added. Calls and other files use a name, so it is not replaced."""
    for change in trail.changes:
        if change.base and change.candidate:
            added = store.versions.tree(change.candidate).keys() - store.versions.tree(change.base).keys()
            yield from (path.removesuffix("/SKILL.md") for path in added if _TOOL_OR_SKILL.fullmatch(path))


def _notes(store: Store, trail: Trail) -> Iterator[Thing]:
    for person, number in dict.fromkeys((each.person, each.note.id) for each in trail.notes):
        note = Memory(store, person).get(number)
        if note and note.origin.turn not in trail.turns:
            yield Thing(kind="notes", name=str(number), whose=None if person == "owner" else person)


def _recalled_in(store: Store, trail: Trail, known: set[str]) -> Iterator[str]:
    written = {(each.note.id, each.note.version, " ".join(each.note.text.split())) for each in trail.notes}
    for name in known - {*trail.conversations} if written else ():
        (seen := Exposures(conversation_stream(name))).catch_up(store.db)
        if not written.isdisjoint(seen.found):
            yield name


def _quoted_in(store: Store, trail: Trail) -> list[str]:
    """Other conversations whose tool results name the erased events. What the model made of them is untraceable."""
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
