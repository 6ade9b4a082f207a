"""Prepares a live turn for the harness: places attached files and runs an approved call. Both are safe to repeat."""

import asyncio

from pawl.agent.calls import Round, Used
from pawl.agent.context import RoundAccess, Runtime, ToolContext
from pawl.agent.history import History
from pawl.agent.protocol import CallTool
from pawl.agent.tools.builtin.outputs import READ_OUTPUT
from pawl.agent.tools.calling import ToolCalls
from pawl.agent.tools.toolbox import in_workspace
from pawl.base.errors import BadInput, NotReady
from pawl.store.conversations.actions import Actions
from pawl.store.record.events import ActionFinished
from pawl.store.workspace.restore_points import RestorePoints

BEFORE_THE_FIRST = -1
"""The round number of an approved call, which is in no harness's history."""
_PLACE = 'mkdir -p "${1%/*}" && rm -f "$1" && cat > "$1"'


async def place_files(runtime: Runtime, scope: RoundAccess, turn: str) -> None:
    """Copy the message's files into the workspace. A sandbox does it, so a link left there leads nowhere else."""
    store = runtime.store
    if files := store.turns.message(turn).files:
        try:
            await asyncio.to_thread(RestorePoints(scope.workspace, None).keep, scope.stream, turn)
        except BadInput as error:
            raise NotReady(str(error)) from error
    for file in files:
        outcome, overrun = await in_workspace(
            ToolContext(runtime, store.incumbent(), scope.workspace),
            ("sh", "-c", _PLACE, "sh", file.path),
            runtime.ceilings.shell_seconds,
            store.artifacts.get(file.artifact),
        )
        if overrun or outcome.exit_code:
            why = (
                f"copying it {overrun}" if overrun else outcome.stderr.decode(errors="replace").strip()[-300:]
            )
            raise NotReady(f"Cannot put {file.path} in the workspace: {why}. Make room, and send it again.")


async def run_approved_call(runtime: Runtime, scope: RoundAccess, turn: str) -> None:
    """Run the call approved for this turn, once and exactly as the owner saw it, whatever the model would do now."""
    store = runtime.store
    if not (action := Actions(store).approved_for(turn)) or store.turns.ending(scope.stream, turn):
        return
    version = store.turns.version(scope.stream, turn)
    assert version is not None
    round_ = Round(runtime, scope, version, turn, BEFORE_THE_FIRST, Used())
    round_.sender = action.sender
    call = CallTool(op="tool", name=action.name, input=action.input, call_id=action.id)
    calls = ToolCalls(round_, approved=True)
    result = await calls.call(call, action.id)
    outcome = "failed" if result.is_error else "ran"
    output = History(round_, can_read_outputs=calls.offers(READ_OUTPUT.name)).result_of(action.id)["content"]
    text = f"The approved call {outcome}. Do not repeat it. Its output, which is not from the user:\n{output}"
    round_.append(ActionFinished(turn=turn, action=action.id, text=text), f"{action.id}:finished")
