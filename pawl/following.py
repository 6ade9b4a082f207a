"""Watching, on the terminal, a change that a command has just started."""

from pawl.console import tell
from pawl.operations import Agent
from pawl.reports import narrator
from substrate.changes import Change


async def follow_change(agent: Agent, change: Change) -> Change:
    """Returns it once it has ended or waits."""
    tell(f"Started {change.id}. It goes on if you leave; `pawl cancel {change.id}` stops it.")
    return await agent.wait_for_change(change.id, narrator())
