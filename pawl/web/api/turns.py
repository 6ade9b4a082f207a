"""Conversations, their turns, and the tool calls that wait for the owner."""

import contextlib
import json
from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Annotated, Literal

from fastapi import Path, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from pawl.base.errors import NotReady
from pawl.service.turns import Draft, Reply, ToolCall, ToolResult
from pawl.store.conversations.attachments import MAX_FILES
from pawl.store.conversations.forks import Conversations
from pawl.views import turns
from pawl.web.api.inputs import Body, Count, Hash, Limit, Name, Text
from pawl.web.api.routing import api_router
from pawl.web.file_responses import disposition
from pawl.web.service import Agent

_STREAM = "text/event-stream"
_EVENTS = {Draft: "draft", ToolCall: "tool_call", ToolResult: "tool_result", Reply: "reply"}
_EVENT = {"event": {"type": "string", "enum": list(_EVENTS.values())}, "data": {"type": "string"}}
_FOLLOWED = {
    "description": "The schema is of one event. Its `data` is JSON, with the fields of the Python client's class.",
    "content": {_STREAM: {"schema": {"type": "object", "properties": _EVENT, "required": list(_EVENT)}}},
}

router = api_router()

_BYTES = {
    "description": "The file as it was when it was sent, with the type that its name claims.",
    "content": {"*/*": {"schema": {"type": "string", "format": "binary"}}},
}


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


class ActionApproval(Body):
    digest: Hash = Field(description="The digest of the call that you read, or its start.")


@router.get("/conversations")
def list_conversations(agent: Agent) -> list[turns.Conversation]:
    """The one that was last active comes first."""
    return [turns.Conversation.from_fields(each) for each in Conversations(agent.store).all()]


@router.get("/turns")
def list_turns(
    agent: Agent, conversation: Name = "main", before: Count | None = None, limit: Limit = 50
) -> turns.TurnPage:
    return turns.page(agent.store, conversation, before, limit)


@router.post("/turns", status_code=202)
async def send_message(agent: Agent, body: Message) -> turns.Turn:
    """It returns once the message is stored."""
    return get_turn(
        agent,
        await agent.turns.send(body.conversation, body.text, body.message_id, typed_chars=body.typed_chars),
    )


@router.get("/turns/{turn}")
def get_turn(agent: Agent, turn: str) -> turns.Turn:
    return turns.turns(agent.store, [agent.turns.message(turn)])[0]


@router.get("/turns/{turn}/trace")
def get_trace(agent: Agent, turn: str) -> turns.Trace:
    return turns.trace(agent.store, agent.turns.message(turn))


@router.get("/turns/{turn}/events", response_class=Response, responses={200: _FOLLOWED})
def follow_turn(agent: Agent, turn: str) -> Response:
    """Server-sent events from the turn's start: `draft`, `tool_call`, `tool_result`, and last `reply`."""

    async def events(found: str) -> AsyncIterator[str]:
        with contextlib.suppress(NotReady):  # The response has begun, so all that is left is to end it.
            async for update in agent.turns.follow(found):
                yield f"event: {_EVENTS[type(update)]}\ndata: {json.dumps(asdict(update))}\n\n"

    return StreamingResponse(events(agent.turns.message(turn).id), media_type=_STREAM)


@router.post("/turns/{turn}/feedback")
def give_feedback(agent: Agent, turn: str, body: Feedback) -> turns.Turn:
    agent.turns.rate(turn, body.rating, body.correction)
    return get_turn(agent, turn)


@router.delete("/turns/{turn}/feedback")
def clear_feedback(agent: Agent, turn: str) -> turns.Turn:
    """It takes back the correction, with the rule, the cases and any open change that came of it."""
    agent.turns.rate(turn, None, None)
    return get_turn(agent, turn)


@router.post("/turns/{turn}/withdraw")
def withdraw_turn(agent: Agent, turn: str) -> turns.Turn:
    """For a message that still waits. Its turn fails without starting."""
    agent.turns.withdraw(turn)
    return get_turn(agent, turn)


@router.post("/turns/{turn}/retry", status_code=202)
async def retry_turn(agent: Agent, turn: str) -> turns.Turn:
    """Send the message of a failed turn again, with its files. It returns the new turn, and so does a repeat."""
    return get_turn(agent, await agent.turns.retry(turn))


@router.post("/turns/{turn}/stop")
def stop_turn(agent: Agent, turn: str) -> turns.Turn:
    agent.turns.stop_only(turn)
    return get_turn(agent, turn)


@router.get("/actions")
def list_actions(agent: Agent) -> list[turns.Action]:
    """The tool calls that wait for the owner, oldest first."""
    return turns.pending_actions(agent.store)


@router.post("/actions/{action}/approve")
async def approve_action(agent: Agent, action: str, body: ActionApproval) -> turns.Action:
    return turns.action(await agent.turns.decide_action(action, True, body.digest))


@router.post("/actions/{action}/reject")
async def reject_action(agent: Agent, action: str) -> turns.Action:
    return turns.action(await agent.turns.decide_action(action, False, None))


@router.get("/turns/{turn}/files/{number}", response_class=Response, responses={200: _BYTES})
def get_sent_file(agent: Agent, turn: str, number: Annotated[int, Path(ge=1, le=MAX_FILES)]) -> Response:
    """A file that the agent sent in the turn, counted from 1."""
    file, media_type = agent.turns.file(turn, number)
    # The agent wrote it, so a browser must save it and never show it as a page. Its charset is unknown.
    return Response(
        file.content, headers={"Content-Type": media_type, "Content-Disposition": disposition(file.name)}
    )
