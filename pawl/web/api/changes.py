"""Changes, and the versions that they make."""

import asyncio
from typing import Annotated

from fastapi import Query
from pydantic import Field

from pawl.base.errors import BadInput
from pawl.store.changes.change import Claim
from pawl.store.changes.states import State
from pawl.store.changes.weaknesses import Surface
from pawl.store.conversations.turns import MAX_MESSAGE_CHARS
from pawl.views import View, changes, scores, versions
from pawl.web.api.inputs import Body, Count, Hash, Limit, Name
from pawl.web.api.routing import api_router
from pawl.web.service import Agent

router = api_router()


class RolledBack(View):
    version: str
    replaced: str
    undone: list[str] = Field(description="The changes that are no longer in force.")


class NewChange(Body):
    goal: str = Field(
        default="", max_length=MAX_MESSAGE_CHARS, description="By default, the cases that fail."
    )
    suites: list[Name] = Field(default=[], max_length=50)
    tags: list[Name] = Field(default=[], max_length=50)
    claim: Claim = "better"
    surface: Surface | None = Field(default=None, description="By default, the proposer chooses.")


class ChangeApproval(Body):
    candidate: Hash = Field(description="The hash of the candidate that you read, or its start.")
    despite_harm: bool = Field(
        default=False, description="Adopt it although its `harm_check` has found harm."
    )


class Rollback(Body):
    version: Hash | None = Field(default=None, description="By default, the newest change is undone.")
    only: Name | None = Field(default=None, description="In place of `version`: the one change to undo.")
    if_live: Hash | None = Field(default=None, description="Refuse unless this is the live version.")


@router.get("/changes")
def list_changes(
    agent: Agent,
    state: Annotated[list[State], Query(default_factory=list, max_length=20)],
    before: Count | None = None,
    limit: Limit = 50,
) -> changes.ChangePage:
    return changes.page(agent.store, state, before, limit)


@router.post("/changes", status_code=202)
async def start_change(agent: Agent, body: NewChange) -> changes.Change:
    """As `pawl improve --no-wait`."""
    change = await agent.changes.improve(body.goal, body.suites, body.tags, body.claim, surface=body.surface)
    return changes.whole(agent.store, change)


@router.get("/changes/{change}")
def get_change(agent: Agent, change: str) -> changes.Change:
    return changes.whole(agent.store, agent.changes.get(change))


@router.post("/changes/{change}/approve")
async def approve_change(agent: Agent, change: str, body: ChangeApproval) -> changes.Change:
    """An open change is adopted a moment later, and an inconclusive one once its `harm_check` has found nothing."""
    return changes.whole(agent.store, await agent.changes.approve(change, body.candidate, body.despite_harm))


@router.post("/changes/{change}/reject")
async def reject_change(agent: Agent, change: str) -> changes.Change:
    """For one that is in its canary, waits for approval, or is inconclusive."""
    return changes.whole(agent.store, await agent.changes.close(change, "rejected"))


@router.post("/changes/{change}/cancel")
async def cancel_change(agent: Agent, change: str) -> changes.Change:
    """At any step before its adoption."""
    return changes.whole(agent.store, await agent.changes.close(change, "cancelled"))


@router.get("/versions")
def list_versions(agent: Agent) -> list[versions.Version]:
    """Oldest first, with the candidates that were never adopted."""
    return versions.candidates(agent.store)


@router.get("/versions/{old}/diff/{new}")
def get_diff(agent: Agent, old: str, new: str) -> versions.Diff:
    return versions.diff(agent.store, agent.changes.version(old), agent.changes.version(new))


@router.get("/trend")
def get_trend(agent: Agent, limit: Annotated[int, Query(ge=1, le=100)] = 12) -> list[scores.Measured]:
    """Score and cost of the newest versions in force, each beside its parent on the same cases."""
    return scores.trend(agent.store, limit)


@router.post("/rollback")
async def roll_back(agent: Agent, body: Rollback) -> RolledBack:
    """Restore a formerly adopted version, or undo `only` one change and keep the later ones. A conflict is a 409."""
    if body.only is None:
        return RolledBack.from_fields(
            await asyncio.to_thread(agent.changes.roll_back, body.version, body.if_live)
        )
    if body.version:
        raise BadInput("Give a `version` to go back to, or `only` one change to undo, but not both.")
    return RolledBack.from_fields(await agent.changes.undo(body.only, body.if_live))
