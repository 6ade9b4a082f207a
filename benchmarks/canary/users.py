"""Simulated users, and the versions that they meet."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

MESSAGES_A_DAY = 15
TURNS_A_CONVERSATION = 5
TOOL_USE, TOOL_ERRORS = 0.3, 0.1
"""The share of turns that use a tool which the change touched, and of those that leave it in error."""
MISREAD = 0.02
"""How often the next message after an accepted reply looks like a complaint."""


@dataclass(frozen=True)
class Version:
    accept_rate: float = 0.8
    fault_rate: float = 0.01
    cost: float = 1


EQUAL = Version()


@dataclass(frozen=True)
class User:
    rates: float = 1
    """The share of turns that get a thumb."""
    reacts: float = 0
    """The share of rejected replies that are corrected, retried or stopped."""
    moods: float = 0
    """The spread, in log-odds of acceptance, between conversations, and also between weeks."""

    def messages(self, rng: random.Random) -> Iterator[tuple[str, float]]:
        """Each message's conversation, and the mood in which its reply is read."""
        conversation, mood, drift, keeps = 0, rng.gauss(0, self.moods), rng.gauss(0, self.moods), 0.99
        while True:
            if rng.random() < 1 / TURNS_A_CONVERSATION:
                conversation, mood = conversation + 1, rng.gauss(0, self.moods)
            drift = keeps * drift + math.sqrt(1 - keeps**2) * rng.gauss(0, self.moods)
            yield str(conversation), mood + drift

    def meet(self, version: Version, mood: float, rng: random.Random) -> dict[str, Any]:
        """What the substrate would note of the turn."""
        odds = version.accept_rate / (1 - version.accept_rate) * math.exp(mood)
        accepted = rng.random() < odds / (1 + odds)
        reacted = self.reacts and rng.random() < (MISREAD if accepted else self.reacts)
        return {
            "rating": ("up" if accepted else "down") if rng.random() < self.rates else None,
            "reaction": "retry" if reacted else None,
            "tools": {"tool": rng.random() > TOOL_ERRORS} if rng.random() < TOOL_USE else {},
            "effort": round(version.cost * rng.lognormvariate(8, 0.8)),
            "fault": "It crashed." if rng.random() < version.fault_rate else None,
        }
