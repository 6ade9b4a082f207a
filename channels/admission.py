"""Who a sender is to the agent, and so which rights, memory and conversation their message has."""

import re
from dataclasses import dataclass

from channels.transport import Incoming, Traits
from substrate.channels import Channel
from substrate.encoding import canonical, digest
from substrate.people import Sender, guest


@dataclass(frozen=True)
class Standing:
    sender: Sender
    conversation: str
    is_owner: bool
    """True in a group too, where `sender` is a guest."""


def is_checked(traits: Traits, incoming: Incoming) -> bool:
    return traits.authenticates or incoming.attested


def may_be_forged(channel: Channel, traits: Traits, incoming: Incoming) -> bool:
    """It bears the owner's name, and nothing shows that it is theirs."""
    member = channel.members.get(incoming.sender)
    return (
        member is not None
        and member.role == "owner"
        and not (member.trust_name or is_checked(traits, incoming))
    )


def standing(channel: Channel, traits: Traits, incoming: Incoming) -> Standing | None:
    """None for a stranger to a channel that is closed, and for one who may be passing for the owner."""
    member = channel.members.get(incoming.sender)
    if (member is None and not channel.open) or may_be_forged(channel, traits, incoming):
        return None
    is_owner = member is not None and member.role == "owner"
    if is_owner and incoming.private:
        sender = Sender(verified=traits.authenticates)
    else:
        # Others read along in a group, so nobody has there what they told the agent in private.
        group = None if incoming.private else incoming.chat
        readable = re.sub(r"[^\w.@+-]", "_", incoming.sender)[:40]
        sender = guest(f"{channel.name}:{readable}:{_tag(channel.kind, incoming.sender, group)}")
    tag = _tag(channel.kind, incoming.chat, incoming.sender, sender.person)
    return Standing(sender, f"{channel.name}:{sender.role}:{tag}", is_owner)


def _tag(*facts: str | None) -> str:
    """Long enough that nobody can choose a name which gets another's."""
    return digest(canonical(facts))[:20]
