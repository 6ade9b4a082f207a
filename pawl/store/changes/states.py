"""The state machine of a change: its states, its steps, what it can wait for, and which moves are allowed."""

from typing import Literal

State = Literal[
    "running",
    "canary",
    "awaiting_approval",
    "adopted",
    "rejected",
    "inconclusive",
    "rolled_back",
    "cancelled",
    "failed",
]
Step = Literal["queued", "propose", "build", "test", "shadow", "canary", "approval", "adopt"]
Verdict = Literal["better", "worse", "inconclusive"]

OPEN: tuple[State, ...] = ("running", "canary", "awaiting_approval")
UNDECIDED: tuple[State, ...] = ("canary", "awaiting_approval", "inconclusive")

Wait = Literal["resume", "initiative", "queue", "daily_cap", "change_cap", "outage"]
"""What a paused change waits for: `pawl resume`; the loop's budget or quiet hours; the change that took its place;
room under the day's spend cap or under its own; or the end of an outage."""

_WITHOUT_ADOPTION: tuple[State, ...] = ("rejected", "inconclusive", "rolled_back", "cancelled", "failed")
MOVES: dict[State, tuple[State, ...]] = {
    "running": ("canary", "awaiting_approval", "adopted", *_WITHOUT_ADOPTION),
    # These two are adopted by way of `running`, where the approval and the base are checked once more.
    "canary": ("running", "awaiting_approval", *_WITHOUT_ADOPTION),
    "awaiting_approval": ("running", "canary", *_WITHOUT_ADOPTION),
    "inconclusive": ("adopted", "rejected"),  # By the owner's decision.
    "adopted": ("rolled_back",),
    "rolled_back": ("adopted",),  # When a version that holds it is restored.
    "rejected": (),
    "cancelled": (),
    "failed": (),
}


def check_move(before: State, after: State) -> None:
    if after != before and after not in MOVES[before]:
        raise ValueError(f"A change cannot go from {before} to {after}.")
