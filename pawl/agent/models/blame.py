"""Tells a refused request from a refused account. Both can be a 400, so a harmless control request decides."""

import re
from collections.abc import Awaitable, Callable
from typing import TypeVar

from pawl.base.errors import ModelDenied, ModelRejected
from pawl.base.messages import Message, ModelRequest, Text, ToolSpec

T = TypeVar("T")

REMEDY = (
    "That is no fault of the request. Check the account's billing and limits, that the key may use this model, "
    "and the model's settings."
)
# Only a short cut, and a help where an account that is nearly empty still pays for the control.
_ACCOUNT = re.compile(
    r"credit balance|billing|quota|(?:usage|spend|spending|rate).limit|insufficient.(?:funds|balance|credit)",
    re.IGNORECASE,
)
_TOOL = ToolSpec(name="wait", description="Wait.", input_schema={"type": "object", "properties": {}})


async def send(attempt: Callable[[ModelRequest], Awaitable[T]], request: ModelRequest, controls: int) -> T:
    """Send `request`. Raises `ModelRejected` only if it is refused before and after each control that is answered."""
    while True:
        try:
            return await attempt(request)
        except ModelRejected as rejection:
            # A server may quote the request, and no harness may word its own failure as an outage.
            sent = request.model_dump_json().lower()
            if any(word.lower() not in sent for word in _ACCOUNT.findall(str(rejection))):
                raise ModelDenied(f"{rejection} {REMEDY}") from None
            if not controls:
                raise
        controls -= 1
        try:
            await attempt(control_for(request))
        except ModelRejected as rejection:
            raise ModelDenied(f"{rejection} {REMEDY}") from None


def control_for(request: ModelRequest) -> ModelRequest:
    """A request that uses the same features of the model, but holds nothing that a harness or a user wrote."""
    return ModelRequest(
        system="Be brief." if request.system else "",
        messages=[Message(role="user", content=[Text(text="Reply with the word OK.")])],
        tools=[_TOOL] if request.tools else [],
    )
