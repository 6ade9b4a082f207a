"""The ids of conversations' workflows. On a Temporal that other users can reach, they give no name away."""

import hmac

from pydantic import BaseModel

from pawl.store.db import collections
from pawl.store.db.documents import Documents
from pawl.store.store import Store

NAMED = "conversation-"
_HIDDEN = "hidden names"


class _Mark(BaseModel, frozen=True):
    pass


def hide_names(store: Store) -> None:
    """Hide names in workflow ids for good. It is stored, so that every client derives the same ids."""
    if not names_are_hidden(store):
        _documents(store).put(_HIDDEN, _Mark())


def names_are_hidden(store: Store) -> bool:
    return _documents(store).get(_HIDDEN) is not None


def conversation_id(store: Store, conversation: str) -> str:
    if not names_are_hidden(store):
        return f"{NAMED}{store.life_id}-{conversation}"
    # Keyed, or a name could be guessed and checked.
    hidden = hmac.digest(store.split_key.encode(), f"workflow of {conversation}".encode(), "sha256")
    return f"chat-{store.life_id}-{hidden[:12].hex()}"


def _documents(store: Store) -> Documents[_Mark]:
    return Documents(store.db, None, collections.TEMPORAL, _Mark)
