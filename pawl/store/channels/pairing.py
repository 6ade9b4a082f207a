"""Pairing: links an account on a chat service to the owner or to an invited guest, by a one-time code."""

import hmac
import secrets
from datetime import UTC, datetime, timedelta

from pydantic import AwareDatetime, BaseModel

from pawl.base.errors import BadInput
from pawl.store.channels.registry import Channels, Member, Role
from pawl.store.db import collections
from pawl.store.db.documents import Documents
from pawl.store.store import Store

CODE_LASTS = timedelta(minutes=15)
MAX_GUESSES = 10
CHECKS = "Mail must pass DMARC, and on IRC you must be logged in to an account."
_ALPHABET = "23456789ABCDEFGHJKMNPQRSTUVWXYZ"
"""The characters of a code, without those that look alike."""


class Invitation(BaseModel, frozen=True):
    code_digest: str
    role: Role
    expires_at: AwareDatetime
    trust_name: bool = False
    guesses: int = 0


def unchecked(channel: str) -> str:
    return (
        "No server has checked that name, so anyone could use it to reach the owner's shell and memory. "
        f"{CHECKS} To take the risk, run `pawl channel pair {channel} --trust-name`."
    )


class Pairing:
    def __init__(self, store: Store, channel: str) -> None:
        self._store, self._channels, self._name = store, Channels(store), channel
        self._invitations = Documents(store.db, None, collections.INVITATIONS, Invitation)

    def invite(self, role: Role, *, trust_name: bool = False) -> str:
        """Make a pairing code that works once. It replaces any earlier one."""
        self._channels.get(self._name)
        code = "-".join("".join(secrets.choice(_ALPHABET) for _ in range(4)) for _ in range(2))
        expires_at = datetime.now(UTC) + CODE_LASTS
        self._invitations.put(
            self._name,
            Invitation(
                code_digest=self._digest(code), role=role, expires_at=expires_at, trust_name=trust_name
            ),
        )
        return code

    def withdraw(self) -> None:
        self._invitations.remove(self._name)

    def redeem(self, code: str, sender: str, chat: str | None, *, checked: bool) -> Role | None:
        """The role that the sender now has, if the code is good. `chat` is None in a group.

        `checked` is whether the service vouches for `sender`. Raises `BadInput` if only that is lacking.
        """
        with self._store.db.transaction():
            invitation = self._invitations.get(self._name)
            if invitation is None or invitation.expires_at <= datetime.now(UTC):
                return None
            if hmac.compare_digest(invitation.code_digest, self._digest(code)):
                if chat is None:
                    self._void("it was sent in a group, where others could read it")
                    return None
                if invitation.role == "owner" and not (checked or invitation.trust_name):
                    raise BadInput(f"{sender} is not paired with {self._name}. {unchecked(self._name)}")
                self.withdraw()
                self.admit(sender, invitation.role, chat, trust_name=invitation.trust_name)
                return invitation.role
            self._invitations.put(
                self._name, invitation.model_copy(update={"guesses": invitation.guesses + 1})
            )
            if invitation.guesses + 1 >= MAX_GUESSES:
                self._void(f"{MAX_GUESSES} wrong codes were tried")
        return None

    def admit(self, sender: str, role: Role, chat: str | None = None, *, trust_name: bool = False) -> None:
        if not sender.strip():
            raise BadInput("The sender is empty. Give their id on the service, or pair them with a code.")
        with self._store.db.transaction():
            members = self._channels.get(self._name).members
            chat = chat or (members[sender].chat if sender in members else None)
            member = Member(role=role, chat=chat, since=datetime.now(UTC), trust_name=trust_name)
            self._channels.update(self._name, members={**members, sender: member})

    def unpair(self, sender: str | None) -> list[str]:
        """Remove one member, or with None all of them. Returns who was unpaired."""
        with self._store.db.transaction():
            members = self._channels.get(self._name).members
            if sender is not None and sender not in members:
                raise BadInput(
                    f"{sender!r} is not paired with {self._name}. `pawl channel list` shows who is."
                )
            gone = [each for each in members if sender in (None, each)]
            self._channels.update(
                self._name, members={id: each for id, each in members.items() if id not in gone}
            )
            self.withdraw()
        return gone

    def _void(self, why: str) -> None:
        self.withdraw()
        self._store.notices.tell(
            f"The pairing code of {self._name} is void, as {why}. `pawl channel pair {self._name}` makes another."
        )

    def _digest(self, code: str) -> str:
        return hmac.digest(self._store.split_key.encode(), f"pairing {code.upper()}".encode(), "sha256").hex()
