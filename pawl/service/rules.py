"""A rule as the commands, the client, the API and the pages show it, and waiting for the reader that makes one."""

import asyncio
import time
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import TypeAdapter

from pawl.base.errors import BadInput
from pawl.settings.loading import load_settings
from pawl.store.memory import rules
from pawl.store.processes import running
from pawl.store.record.events.memory import RuleState
from pawl.store.store import Store

LOOK_SECONDS = 0.05


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A standing instruction or fact, in the owner's words. Only one that is `kept` is in force."""

    id: int
    text: str
    state: RuleState
    said_at: datetime
    conversation: str | None
    turn: str | None
    """The turn whose message or correction it came from. None if it was added by hand."""
    request: str
    """The owner's request that it was about."""
    example: str
    """A reply to that request which the owner let stand."""
    replaced_by: int | None


def view(rule: rules.Rule) -> Rule:
    source = rule.source
    same = rule.model_dump(include={"id", "text", "state", "said_at", "request", "example", "replaced_by"})
    return Rule(
        **same, conversation=source.conversation if source else None, turn=source.turn if source else None
    )


def as_json(shown: Rule | list[Rule]) -> Any:
    return TypeAdapter[Any](Rule | list[Rule]).dump_python(shown, mode="json")


def listed(store: Store, *, everything: bool = False) -> list[Rule]:
    """Oldest first: those in force, and with `everything` the offered and the replaced ones too."""
    found = store.rules.all() if everything else store.rules.in_force()
    return [view(each) for each in found if each.state != "removed"]


def made_by(store: Store, turn: str) -> list[rules.Rule]:
    return [each for each in store.rules.of_turn(turn) if each.state in ("kept", "offered")]


async def wait_for_reading(store: Store, turn: str | None = None) -> None:
    """Wait until this turn, or all, has been read for rules. Returns at once if Pawl is down or the reader fails."""
    if store.unheard.is_expected(turn):
        deadline = time.monotonic() + _patience(store)
        while time.monotonic() < deadline and store.unheard.is_expected(turn) and running(store.home):
            await asyncio.sleep(LOOK_SECONDS)


def _patience(store: Store) -> float:
    if (services := running(store.home)) is None:
        return 0
    # `pawl up` may have been given the embedded model in an environment that this process does not have.
    as_running = {"model": "local"} if "model" in services.by_name else {}
    try:
        return load_settings(store.home).model_copy(update=as_running).reading_seconds
    except BadInput:  # Rules and ratings have to work whatever is wrong with the settings.
        return 0


def untold(store: Store) -> list[rules.Rule]:
    """The rules that the owner has not been told of, once their turn has its reply, which may be due in a channel."""
    if not (found := store.rules.untold()):
        return []
    unanswered = {turn for _, turn in store.turns.unanswered()}
    return [each for each in found if not (each.source and each.source.turn in unanswered)]
