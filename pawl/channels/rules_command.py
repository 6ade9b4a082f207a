"""`/rules` in a channel. Pawl answers it itself, without the harness or a model."""

import re

from pawl.base.errors import BadInput
from pawl.channels.transport import Message
from pawl.store.conversations.people import Address
from pawl.store.db import collections
from pawl.store.db.documents import Documents
from pawl.store.memory.rule_commands import IN_CHAT, obey
from pawl.store.memory.rules import DELIVERY
from pawl.store.store import Store

NOT_HERE = "Only the owner can use /rules, in a private chat on a service that verifies who they are."
_COMMAND = re.compile(r"(?:(?i:subject): [^\n]*\n\n)?/rules(?:@\w+)?(?:\s+(.*))?", re.DOTALL)


def command_in(message: Message) -> str | None:
    """What follows `/rules`, if that is the message. One that was forwarded or quoted is no command."""
    found = message.typed_chars is None and _COMMAND.fullmatch(message.text.strip())
    return found[1] or "" if found else None


class RuleCommands:
    def __init__(self, store: Store) -> None:
        self._store, self._asked_in = (
            store,
            Documents(store.db, None, collections.RULES_FROM_CHANNELS, Address),
        )

    def answer(self, words: str, address: Address, arrival: str) -> None:
        """Run the command, which must be the verified owner's. The answer is sent only while the chat is theirs."""
        try:
            answer = obey(self._store, words)
        except BadInput as error:
            text = str(error)
        else:
            text = answer.text
            if answer.compared:
                self._asked_in.put(str(answer.compared.id), address)
        self._store.outbox.put(address, text, f"{DELIVERY}{arrival}")

    def tell_replacements(self) -> None:
        """Once the reader has compared a rule that was given in a chat, say there if it replaced another."""
        store = self._store
        for number, address in self._asked_in.all().items():
            with store.db.transaction():
                if any(each.rule == int(number) for each in store.unheard.all()):
                    continue
                for rule in (each for each in store.rules.untold() if each.id == int(number)):
                    key = f"{DELIVERY}{rule.id}:{rule.revision}"
                    store.outbox.put(address, store.rules.line(rule, IN_CHAT), key)
                    store.rules.mark_told([rule])
                self._asked_in.remove(number)
