"""Describes and logs the channels' exceptions with secrets masked: a library's text may hold a token, as in a URL."""

import contextlib
import logging
from collections.abc import Iterator

from pawl.base.errors import PawlError
from pawl.base.wording import excerpt
from pawl.store.store import Store

log = logging.getLogger(__name__)

MAX_CHARS = 500


def describe(store: Store, error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    text = (
        str(error) if isinstance(error, PawlError) else f"{type(error).__name__}: {error}".removesuffix(": ")
    )
    # Before it is cut, or half of a secret could be left.
    scrubbed = store.vault.scrub(text.encode(errors="replace").decode())
    return " ".join(excerpt(scrubbed, MAX_CHARS).split())


@contextlib.contextmanager
def surviving(store: Store) -> Iterator[None]:
    """Log an exception and carry on. For a step that the channels' polling loop will repeat."""
    try:
        yield
    except Exception as error:
        try:
            why = describe(store, error)
        except Exception:  # With the store in trouble, the text cannot be scrubbed.
            why = type(error).__name__
        log.warning("The channels will try again: %s", why)
