"""A turn as server-sent events."""

import json
from collections.abc import AsyncIterator
from dataclasses import asdict

from fastapi.responses import StreamingResponse

from pawl.client import Draft, Reply, ToolCall, ToolResult
from pawl.web.service import WebService

_NAMES = {Draft: "draft", ToolCall: "tool_call", ToolResult: "tool_result", Reply: "reply"}
_TYPE = "text/event-stream"
_EVENT = {"event": {"type": "string", "enum": list(_NAMES.values())}, "data": {"type": "string"}}
DESCRIPTION = {
    "description": "The schema is of one event. Its `data` is JSON, with the fields of the Python client's class.",
    "content": {_TYPE: {"schema": {"type": "object", "properties": _EVENT, "required": list(_EVENT)}}},
}


def follow(service: WebService, turn: str) -> StreamingResponse:
    async def events(found: str) -> AsyncIterator[str]:
        async for update in service.follow(found):
            yield f"event: {_NAMES[type(update)]}\ndata: {json.dumps(asdict(update))}\n\n"

    return StreamingResponse(events(service.message(turn).id), media_type=_TYPE)
