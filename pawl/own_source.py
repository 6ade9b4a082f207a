"""`pawl improve --own-source`."""

from pathlib import Path

from pawl.following import follow_change
from pawl.operations import Agent
from substrate.changes import Change
from substrate.own_source import proposals
from substrate.store import Store
from workers.settings import load_settings


async def improve_own_source(store: Store, goal: str, source: Path | None, *, wait: bool) -> Change:
    policy = load_settings(store.home).policy
    proposals.terms(policy)  # A closed source is the first thing to tell, whether Pawl runs or not.
    agent = await Agent.connect(store)
    change = proposals.request(store, policy, goal, source)
    await agent.control.enqueue_change(change.id)
    return await follow_change(agent, change) if wait else change
