"""`pawl memory`: listing, searching and editing the agent's notes."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from pawl.base.wording import table
from pawl.cli.commands import Json, open_store
from pawl.cli.output import result

if TYPE_CHECKING:
    from pawl.store.memory.notes import Memory
    from pawl.store.record.events.memory import Note

app = typer.Typer()
memory = typer.Typer(help="Read and correct what the agent remembers.", no_args_is_help=True)
app.add_typer(memory, name="memory")

Person = Annotated[str, typer.Option(help="A guest, as `pawl memory list` names them.")]
Id = Annotated[int, typer.Argument(metavar="ID")]
IfVersion = Annotated[int | None, typer.Option(help="Refuse if the note is no longer at this version.")]


@memory.command("list", epilog="Example: pawl memory list")
def list_(
    person: Person = "owner",
    everything: Annotated[bool, typer.Option("--all", help="Retired lessons too.")] = False,
    as_json: Json = False,
) -> None:
    """Each note with its origin, the oldest first."""
    from pawl.store.memory.notes import people

    opened = _open(person)
    notes = opened.newest(retired=everything)[::-1]
    others = [each for each in people(opened.store) if each != person]
    also = f"\nOthers with notes, for --person: {', '.join(others)}" if others else ""
    text = _table(notes) or "Nothing is remembered. Tell the agent, or run `pawl memory add`."
    result(as_json, [_facts(note) for note in notes], text + also)


@memory.command(epilog="Example: pawl memory search walnuts")
def search(
    words: list[str],
    person: Person = "owner",
    limit: Annotated[int, typer.Option(min=1, max=1000)] = 20,
    as_json: Json = False,
) -> None:
    """The notes that the agent would recall for these words, the best first."""
    notes = _open(person).search(" ".join(words), limit)
    result(as_json, [_facts(note) for note in notes], _table(notes) or "No note has any of those words.")


@memory.command(epilog='Example: pawl memory add "I am allergic to walnuts."')
def add(text: str, person: Person = "owner", as_json: Json = False) -> None:
    """Add a note."""
    from pawl.store.record.events.memory import Origin

    note = _open(person).add(text, Origin())
    result(as_json, _facts(note), f"Remembered as note {note.id}.")


@memory.command(epilog='Example: pawl memory edit 3 "I am allergic to walnuts and pecans."')
def edit(
    note_id: Id, text: str, if_version: IfVersion = None, person: Person = "owner", as_json: Json = False
) -> None:
    """Replace a note's text. A lesson that you edit becomes a lasting note."""
    from pawl.store.record.events.memory import Origin

    note = _open(person).edit(note_id, if_version, text, Origin())
    result(as_json, _facts(note), f"Note {note.id} is now at version {note.version}.")


@memory.command(epilog="Example: pawl memory forget 3")
def forget(
    note_id: Id, if_version: IfVersion = None, person: Person = "owner", as_json: Json = False
) -> None:
    """Delete a note. No model is sent it again."""
    from pawl.store.record.events.memory import Origin

    note = _open(person).forget(note_id, if_version, Origin())
    result(as_json, _facts(note), f"Forgot note {note.id}.")


def _open(person: str) -> "Memory":
    from pawl.base.errors import BadInput
    from pawl.store.memory.notes import Memory, people

    store = open_store(check_settings=False)
    if person != "owner" and person not in people(store):
        raise BadInput(f"{person!r} has no notes. `pawl memory list` names those who have.")
    return Memory(store, person)


def _facts(note: "Note") -> dict[str, Any]:
    return note.model_dump(mode="json")


def _table(notes: "list[Note]") -> str:
    rows = [
        (note.id, note.version, f"{note.written_at.astimezone():%F}", _source(note), _text(note))
        for note in notes
    ]
    return table([("ID", "VERSION", "WRITTEN", "FROM", "NOTE"), *rows]) if rows else ""


def _source(note: "Note") -> str:
    sender = note.origin.sender
    who = sender.role if sender.verified or sender.is_guest else "unverified owner"
    return f"{who} in {note.origin.conversation}" if note.origin.turn else "you"


def _text(note: "Note") -> str:
    if (lesson := note.lesson) is None:
        return note.text
    until = "retired" if note.state == "retired" else f"until {lesson.expires_at.astimezone():%F %R}"
    return f"{note.text} [a lesson about {lesson.subject}, {until}: {lesson.evidence}]"
