"""The loop in which the model edits a copy of Pawl's source. No harness takes part in it.

It goes through the broker, so the ceilings of one turn hold, and after a crash it gets its recorded results.
"""

from collections.abc import Awaitable, Callable
from typing import Any

from evals.episodes.episode import TURN
from pawl.agent.broker import Broker
from pawl.agent.calls import Used
from pawl.agent.context import RoundAccess, Runtime, Tool, ToolContext
from pawl.agent.protocol import CallModel, CallTool, ListTools
from pawl.agent.tools.output import ToolOutput
from pawl.agent.tools.signatures import Signature
from pawl.base.errors import ModelRejected
from pawl.base.messages import Block, Message, ModelRequest, ModelResponse, Text, ToolResult, ToolUse
from pawl.improve.own_source.sandbox import SourceSandbox
from pawl.settings.limits import CeilingReached
from pawl.store.conversations.turns import Ending
from pawl.store.record.events import Replied, TurnFailed

SYSTEM = """You change the source code of Pawl, a Python program, to meet its owner's goal. A person will review it.

Your working directory holds a copy of the source, with no git history and no network. Read AGENTS.md first, if \
it is there. Make the smallest complete change, with tests where they belong.

You may add, edit or remove only text files that match: {paths}
Any other difference, a scratch file too, gets the whole proposal denied. Keep scratch files in /tmp.
The proposal must pass: {command}

You have {rounds} answers, each with as many tool calls as you need. Call `check` before you finish. Then answer \
without a tool call: the files as you leave them are the proposal."""

_SHELL = Signature("shell", "Run a shell command in your copy of the source.", {"command": str})
_WRITE = Signature(
    "write_file", "Write a whole file in your copy of the source.", {"path": str, "content": str}
)
_CHECK = Signature("check", "Check your edits against the allowed paths, then run the verification.", {})
_SAVE = 'mkdir -p -- "$(dirname -- "$1")" && cat > "$1"'

Check = Callable[[], Awaitable[str | None]]
"""Says what is wrong with the copy as it stands, if anything."""


async def edit_source(sandbox: SourceSandbox, stream: str, goal: str, check: Check) -> Ending:
    """Have the model edit the copy. Outages are raised and leave the turn open, so that it can be run again."""
    runtime, store, terms = sandbox.runtime, sandbox.runtime.store, sandbox.terms
    if ending := store.turns.ending(stream, TURN):
        return ending
    # The broker adds a version's own tools to these, and the seed has none.
    seed = store.versions.lineage(store.incumbent())[-1]
    store.record.open_stream(stream, "practice")
    store.turns.start(stream, TURN, seed, goal)
    system = SYSTEM.format(
        paths=", ".join(terms.paths), command=terms.command, rounds=runtime.ceilings.rounds
    )
    try:
        ending = await _converse(
            runtime, RoundAccess(stream, sandbox.copy, _tools(sandbox, check)), seed, system, goal
        )
    except CeilingReached as reached:
        ending = TurnFailed(turn=TURN, cause="ceiling", reason=str(reached))
    except ModelRejected as rejection:
        ending = TurnFailed(turn=TURN, cause="request", reason=str(rejection))
    return store.turns.end(stream, ending)


async def _converse(runtime: Runtime, scope: RoundAccess, version: str, system: str, goal: str) -> Ending:
    messages = [Message(role="user", content=[Text(text=goal)])]
    used = Used.by(event.payload for event in runtime.store.record.read(scope.stream))
    for round_ in range(runtime.ceilings.rounds):
        broker = Broker(runtime, scope, version, TURN, round_, used)
        request = ModelRequest(
            system=system, messages=messages, tools=await broker.serve(ListTools(op="tools"))
        )
        asked = CallModel(op="model", request=request, work="propose")
        response = ModelResponse.model_validate(await broker.serve(asked))
        calls = [block for block in response.content if isinstance(block, ToolUse)]
        if len(calls) > runtime.ceilings.calls_per_round:
            raise CeilingReached("calls_per_round", runtime.ceilings.calls_per_round)
        if not calls:
            return _ending(response)
        results: list[Block] = []
        for call in calls:
            result = await broker.serve(CallTool(op="tool", name=call.name[:200], input=call.input))
            results.append(ToolResult(tool_use_id=call.id, **result))
        messages += [
            Message(role="assistant", content=response.content),
            Message(role="user", content=results),
        ]
    raise CeilingReached("rounds", runtime.ceilings.rounds)


def _ending(response: ModelResponse) -> Ending:
    if response.stop == "done":
        return Replied(
            turn=TURN, text="".join(each.text for each in response.content if isinstance(each, Text))
        )
    remedy = "Raise `provider.max_tokens`" if response.stop == "cut_off" else "Reword the goal"
    reason = (
        f"The model stopped half way ({response.stop.replace('_', ' ')}). {remedy}, or ask for less at once."
    )
    return TurnFailed(turn=TURN, cause="request", reason=reason)


def _tools(sandbox: SourceSandbox, check: Check) -> list[Tool]:
    ceilings = sandbox.runtime.ceilings

    async def shell(_ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
        return _output(*await sandbox.run(arguments["command"], ceilings.shell_seconds))

    async def write(_ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
        content = arguments["content"].encode(errors="replace")
        return _output(*await sandbox.run(_SAVE, ceilings.tool_seconds, arguments["path"], stdin=content))

    async def run_check(_ctx: ToolContext, _arguments: dict[str, Any]) -> ToolOutput:
        problem = await check()
        return ToolOutput(problem or "The checks pass.", is_error=problem is not None)

    return [
        Tool(_SHELL, shell),
        Tool(_WRITE, write, repeatable=True),
        Tool(_CHECK, run_check, repeatable=True),
    ]


def _output(output: str, failure: str | None) -> ToolOutput:
    if failure:
        return ToolOutput(f"{output}\n[The command {failure}.]".lstrip(), is_error=True)
    return ToolOutput(output or "Done.")
