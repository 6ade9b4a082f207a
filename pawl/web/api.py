"""The HTTP API, version 1. After any edit, write docs/openapi.json again as docs/api.md says."""

import asyncio
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Path, Query, Response
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field

from pawl.base import trees
from pawl.base.errors import BadInput
from pawl.service import rules
from pawl.store.changes.adoption import SHORTEST_HASH
from pawl.store.changes.changes import Claim, State
from pawl.store.changes.complaints import MAX_TURNS, Complaints
from pawl.store.conversations.forks import Conversations
from pawl.store.conversations.turns import MAX_MESSAGE_CHARS, MAX_NAME_CHARS
from pawl.store.memory.notes import MAX_NOTE_CHARS
from pawl.store.memory.rules import MAX_RULE_CHARS
from pawl.views import View, changes, routines, status, suites, turns, versions, weaknesses
from pawl.web import updates
from pawl.web.desk import AtDesk
from pawl.web.failures import refused_as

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
def get_status(desk: AtDesk) -> status.Status:
    """The live version, health, today's spend and the error budget."""
    return status.status(desk.store, desk.settings)


@router.get("/changes")
def list_changes(
    desk: AtDesk,
    state: Annotated[list[State], Query(default_factory=list, max_length=20)],
    before: Count | None = None,
    limit: Limit = 50,
) -> changes.ChangePage:
    return changes.page(desk.store, state, before, limit)


@router.post("/changes", status_code=202)
async def start_change(desk: AtDesk, body: NewChange) -> changes.Change:
    """As `pawl improve --no-wait`."""
    return changes.whole(desk.store, await desk.improve(body.goal, body.suites, body.tags, body.claim))


@router.get("/changes/{change}")
def get_change(desk: AtDesk, change: str) -> changes.Change:
    return changes.whole(desk.store, desk.change(change))


@router.post("/changes/{change}/approve")
async def approve_change(desk: AtDesk, change: str, body: ChangeApproval) -> changes.Change:
    """An open change is adopted a moment later, and an inconclusive one once its `harm_check` has found nothing."""
    return changes.whole(desk.store, await desk.approve(change, body.candidate, body.despite_harm))


@router.post("/changes/{change}/reject")
async def reject_change(desk: AtDesk, change: str) -> changes.Change:
    """For one that is in its canary, waits for approval, or is inconclusive."""
    return changes.whole(desk.store, await desk.close(change, "rejected"))


@router.post("/changes/{change}/cancel")
async def cancel_change(desk: AtDesk, change: str) -> changes.Change:
    """At any step before its adoption."""
    return changes.whole(desk.store, await desk.close(change, "cancelled"))


@router.get("/versions")
def list_versions(desk: AtDesk) -> list[versions.Version]:
    """Oldest first, with the candidates that were never adopted."""
    live, inherited = desk.store.incumbent(), desk.store.inherited_versions()
    return [versions.version(each, live, inherited) for each in desk.store.versions.candidates()]


@router.get("/versions/{old}/diff/{new}")
def get_diff(desk: AtDesk, old: str, new: str) -> versions.Diff:
    old, new, tree = desk.version(old), desk.version(new), desk.store.versions.tree
    return versions.Diff(old=old, new=new, diff=trees.diff(tree(old), tree(new)))


@router.get("/trend")
def get_trend(desk: AtDesk, limit: Annotated[int, Query(ge=1, le=100)] = 12) -> list[versions.Measured]:
    """Score and cost of the newest versions in force, each beside its parent on the same cases."""
    return versions.trend(desk.store, limit)


@router.post("/rollback")
async def roll_back(desk: AtDesk, body: Rollback) -> RolledBack:
    """Restore a formerly adopted version, or undo `only` one change and keep the later ones. A conflict is a 409."""
    if body.only is None:
        return RolledBack.from_fields(await asyncio.to_thread(desk.roll_back, body.version, body.if_live))
    if body.version:
        raise BadInput("Give a `version` to go back to, or `only` one change to undo, but not both.")
    return RolledBack.from_fields(await desk.undo(body.only, body.if_live))


@router.get("/conversations")
def list_conversations(desk: AtDesk) -> list[turns.Conversation]:
    """The one that was last active comes first."""
    return [turns.Conversation.from_fields(each) for each in Conversations(desk.store).all()]


@router.get("/turns")
def list_turns(
    desk: AtDesk, conversation: Name = "main", before: Count | None = None, limit: Limit = 50
) -> turns.TurnPage:
    return turns.page(desk.store, conversation, before, limit)


@router.post("/turns", status_code=202)
async def send_message(desk: AtDesk, body: Message) -> turns.Turn:
    """It returns once the message is stored."""
    return get_turn(desk, await desk.say(body.conversation, body.text, body.message_id, body.typed_chars))


@router.get("/turns/{turn}")
def get_turn(desk: AtDesk, turn: str) -> turns.Turn:
    return turns.turns(desk.store, [desk.message(turn)])[0]


@router.get("/turns/{turn}/trace")
def get_trace(desk: AtDesk, turn: str) -> turns.Trace:
    return turns.trace(desk.store, desk.message(turn))


@router.get("/turns/{turn}/events", response_class=Response, responses={200: updates.DESCRIPTION})
def follow_turn(desk: AtDesk, turn: str) -> Response:
    """Server-sent events from the turn's start: `draft`, `tool_call`, `tool_result`, and last `reply`."""
    return updates.follow(desk, turn)


@router.post("/turns/{turn}/feedback")
def give_feedback(desk: AtDesk, turn: str, body: Feedback) -> turns.Turn:
    desk.rate(turn, body.rating, body.correction)
    return get_turn(desk, turn)


@router.post("/turns/{turn}/stop")
def stop_turn(desk: AtDesk, turn: str) -> turns.Turn:
    desk.stop(turn)
    return get_turn(desk, turn)


@router.get("/actions")
def list_actions(desk: AtDesk) -> list[status.Action]:
    """The tool calls that wait for the owner, oldest first."""
    return status.pending_actions(desk.store)


@router.post("/actions/{action}/approve")
async def approve_action(desk: AtDesk, action: str, body: ActionApproval) -> status.Action:
    return status.action(await desk.decide(action, True, body.digest))


@router.post("/actions/{action}/reject")
async def reject_action(desk: AtDesk, action: str) -> status.Action:
    return status.action(await desk.decide(action, False, None))


@router.get("/suites")
def list_suites(desk: AtDesk) -> list[suites.SuiteSummary]:
    return suites.summaries(desk.catalogue)


@router.get("/suites/{name}")
async def get_suite(desk: AtDesk, name: str) -> suites.Suite:
    with refused_as(404):
        desk.catalogue.resolve([name])
    return await suites.whole(desk.catalogue, name)


@router.get("/weaknesses")
def list_weaknesses(desk: AtDesk, dismissed: bool = False) -> list[changes.Weakness]:
    """The most worth fixing first."""
    return [*weaknesses.ranked(desk.store, desk.settings.gate, dismissed)]


@router.post("/weaknesses/{weakness}/fix", status_code=202)
async def fix_weakness(desk: AtDesk, weakness: str) -> weaknesses.Campaign:
    """As `pawl improve --weakness ID --no-wait`."""
    return weaknesses.campaign(await desk.fix(weakness))


@router.post("/weaknesses/{weakness}/dismiss", status_code=204)
def dismiss_weakness(desk: AtDesk, weakness: str) -> None:
    desk.dismiss(weakness)


@router.post("/weaknesses/{weakness}/restore", status_code=204)
def restore_weakness(desk: AtDesk, weakness: str) -> None:
    desk.restore(weakness)


@router.get("/campaigns/{campaign}")
def get_campaign(desk: AtDesk, campaign: str) -> weaknesses.Campaign:
    return weaknesses.campaign(desk.campaign(campaign))


@router.post("/campaigns/{campaign}/stop")
def stop_campaign(desk: AtDesk, campaign: str) -> weaknesses.Campaign:
    """A change in hand that has not passed the gate is cancelled."""
    return weaknesses.campaign(desk.stop_campaign(campaign))


@router.get("/case-requests")
def list_case_requests(desk: AtDesk) -> list[suites.CaseRequest]:
    """Oldest first."""
    return [suites.CaseRequest.from_fields(each) for each in Complaints(desk.store).all()]


@router.post("/case-requests", status_code=202)
async def write_cases(desk: AtDesk, body: Complaint) -> suites.CaseRequest:
    """As `pawl suite write --no-wait`: have a suite written from turns that went wrong."""
    return suites.CaseRequest.from_fields(await desk.write_cases(body.turns))


@router.get("/suggested-cases")
def list_suggested_cases(desk: AtDesk) -> list[suites.WrittenCase]:
    """The agent's own word, unverified. None is in a suite until it is accepted."""
    return suites.suggested(desk.store)


@router.post("/case-reviews")
def review_cases(desk: AtDesk, body: Review) -> Reviewed:
    """As `pawl suite review`. If one id is unknown, nothing is done."""
    return Reviewed(cases=desk.review(body.ids, body.decision))


@router.get("/tasks")
def list_tasks(desk: AtDesk) -> list[routines.Task]:
    """Scheduled tasks, oldest first."""
    return [routines.task(each) for each in desk.store.tasks.all()]


@router.post("/tasks/{task}/run", status_code=202)
async def run_task(desk: AtDesk, task: str) -> routines.Task:
    """Now, besides its own times."""
    return routines.task(await desk.run_task(task))


@router.post("/tasks/{task}/cancel")
async def cancel_task(desk: AtDesk, task: str) -> routines.Task:
    return routines.task(await desk.cancel_task(task))


@router.get("/rules")
def list_rules(desk: AtDesk, everything: Annotated[bool, Query(alias="all")] = False) -> list[rules.Rule]:
    """Those in force, oldest first. With `all`, the offered and the replaced ones too."""
    return rules.listed(desk.store, everything=everything)


@router.post("/rules", status_code=201)
def add_rule(desk: AtDesk, body: RuleText) -> rules.Rule:
    """It is in force at once. An older one that it contradicts is replaced a moment later."""
    return rules.view(desk.store.rules.add(body.text))


@router.put("/rules/{rule}")
def edit_rule(desk: AtDesk, rule: RuleId, body: RuleText) -> rules.Rule:
    return rules.view(desk.edit_rule(rule, body.text))


@router.post("/rules/{rule}/confirm")
def confirm_rule(desk: AtDesk, rule: RuleId) -> rules.Rule:
    """Put one that was offered, or replaced, in force."""
    return rules.view(desk.confirm_rule(rule))


@router.delete("/rules/{rule}", status_code=204)
def remove_rule(desk: AtDesk, rule: RuleId) -> None:
    desk.remove_rule(rule)


@router.get("/notes")
def list_notes(
    desk: AtDesk,
    person: Name = "owner",
    search: Annotated[str, Query(max_length=MAX_NOTE_CHARS)] = "",
    skip: Count = 0,
    limit: Limit = 50,
) -> routines.NotePage:
    """What the agent remembers."""
    return routines.notes(desk.memory(person), search, skip, limit)


@router.post("/notes", status_code=201)
def add_note(desk: AtDesk, body: NoteText, person: Name = "owner") -> routines.Note:
    return routines.note(desk.write_note(person, body.text))


@router.put("/notes/{note}")
def edit_note(
    desk: AtDesk, note: NoteId, body: NoteText, person: Name = "owner", if_version: Count | None = None
) -> routines.Note:
    return routines.note(desk.write_note(person, body.text, note, if_version))


@router.delete("/notes/{note}", status_code=204)
def forget_note(desk: AtDesk, note: NoteId, person: Name = "owner", if_version: Count | None = None) -> None:
    """The record still shows what it said."""
    desk.forget_note(person, note, if_version)
