"""Cases that the agent suggests. Each waits here, in no suite, until the owner accepts or drops it."""

from pydantic import BaseModel

from pawl.base.encoding import canonical, digest
from pawl.base.errors import BadInput
from pawl.store.db import collections
from pawl.store.db.documents import Documents
from pawl.store.store import Store

MAX_WAITING = 20
MAX_INPUT_CHARS = 2000
MAX_TARGET_CHARS = 200


class Suggestion(BaseModel, frozen=True):
    input: str
    target: str
    turn: str


def waiting(store: Store) -> Documents[Suggestion]:
    """The suggestions that wait for the owner. Writes add no event: the tool call that made each is one already."""
    return Documents(store.db, None, collections.SUGGESTED_CASES, Suggestion)


def check(request: str, target: str) -> None:
    if not (0 < len(request.strip()) <= MAX_INPUT_CHARS and 0 < len(target.strip()) <= MAX_TARGET_CHARS):
        raise BadInput(
            f"Give an input of 1 to {MAX_INPUT_CHARS:,} characters, and a target of 1 to {MAX_TARGET_CHARS}."
        )


def suggest(store: Store, request: str, target: str, turn: str) -> None:
    check(request, target)
    request, target = (store.vault.scrub(text.strip()) for text in (request, target))
    documents, name = waiting(store), digest(canonical([request, target]))[:20]
    with store.db.transaction():
        if name in (before := documents.all()):
            return
        if len(before) >= MAX_WAITING:
            raise BadInput(f"{MAX_WAITING} of your cases wait for your owner. Suggest no more for now.")
        documents.put(name, Suggestion(input=request, target=target, turn=turn))
        if not before:
            store.notices.tell("The agent has suggested a case. Accept or drop it with `pawl suite review`.")
