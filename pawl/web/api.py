"""The HTTP API, version 1. After any edit, write docs/openapi.json again as docs/developing.md says."""

import asyncio
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Path, Query, Response
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field

from pawl.base import trees
from pawl.base.errors import BadInput
from pawl.service import rules
from pawl.store.changes.adoption import SHORTEST_HASH
from pawl.store.changes.change import Claim
from pawl.store.changes.complaints import MAX_TURNS, Complaints
from pawl.store.changes.states import State
from pawl.store.conversations.forks import Conversations
from pawl.store.conversations.turns import MAX_MESSAGE_CHARS, MAX_NAME_CHARS
from pawl.store.memory.notes import MAX_NOTE_CHARS
from pawl.store.memory.rules import MAX_RULE_CHARS
from pawl.views import View, changes, routines, status, suites, turns, versions, weaknesses
from pawl.web import updates
from pawl.web.failures import refused_as
from pawl.web.service import Service

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARS)]
Text = Annotated[str, Field(min_length=1, max_length=MAX_MESSAGE_CHARS)]
Hash = Annotated[str, Field(pattern=rf"^[0-9a-f]{{{SHORTEST_HASH},64}}$")]
Count = Annotated[int, Field(ge=0, le=2**31 - 1)]
Limit = Annotated[int, Query(ge=1, le=200)]
NoteId = Annotated[int, Path(ge=1, le=2**31 - 1)]
RuleId = NoteId


class Error(View):
    error: str = Field(description="The cause and the remedy.")


class RolledBack(View):
    version: str
    replaced: str
    undone: list[str] = Field(description="The changes that are no longer in force.")


class Body(BaseModel, frozen=True, extra="forbid"):
    pass


class NewChange(Body):
    goal: str = Field(
        default="", max_length=MAX_MESSAGE_CHARS, description="By default, the cases that fail."
    )
    suites: list[Name] = Field(default=[], max_length=50)
    tags: list[Name] = Field(default=[], max_length=50)
    claim: Claim = "better"


class ChangeApproval(Body):
    candidate: Hash = Field(description="The hash of the candidate that you read, or its start.")
    despite_harm: bool = Field(
        default=False, description="Adopt it although its `harm_check` has found harm."
    )


class ActionApproval(Body):
    digest: Hash = Field(description="The digest of the call that you read, or its start.")


class Rollback(Body):
    version: Hash | None = Field(default=None, description="By default, the newest change is undone.")
    only: Name | None = Field(default=None, description="In place of `version`: the one change to undo.")
    if_live: Hash | None = Field(default=None, description="Refuse unless this is the live version.")


class Message(Body):
    text: Text
    conversation: Name = "main"
    message_id: Name | None = Field(default=None, description="A repeated one returns the first turn.")
    typed_chars: Count | None = Field(
        default=None, description="If only the text's start is the owner's own words. The rest makes no rule."
    )


class Feedback(Body):
    rating: Literal["up", "down"]
    correction: Text | None = None


class Complaint(Body):
    turns: list[Name] = Field(min_length=1, max_length=MAX_TURNS)


class Review(Body):
    decision: Literal["accept", "drop"]
    ids: list[Name] = Field(min_length=1, max_length=500, description="Of written cases, or of families.")


class Reviewed(View):
    cases: list[str]


class NoteText(Body):
    text: str = Field(min_length=1, max_length=MAX_NOTE_CHARS)


class RuleText(Body):
    text: str = Field(min_length=1, max_length=MAX_RULE_CHARS)


_FAILURES: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "model": Error,
        "description": "400 or 422: bad input. 401: no token. 403: another host or origin. "
        "404: there is no such thing. 409: its state does not allow that. 413: too large.",
    },
    503: {"model": Error, "description": "Something that Pawl needs is not running."},
}
# The guard checks the token. This dependency only puts it in the OpenAPI file.
_TOKEN = HTTPBearer(scheme_name="OwnerToken", description="owner.token in PAWL_HOME.", auto_error=False)
router = APIRouter(prefix="/api/v1", responses=_FAILURES, dependencies=[Depends(_TOKEN)])


@router.get("/status")
def get_status(service: Service) -> status.Status:
    """The live version, health, today's spend and the error budget."""
    return status.status(service.store, service.settings)


@router.get("/changes")
def list_changes(
    service: Service,
    state: Annotated[list[State], Query(default_factory=list, max_length=20)],
    before: Count | None = None,
    limit: Limit = 50,
) -> changes.ChangePage:
    return changes.page(service.store, state, before, limit)


@router.post("/changes", status_code=202)
async def start_change(service: Service, body: NewChange) -> changes.Change:
    """As `pawl improve --no-wait`."""
    return changes.whole(service.store, await service.improve(body.goal, body.suites, body.tags, body.claim))


@router.get("/changes/{change}")
def get_change(service: Service, change: str) -> changes.Change:
    return changes.whole(service.store, service.change(change))


@router.post("/changes/{change}/approve")
async def approve_change(service: Service, change: str, body: ChangeApproval) -> changes.Change:
    """An open change is adopted a moment later, and an inconclusive one once its `harm_check` has found nothing."""
    return changes.whole(service.store, await service.approve(change, body.candidate, body.despite_harm))


@router.post("/changes/{change}/reject")
async def reject_change(service: Service, change: str) -> changes.Change:
    """For one that is in its canary, waits for approval, or is inconclusive."""
    return changes.whole(service.store, await service.close(change, "rejected"))


@router.post("/changes/{change}/cancel")
async def cancel_change(service: Service, change: str) -> changes.Change:
    """At any step before its adoption."""
    return changes.whole(service.store, await service.close(change, "cancelled"))


@router.get("/versions")
def list_versions(service: Service) -> list[versions.Version]:
    """Oldest first, with the candidates that were never adopted."""
    live, inherited = service.store.incumbent(), service.store.inherited_versions()
    return [versions.version(each, live, inherited) for each in service.store.versions.candidates()]


@router.get("/versions/{old}/diff/{new}")
def get_diff(service: Service, old: str, new: str) -> versions.Diff:
    old, new, tree = service.version(old), service.version(new), service.store.versions.tree
    return versions.Diff(old=old, new=new, diff=trees.diff(tree(old), tree(new)))


@router.get("/trend")
def get_trend(service: Service, limit: Annotated[int, Query(ge=1, le=100)] = 12) -> list[versions.Measured]:
    """Score and cost of the newest versions in force, each beside its parent on the same cases."""
    return versions.trend(service.store, limit)


@router.post("/rollback")
async def roll_back(service: Service, body: Rollback) -> RolledBack:
    """Restore a formerly adopted version, or undo `only` one change and keep the later ones. A conflict is a 409."""
    if body.only is None:
        return RolledBack.from_fields(await asyncio.to_thread(service.roll_back, body.version, body.if_live))
    if body.version:
        raise BadInput("Give a `version` to go back to, or `only` one change to undo, but not both.")
    return RolledBack.from_fields(await service.undo(body.only, body.if_live))


@router.get("/conversations")
def list_conversations(service: Service) -> list[turns.Conversation]:
    """The one that was last active comes first."""
    return [turns.Conversation.from_fields(each) for each in Conversations(service.store).all()]


@router.get("/turns")
def list_turns(
    service: Service, conversation: Name = "main", before: Count | None = None, limit: Limit = 50
) -> turns.TurnPage:
    return turns.page(service.store, conversation, before, limit)


@router.post("/turns", status_code=202)
async def send_message(service: Service, body: Message) -> turns.Turn:
    """It returns once the message is stored."""
    return get_turn(
        service, await service.say(body.conversation, body.text, body.message_id, body.typed_chars)
    )


@router.get("/turns/{turn}")
def get_turn(service: Service, turn: str) -> turns.Turn:
    return turns.turns(service.store, [service.message(turn)])[0]


@router.get("/turns/{turn}/trace")
def get_trace(service: Service, turn: str) -> turns.Trace:
    return turns.trace(service.store, service.message(turn))


@router.get("/turns/{turn}/events", response_class=Response, responses={200: updates.DESCRIPTION})
def follow_turn(service: Service, turn: str) -> Response:
    """Server-sent events from the turn's start: `draft`, `tool_call`, `tool_result`, and last `reply`."""
    return updates.follow(service, turn)


@router.post("/turns/{turn}/feedback")
def give_feedback(service: Service, turn: str, body: Feedback) -> turns.Turn:
    service.rate(turn, body.rating, body.correction)
    return get_turn(service, turn)


@router.post("/turns/{turn}/stop")
def stop_turn(service: Service, turn: str) -> turns.Turn:
    service.stop(turn)
    return get_turn(service, turn)


@router.get("/actions")
def list_actions(service: Service) -> list[status.Action]:
    """The tool calls that wait for the owner, oldest first."""
    return status.pending_actions(service.store)


@router.post("/actions/{action}/approve")
async def approve_action(service: Service, action: str, body: ActionApproval) -> status.Action:
    return status.action(await service.decide(action, True, body.digest))


@router.post("/actions/{action}/reject")
async def reject_action(service: Service, action: str) -> status.Action:
    return status.action(await service.decide(action, False, None))


@router.get("/suites")
def list_suites(service: Service) -> list[suites.SuiteSummary]:
    return suites.summaries(service.catalogue)


@router.get("/suites/{name}")
async def get_suite(service: Service, name: str) -> suites.Suite:
    with refused_as(404):
        service.catalogue.resolve([name])
    return await suites.whole(service.catalogue, name)


@router.get("/weaknesses")
def list_weaknesses(service: Service, dismissed: bool = False) -> list[changes.Weakness]:
    """The most worth fixing first."""
    return [*weaknesses.ranked(service.store, service.settings.gate, dismissed)]


@router.post("/weaknesses/{weakness}/fix", status_code=202)
async def fix_weakness(service: Service, weakness: str) -> weaknesses.Campaign:
    """As `pawl improve --weakness ID --no-wait`."""
    return weaknesses.campaign(await service.fix(weakness))


@router.post("/weaknesses/{weakness}/dismiss", status_code=204)
def dismiss_weakness(service: Service, weakness: str) -> None:
    service.dismiss(weakness)


@router.post("/weaknesses/{weakness}/restore", status_code=204)
def restore_weakness(service: Service, weakness: str) -> None:
    service.restore(weakness)


@router.get("/campaigns/{campaign}")
def get_campaign(service: Service, campaign: str) -> weaknesses.Campaign:
    return weaknesses.campaign(service.campaign(campaign))


@router.post("/campaigns/{campaign}/stop")
async def stop_campaign(service: Service, campaign: str) -> weaknesses.Campaign:
    """A change in hand that has not passed the gate is cancelled."""
    return weaknesses.campaign(await service.stop_campaign(campaign))


@router.get("/case-requests")
def list_case_requests(service: Service) -> list[suites.CaseRequest]:
    """Oldest first."""
    return [suites.CaseRequest.from_fields(each) for each in Complaints(service.store).all()]


@router.post("/case-requests", status_code=202)
async def write_cases(service: Service, body: Complaint) -> suites.CaseRequest:
    """As `pawl suite write --no-wait`: have a suite written from turns that went wrong."""
    return suites.CaseRequest.from_fields(await service.write_cases(body.turns))


@router.get("/suggested-cases")
def list_suggested_cases(service: Service) -> list[suites.WrittenCase]:
    """The agent's own word, unverified. None is in a suite until it is accepted."""
    return suites.suggested(service.store)


@router.post("/case-reviews")
def review_cases(service: Service, body: Review) -> Reviewed:
    """As `pawl suite review`. If one id is unknown, nothing is done."""
    return Reviewed(cases=service.review(body.ids, body.decision))


@router.get("/tasks")
def list_tasks(service: Service) -> list[routines.Task]:
    """Scheduled tasks, oldest first."""
    return [routines.task(each) for each in service.store.tasks.all()]


@router.post("/tasks/{task}/run", status_code=202)
async def run_task(service: Service, task: str) -> routines.Task:
    """Now, besides its own times."""
    return routines.task(await service.run_task(task))


@router.post("/tasks/{task}/cancel")
async def cancel_task(service: Service, task: str) -> routines.Task:
    return routines.task(await service.cancel_task(task))


@router.get("/rules")
def list_rules(service: Service, everything: Annotated[bool, Query(alias="all")] = False) -> list[rules.Rule]:
    """Those in force, oldest first. With `all`, the offered and the replaced ones too."""
    return rules.listed(service.store, everything=everything)


@router.post("/rules", status_code=201)
def add_rule(service: Service, body: RuleText) -> rules.Rule:
    """It is in force at once. An older one that it contradicts is replaced a moment later."""
    return rules.view(service.store.rules.add(body.text))


@router.put("/rules/{rule}")
def edit_rule(service: Service, rule: RuleId, body: RuleText) -> rules.Rule:
    return rules.view(service.edit_rule(rule, body.text))


@router.post("/rules/{rule}/confirm")
def confirm_rule(service: Service, rule: RuleId) -> rules.Rule:
    """Put one that was offered, or replaced, in force."""
    return rules.view(service.confirm_rule(rule))


@router.delete("/rules/{rule}", status_code=204)
def remove_rule(service: Service, rule: RuleId) -> None:
    service.remove_rule(rule)


@router.get("/notes")
def list_notes(
    service: Service,
    person: Name = "owner",
    search: Annotated[str, Query(max_length=MAX_NOTE_CHARS)] = "",
    skip: Count = 0,
    limit: Limit = 50,
) -> routines.NotePage:
    """What the agent remembers."""
    return routines.notes(service.memory(person), search, skip, limit)


@router.post("/notes", status_code=201)
def add_note(service: Service, body: NoteText, person: Name = "owner") -> routines.Note:
    return routines.note(service.write_note(person, body.text))


@router.put("/notes/{note}")
def edit_note(
    service: Service, note: NoteId, body: NoteText, person: Name = "owner", if_version: Count | None = None
) -> routines.Note:
    return routines.note(service.write_note(person, body.text, note, if_version))


@router.delete("/notes/{note}", status_code=204)
def forget_note(
    service: Service, note: NoteId, person: Name = "owner", if_version: Count | None = None
) -> None:
    """The record still shows what it said."""
    service.forget_note(person, note, if_version)
