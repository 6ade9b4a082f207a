"""What a new recording is pinned to."""

from activities.proposer_tools import every_proposer_builtin
from runtime.builtin import episode_builtins
from runtime.pins import Pins
from substrate.store import Store


def pins_of_today(store: Store) -> Pins:
    """The seed, the prompts, the date, and every tool that the agent or its proposer can be offered."""
    return Pins.of_today({"agent": episode_builtins(store), "improver.propose": every_proposer_builtin()})
