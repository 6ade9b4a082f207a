"""The activity that runs a scheduled task once."""

import asyncio
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from temporalio import activity

from activities.payloads import FiringRef
from activities.turn import STOP_LOOK_SECONDS
from pawl.agent.context import Control, Runtime, ToolContext
from pawl.agent.tools.output import ToolOutput
from pawl.agent.tools.toolbox import NO_OUTPUT, SHELL, in_workspace
from pawl.base.errors import PawlError
from pawl.base.wording import excerpt
from pawl.store.schedules.tasks import Task, task_stream
from sandbox.protocol import SandboxUnavailable

NOTHING_TO_DO = 1
"""A check's exit status, as with `test` and `grep`. Any higher one means that the check is broken."""
_SAVE = 'mkdir -p "${1%/*}" && cat > "$1"'
_NOT_ALLOWED = (
    "The policy no longer lets the agent run commands unasked, and nobody approved this one. "
    "Delete the task, and schedule it again."
)
_SCRUBBED = (
    "Its command held a secret, which was scrubbed. Allow the secret's host with `pawl network allow`, "
    "and schedule the command again without the value."
)


@dataclass(frozen=True)
class ScheduleActivities:
    runtime: Runtime
    control: Control

    @activity.defn
    async def fire_task(self, ref: FiringRef) -> None:
        """Run the command or the check, and hand a prompt to the task's conversation."""
        firings = self.runtime.store.firings
        task = firings.begin(ref.task, ref.firing, datetime.now(UTC))
        if task and task.job.shell and (output := await self._unless_stopped(task, ref)):
            self._conclude(task, ref, output)
        if (task := firings.running(ref.task, ref.firing)) and task.running and task.running.turn:
            await self.control.deliver_turn(task.conversation, task.running.turn)

    async def _unless_stopped(self, task: Task, ref: FiringRef) -> ToolOutput | None:
        command = asyncio.create_task(self._run(task, ref))
        try:
            while not (await asyncio.wait([command], timeout=STOP_LOOK_SECONDS))[0]:
                if not self.runtime.store.firings.running(ref.task, ref.firing):
                    return None
            return command.result()
        finally:
            if command.cancel():
                await asyncio.wait([command])

    async def _run(self, task: Task, ref: FiringRef) -> ToolOutput:
        runtime, store, sender = self.runtime, self.runtime.store, task.recipient.sender
        name = SHELL.signature.name
        if not task.vouched and (name in runtime.withheld or runtime.needs_approval(name)):
            return ToolOutput(_NOT_ALLOWED, is_error=True)
        if any(mask in (task.job.shell or "") for mask in store.vault.hidden().masks):
            return ToolOutput(_SCRUBBED, is_error=True)
        ctx = ToolContext(
            runtime,
            store.incumbent(),
            store.workspaces.of(sender),
            task_stream(task.id),
            sender=sender,
            call=ref.firing,
            control=self.control,
        )
        try:
            return await _kept_whole(ctx, task, await SHELL.run(ctx, {"command": task.job.shell}))
        except (PawlError, SandboxUnavailable) as error:
            return ToolOutput(str(error), is_error=True)

    def _conclude(self, task: Task, ref: FiringRef, output: ToolOutput) -> None:
        store = self.runtime.store
        printed = "" if output.content == NO_OUTPUT else store.vault.scrub(output.content)
        text = excerpt(printed, self.runtime.ceilings.tool_result_chars)
        if task.job.check and output.exit_code == NOTHING_TO_DO:
            store.firings.end(task.id, ref.firing, "quiet", text)
        elif output.is_error:
            store.firings.end(task.id, ref.firing, "failed", text)
        elif task.job.check:
            store.firings.ask_agent(task.id, ref.firing, text)
        else:
            store.firings.end(task.id, ref.firing, "reported" if text.strip() else "quiet", text)


async def _kept_whole(ctx: ToolContext, task: Task, output: ToolOutput) -> ToolOutput:
    """Save an output that is too long for a report to a file. Restore points keep its earlier contents."""
    ceilings, path = ctx.runtime.ceilings, f"/workspace/task-output/{task.id}.txt"
    if len(whole := ctx.store.vault.scrub(output.content)) <= ceilings.tool_result_chars:
        return output
    saved, overrun = await in_workspace(
        ctx, ("sh", "-c", _SAVE, "sh", path), ceilings.tool_seconds, whole.encode()
    )
    where = "could not be saved" if overrun or saved.exit_code else f"is in {path}"
    return replace(output, content=f"{whole}\n[The whole output {where}.]")
