"""Prints what the owner has not seen yet: rules that were kept, and notices."""

from collections.abc import Sequence

from pawl.cli.output import tell
from pawl.service.rules import made_by, untold, wait_for_reading
from pawl.store.memory import rules
from pawl.store.memory.rule_commands import IN_SHELL
from pawl.store.store import Store


def tell_kept(store: Store, found: Sequence[rules.Rule], command: str = IN_SHELL) -> None:
    for rule in found:
        tell(store.rules.line(rule, command))
    store.rules.mark_told(found)


async def tell_reading(store: Store, turn: str, *, rated: bool) -> None:
    """Wait for the rule reader, and print this turn's new rules, even if an open chat has shown them first."""
    await wait_for_reading(store, turn)
    tell_kept(store, [each for each in made_by(store, turn) if each.source and each.source.rated == rated])


def tell_news(store: Store, command: str = IN_SHELL) -> None:
    tell_kept(store, untold(store), command)
    for text in store.notices.take_unseen():
        tell(f"Notice: {text}")
