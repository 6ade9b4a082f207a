"""What a line that starts with a slash does."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from evals.canary.review import review_rating
from pawl.commands.changes import changes
from pawl.console import show, table, tell
from pawl.files import read_files
from pawl.reports import report_change
from substrate import rule_commands
from substrate.complaints import Complaints
from substrate.errors import BadInput

if TYPE_CHECKING:
    from pawl.chat.session import Session


class Leave(Exception):
    pass


@dataclass(frozen=True)
class Command:
    argument: str
    about: str
    run: Callable[["Session", str], Awaitable[None]]


async def _rate(rating: Literal["up", "down"], session: "Session", correction: str) -> None:
    if session.last_turn is None:
        raise BadInput("There is no reply to rate yet. Say something first.")
    store = session.store
    with store.db.transaction():
        event = store.turns.rate(session.last_turn, rating, correction or None)
        if correction and not session.typed:
            store.unheard.skip(event.id)
    review_rating(store, session.last_turn)
    then = f" {Complaints(store).what_next(session.last_turn)}" if rating == "down" else ""
    tell(f"Recorded.{then}")


async def _rules(session: "Session", words: str) -> None:
    show(rule_commands.obey(session.store, words, typed=session.typed).text)


async def _attach(session: "Session", path: str) -> None:
    if not path:
        raise BadInput("Name the file, as in /attach notes.md.")
    files = [*session.files, Path(path.strip("'\""))]
    read_files(files)
    session.files = files
    tell(f"{files[-1].name} goes with your next message.")


async def _stop(session: "Session", _: str) -> None:
    if not await session.client.stop(session.conversation):
        tell("No turn is being answered.")


async def _conversations(session: "Session", _: str) -> None:
    names = dict.fromkeys([session.conversation, *await session.client.conversations()])
    show("\n".join(f"{'*' if name == session.conversation else ' '} {name}" for name in names))


async def _switch(session: "Session", name: str) -> None:
    if not name:
        raise BadInput("Name the conversation, as in /switch travel. /conversations lists them.")
    session.enter(name)
    tell(f"Now in {name}{'' if session.last_turn else ', a new conversation'}.")


async def _fork(session: "Session", name: str) -> None:
    session.enter(await session.client.fork(session.conversation, name=name or None))
    tell(f"Now in {session.conversation}, a fork.")


async def _changes(_session: "Session", _: str) -> None:
    changes()


async def _show(session: "Session", change_id: str) -> None:
    if not change_id:
        raise BadInput("Give the change's id. /changes lists them.")
    report_change(session.store, session.store.changes.get(change_id), as_json=False)


async def _decide(approve: bool, session: "Session", wanted: str) -> None:
    chosen = [each for each in session.offered if wanted in ("", each.id)]
    if len(chosen) != 1:
        waiting = ", ".join(each.id for each in session.offered)
        raise BadInput(f"Name one of these: {waiting}." if waiting else "Nothing waits for your approval.")
    [approval] = chosen
    if turn := await (session.client.approve if approve else session.client.reject)(approval):
        await session.show(turn)
    else:
        change = session.store.changes.get(approval.id)
        tell(f"{change.id} is {change.state}. {change.reason}")


async def _undo(session: "Session", change_id: str) -> None:
    show((await session.client.undo(change_id or None)).summary)


async def _help(_session: "Session", _: str) -> None:
    show(table((f"/{name} {each.argument}", each.about) for name, each in COMMANDS.items()))
    show("Alt-Enter starts a new line, Ctrl-C stops a reply, and Ctrl-D leaves.")


async def _quit(_session: "Session", _: str) -> None:
    raise Leave


COMMANDS = {
    "good": Command("", "Rate the last reply up.", partial(_rate, "up")),
    "bad": Command("[CORRECTION]", "Rate it down.", partial(_rate, "down")),
    "rules": Command("[VERB …]", "List your rules, or add, edit, remove or confirm one.", _rules),
    "attach": Command("FILE", "Send a file with the next message.", _attach),
    "stop": Command("", "End a turn that was started elsewhere.", _stop),
    "conversations": Command("", "List the conversations.", _conversations),
    "switch": Command("NAME", "Go to another conversation, or start one.", _switch),
    "fork": Command("[NAME]", "Go on in a copy of this conversation.", _fork),
    "changes": Command("", "List the changes to the agent.", _changes),
    "show": Command("ID", "Read one.", _show),
    "approve": Command("[ID]", "Approve what waits for you.", partial(_decide, True)),
    "reject": Command("[ID]", "Turn it down.", partial(_decide, False)),
    "undo": Command("[ID]", "Undo one change, by default the newest. Later ones stay.", _undo),
    "help": Command("", "This list.", _help),
    "quit": Command("", "Leave.", _quit),
}
