"""Checks that each tool call in a request has its result, and each result its call. Providers refuse the rest."""

import itertools
from collections import Counter

from pawl.base.errors import ModelRejected
from pawl.base.messages import ModelRequest, ToolResult, ToolUse


def check_pairing(request: ModelRequest) -> None:
    """Raise `ModelRejected` for an unmatched call or result, so that the request is never sent or paid for."""
    open_calls: Counter[str] = Counter()
    for role, run in itertools.groupby(request.messages, key=lambda message: message.role):
        blocks = [block for message in run for block in message.content]
        for block in blocks:
            if isinstance(block, ToolResult):
                if not open_calls[block.tool_use_id]:
                    raise _rejected(
                        f"the result of {block.tool_use_id!r:.200} does not directly follow its call"
                    )
                open_calls[block.tool_use_id] -= 1
                if not open_calls[block.tool_use_id]:  # Or each later block would pass over all of them.
                    del open_calls[block.tool_use_id]
            else:
                _check_answered(open_calls)
        _check_answered(open_calls)
        open_calls = Counter(block.id for block in blocks if isinstance(block, ToolUse))
        if open_calls and role == "user":
            raise _rejected("a user's message holds a tool call")
    _check_answered(open_calls)


def _check_answered(calls: Counter[str]) -> None:
    for call in calls:
        raise _rejected(f"the tool call {call!r:.200} is not directly followed by its result")


def _rejected(fault: str) -> ModelRejected:
    return ModelRejected(
        f"The harness's request was not sent: {fault}. Keep or drop a call and its results together."
    )
