"""The agent's own `adapters/NAME.py`: pure transforms of a channel's text, which run only in a sandbox.

Nothing but text is taken from one, and one that fails changes nothing.
"""

import ast
import json
import re
from dataclasses import dataclass
from typing import TypeVar

from pydantic import BaseModel, TypeAdapter

from pawl.agent.context import Runtime
from pawl.agent.sandboxed import sandboxed_command
from pawl.agent.tools.signatures import InvalidTool, parse
from pawl.base.errors import BadInput
from pawl.settings.limits import overran
from pawl.store.channels.arrivals import Admitted
from pawl.store.channels.registry import NAME
from pawl.store.conversations.turns import check_text
from pawl.store.record.events.channels import AdapterFailed, channel_stream
from sandbox.protocol import Command, Mount, SandboxUnavailable, run

SECONDS = 5
OUTPUT_BYTES = 2_000_000
FUNCTIONS = ("inbound", "outbound")

T = TypeVar("T")


class _Message(BaseModel):
    text: str


_INBOUND: TypeAdapter[_Message | None] = TypeAdapter(_Message | None)
_OUTBOUND = TypeAdapter(str)


def is_adapter(path: str) -> bool:
    return path.startswith("adapters/")


def check_adapter(path: str, source: str) -> None:
    """Check an adapter's path and functions without running it. Raises `InvalidTool`."""
    if not re.fullmatch(rf"adapters/{NAME.pattern}\.py", path):
        raise InvalidTool("an adapter is one file, adapters/NAME.py, where NAME is its channel's. Rename it.")
    if not (functions := _functions(source)):
        raise InvalidTool("it must define inbound(message) or outbound(text) as a plain function. Add one.")
    for name, function in functions.items():
        if len(function.args.posonlyargs + function.args.args) != 1 or function.args.kwonlyargs:
            raise InvalidTool(f"{name} must take exactly one argument. Mend it.")


def _functions(source: str) -> dict[str, ast.FunctionDef]:
    defined = (node for node in parse(source).body if isinstance(node, ast.FunctionDef))
    return {node.name: node for node in defined if node.name in FUNCTIONS}


@dataclass(frozen=True)
class Adapter:
    """The incumbent version's `adapters/NAME.py` for one channel."""

    runtime: Runtime
    channel: str

    def defines(self, function: str) -> bool:
        store = self.runtime.store
        source = store.versions.tree(store.incumbent()).get(f"adapters/{self.channel}.py", "")
        try:
            return function in _functions(source)
        except InvalidTool:  # A version from before adapters were checked.
            return False

    async def inbound(self, message: Admitted) -> str | None:
        """The turn's text, or None if there is to be no turn."""
        shown = {"text": message.text, "sender_name": message.sender_name, "private": message.private}
        try:
            result = await self._call("inbound", shown, _INBOUND) if self.defines("inbound") else message
            if result and result.text != message.text:
                check_text(result.text, "result")
        except BadInput as error:
            self._note("inbound", error)
            return message.text
        return result.text if result else None

    async def outbound(self, text: str) -> str:
        if not self.defines("outbound"):
            return text
        try:
            check_text(result := await self._call("outbound", text, _OUTBOUND), "result")
        except BadInput as error:
            self._note("outbound", error)
            return text
        return result

    async def _call(self, function: str, argument: object, returns: TypeAdapter[T]) -> T:
        store, limits = self.runtime.store, self.runtime.ceilings.limits(SECONDS, OUTPUT_BYTES)
        files = Mount(store.versions.checkout(store.incumbent(), "adapters", is_adapter), "/harness")
        command = Command(
            (*sandboxed_command("call_adapter"), self.channel, function), (files,), limits=limits
        )
        try:
            outcome = await run(self.runtime.sandbox, command, json.dumps(argument).encode())
        except SandboxUnavailable as error:
            raise BadInput(str(error)) from error
        if outcome.exceeded:
            raise BadInput(f"It {overran(outcome.exceeded, limits)}.")
        if outcome.exit_code:
            said = outcome.stdout[:100].decode(errors="replace")
            raise BadInput(f"It raised {said}." if said else f"It exited with status {outcome.exit_code}.")
        try:
            return returns.validate_json(outcome.stdout)
        except ValueError:
            wanted = 'a dict with a string under "text", or None' if function == "inbound" else "a string"
            raise BadInput(f"It must return {wanted}.") from None

    def _note(self, function: str, error: BadInput) -> None:
        store = self.runtime.store
        failure = AdapterFailed(
            function=function, version=store.incumbent(), detail=store.vault.scrub(str(error))
        )
        store.record.publish(channel_stream(self.channel), failure)
