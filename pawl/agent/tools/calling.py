"""Runs a round's tool calls: which tools are offered, which calls wait for approval, and running each only once."""

import time
from dataclasses import replace
from typing import Any

from pawl.agent import genai, tracing
from pawl.agent.calls import Round, Stopped, Waiting
from pawl.agent.context import Tool, ToolContext
from pawl.agent.handover import INTERRUPTED, inherited_result, may_repeat
from pawl.agent.packages.mounting import listing
from pawl.agent.protocol import CallTool
from pawl.agent.tools import placeholders
from pawl.agent.tools.builtin import NAMES, finding, memory
from pawl.agent.tools.builtin.schedules import SCHEDULE
from pawl.agent.tools.output import ToolOutput
from pawl.agent.tools.pinning import as_described
from pawl.agent.tools.signatures import InvalidArguments
from pawl.agent.tools.toolbox import SHELL, toolbox
from pawl.base.errors import BadInput
from pawl.base.wording import excerpt
from pawl.store.access import servers
from pawl.store.access.mounts import Mounts
from pawl.store.access.network import Network
from pawl.store.conversations.actions import Actions
from pawl.store.record.events import Payload, ToolFinished, ToolStarted

HELD = (
    "This call has not run. It waits for the owner's approval, as {action}. If they approve, Pawl runs it and "
    "gives you the result. Tell the user so, and do not look for another way to do it."
)


class ToolCalls:
    def __init__(self, round_: Round, *, approved: bool = False) -> None:
        self._approved = approved
        self._round, self._store, self._stream = round_, round_.runtime.store, round_.scope.stream
        builtins, pins = round_.scope.builtins, round_.runtime.pins
        offered = (
            tool
            for tool in (as_described(builtins, pins.tools[round_.scope.entry]) if pins else builtins)
            if tool.signature.name not in round_.runtime.withheld
            and (tool.for_guests or not round_.sender.is_guest)
        )
        # The harness's own tools were written for the owner, and can read all of its files.
        tree = {} if round_.sender.is_guest else self._store.versions.tree(round_.version)
        self._tools = finding.with_index(toolbox(offered, tree))
        if (shell := self._tools.get(SHELL.signature.name)) and (held := listing(round_.runtime.packages)):
            described = replace(shell.signature, description=shell.signature.description + held)
            self._tools[described.name] = replace(shell, signature=described)

    def listed(self, *, everything: bool) -> list[dict[str, Any]]:
        if everything:
            builtin = {tool.signature.name for tool in self._round.scope.builtins}
            return [
                {**tool.signature.spec.model_dump(), "group": tool.group, "own": name not in builtin}
                for name, tool in self._tools.items()
            ]
        return [tool.signature.spec.model_dump() for tool in self._tools.values() if not tool.group]

    def offers(self, name: str) -> bool:
        return name in self._tools

    async def consult(self, name: str, given: dict[str, Any], key: str) -> str | None:
        """Run a built-in tool that only reads, and record no call. None if it has no answer for this turn."""
        tool, round_ = self._tools.get(name), self._round
        if tool is None or not tool.group or round_.runtime.needs_approval(name):
            return None
        asked = ToolStarted(turn=round_.turn, round=round_.round, call_id="", name=name, input=given)
        output = await self._run(tool, asked, key)
        return None if output.is_error else output.content

    async def call(self, call: CallTool, key: str) -> ToolFinished:
        round_ = self._round
        if isinstance(earlier := round_.find(f"{key}:result"), ToolFinished):
            return earlier
        name, given = finding.unwrap(call.name, call.input)
        started = ToolStarted(
            turn=round_.turn, round=round_.round, call_id=call.call_id, name=name, input=given
        )
        with tracing.span(self._stream, "execute_tool", Waiting, Stopped) as span:
            if span:
                genai.describe_tool(span, self._stream, started, exists=name in self._tools)
            finished = await self._make(started, key)
            if span:
                genai.tool_finished(span, finished)
        return finished

    async def _make(self, started: ToolStarted, key: str) -> ToolFinished:
        round_, tool, began = self._round, self._tools.get(started.name), time.monotonic()
        if round_.find(key) and not (tool and tool.repeatable):
            output = INTERRUPTED
        else:
            round_.check_ceilings()
            with self._store.db.transaction():
                if self._store.turns.ending(self._stream, round_.turn):
                    raise Stopped
                # The tool gets its input as recorded, so it cannot store or send a secret.
                started = round_.append(started, key)
            output = self._inherited(started) or await self._run(tool, started, key)
        if output.ran and not output.is_error:
            memory.retest(self._store, self._stream, round_.sender, started, live=bool(round_.scope.control))
        # Before it is cut, or half of a secret could be left.
        content = self._store.vault.scrub(output.content)
        shown = excerpt(content, round_.runtime.ceilings.tool_result_chars)
        finished = ToolFinished(
            **started.model_dump(include={"turn", "round", "call_id", "name"}),
            content=shown,
            is_error=output.is_error,
            broke_limit=output.broke_limit,
            ran=output.ran,
            failure=output.failure,
            encoding=output.encoding,
            full_output=None if shown == content else self._store.artifacts.put(content.encode()),
            seconds=time.monotonic() - began,
        )
        return round_.append(finished, f"{key}:result")

    def _inherited(self, call: ToolStarted) -> ToolOutput | None:
        return inherited_result(events, call) if (events := self._since_a_failed_attempt(call)) else None

    def _since_a_failed_attempt(self, call: ToolStarted) -> list[Payload]:
        """The turn's events, if it was handed over."""
        if not self._round.first_round or not (start := self._store.turns.started(self._stream, call.turn)):
            return []
        return [event.payload for event in self._store.record.read(self._stream, start.seq)]

    def _may_repeat_an_effect(self, call: ToolStarted, *, runs_a_program: bool) -> bool:
        """Whether the call may repeat a failed attempt's effect outside the workspace, which no rewind can undo."""
        if not ((events := self._since_a_failed_attempt(call)) and may_repeat(events, call)):
            return False
        if call.name == SCHEDULE.name or call.name.startswith(servers.PREFIX):
            return True
        writable = any(folder.writable for folder in Mounts(self._store).all().values())
        return runs_a_program and (writable or bool(Network(self._store).rules()))

    async def _run(self, tool: Tool | None, call: ToolStarted, key: str) -> ToolOutput:
        if tool is None:
            known = ", ".join(self._tools)
            return ToolOutput(
                f"There is no tool {call.name!r}. There are: {known}.",
                is_error=True,
                ran=False,
                failure="no_such_tool",
            )
        try:
            arguments = tool.signature.bind(call.input)
        except InvalidArguments as error:
            return ToolOutput(str(error), is_error=True, ran=False)
        round_, scope = self._round, self._round.scope
        ctx = ToolContext(
            round_.runtime,
            round_.version,
            scope.workspace,
            scope.stream,
            call.turn,
            round_.sender,
            key,
            scope.control,
            self._tools,
            round_.sandboxes.series if round_.sandboxes else None,
        )
        names = list(filter(None, (call.name, tool.acts_as and tool.acts_as(arguments))))
        runs_a_program = any(name == SHELL.signature.name or name not in NAMES for name in names)
        if runs_a_program and (why := placeholders.refusal(self._store.vault.hidden(), arguments)):
            return ToolOutput(why, is_error=True, ran=False)
        try:
            marked = any(map(round_.runtime.needs_approval, names))
            if (
                scope.control
                and not self._approved
                and (marked or self._may_repeat_an_effect(call, runs_a_program=runs_a_program))
            ):
                action = Actions(self._store).ask(ctx.conversation, call.turn, call.name, call.input)
                return ToolOutput(HELD.format(action=action.id), ran=False)
            return await tool.run(ctx, arguments)
        except BadInput as error:
            return ToolOutput(str(error), is_error=True)
