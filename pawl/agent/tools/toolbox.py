"""Tools that run in a sandbox: `shell`, and the harness's own. None of them can reach the broker."""

import asyncio
import functools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pawl.agent.context import Tool, ToolContext
from pawl.agent.packages.mounting import how_to_ask, with_packages
from pawl.agent.sandboxed import sandboxed_command
from pawl.agent.tools.output import ToolOutput
from pawl.agent.tools.reach import Reach, clear_workspace, shared_with
from pawl.agent.tools.signatures import Signature, read_signature, tool_name
from pawl.base.trees import Tree
from pawl.settings.limits import overran
from pawl.store.access.mounts import Mounts
from pawl.store.workspace.restore_points import RestorePoints
from pawl.store.workspace.snapshots import Snapshots
from sandbox.protocol import Command, Mount, Outcome, run

MAX_COMMAND_BYTES = 100_000
NO_OUTPUT = "[No output.]"
NOT_UTF_8 = "[This output is not UTF-8 text, and is garbled here. Read such a file in its own encoding.]"


def toolbox(builtins: Iterable[Tool], tree: Tree) -> dict[str, Tool]:
    """Built-in tools first, then the harness's by name: a stable order keeps the prompt cache warm."""
    tools = {tool.signature.name: tool for tool in builtins}
    for path, source in sorted(tree.items()):
        if (name := tool_name(path)) and name not in tools:
            tools[name] = Tool(read_signature(name, source), functools.partial(call_harness_tool, name))
    return tools


async def in_workspace(
    ctx: ToolContext,
    argv: tuple[str, ...],
    seconds: float,
    stdin: bytes = b"",
    source: Path | None = None,
    also: Iterable[Mount] = (),
    reach: Reach | None = None,
    writes: bool = True,
    *,
    in_series: bool = False,
) -> tuple[Outcome, str | None]:
    """Run with the workspace writable and the harness readable. Also says which limit it broke, if any.

    `source` is mounted in place of the version's files. A live command that `writes` gets a restore point first.
    A command `in_series` may get a sandbox that was started while the model wrote. That is not for a harness's own
    tool: the sandbox's age would show it an answer that came at once, as a shared one does in a trial.
    """
    runtime, reach = ctx.runtime, reach or Reach()
    await before_command(ctx, writes=writes)
    await asyncio.to_thread(clear_workspace, ctx)
    mounts = (
        Mount(source or reach.harness(ctx), "/harness"),
        Mount(ctx.workspace, "/workspace", writable=writes),
        *await asyncio.to_thread(list, reach.mounts(ctx)),
        *also,
    )
    limits = runtime.ceilings.limits(seconds)
    command = Command(argv, mounts, "/workspace", limits, series=ctx.series if in_series else None)
    outcome = await run(runtime.sandbox, command, stdin)
    return outcome, outcome.exceeded and overran(outcome.exceeded, command.limits)


async def online(
    tool: str, ctx: ToolContext, reach: Reach, argv: tuple[str, ...], seconds: float, stdin: bytes = b""
) -> tuple[Outcome, str | None, list[str]]:
    """`in_workspace`, with the packages, and a proxy to the hosts that it may reach. Also says what failed."""
    ctx, notes = await with_packages(ctx)
    if not reach.has_network(ctx):
        in_series = tool == SHELL.signature.name
        return *await in_workspace(ctx, argv, seconds, stdin, reach=reach, in_series=in_series), notes
    from pawl.agent.web import client, proxy  # Slow to import, and the network is off by default.

    way_out = proxy.Proxy(client.Client.at(ctx, tool))
    async with way_out.open(ctx.store.home) as mounts:
        relayed = (*sandboxed_command("relay"), proxy.SOCKET, proxy.CERTIFICATES, *argv)
        ran = await in_workspace(ctx, relayed, seconds, stdin, also=mounts, reach=reach)
        return *ran, notes + way_out.notes


async def unmounted(ctx: ToolContext) -> list[str]:
    """A line for each of the owner's folders that is left out, to go with a failure that it may explain."""
    mounts, folders = Mounts(ctx.store), shared_with(ctx)
    problems = {name: await asyncio.to_thread(mounts.problem, folder) for name, folder in folders.items()}
    return [f"[/mnt/{name} is not mounted: {problem}.]" for name, problem in problems.items() if problem]


async def call_harness_tool(name: str, ctx: ToolContext, arguments: dict[str, Any] | None) -> ToolOutput:
    """Run one of the harness's own tools in a sandbox. With `None` for arguments the file is only loaded."""
    argv, seconds = (*sandboxed_command("call_tool"), name), ctx.runtime.ceilings.tool_seconds
    reach = Reach.of_tool(ctx, name, json.dumps(arguments, ensure_ascii=False))
    outcome, overrun, notes = await online(name, ctx, reach, argv, seconds, json.dumps(arguments).encode())
    if overrun:
        return ToolOutput(f"The tool {name} {overrun}.", is_error=True, broke_limit=True)
    result = outcome.stdout.decode(errors="replace")
    held_back = reach.explain(ctx, result, failed=bool(outcome.exit_code))
    if outcome.exit_code:
        result = result or f"The tool {name} exited with status {outcome.exit_code}."
        return ToolOutput("\n".join([result, *(notes or how_to_ask(ctx, result)), *held_back]), is_error=True)
    return ToolOutput("\n".join([result, *held_back]))


async def _shell(ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    command = arguments["command"]
    if "\0" in command or len(command.encode()) > MAX_COMMAND_BYTES:
        return ToolOutput(f"A command is at most {MAX_COMMAND_BYTES:,} bytes, with no NUL.", is_error=True)
    seconds, reach = ctx.runtime.ceilings.shell_seconds, Reach.of_shell(ctx, command)
    outcome, overrun, notes = await online(SHELL.signature.name, ctx, reach, ("sh", "-c", command), seconds)
    printed = (data := (outcome.stdout + outcome.stderr).rstrip(b"\n")).decode(errors="replace")
    notes = notes or how_to_ask(ctx, printed)
    notes += [] if printed.encode() == data else [NOT_UTF_8]
    notes += reach.explain(ctx, printed, failed=bool(outcome.exit_code))
    notes += await unmounted(ctx) if "/mnt" in command else []
    output = "\n".join(filter(None, [printed, *notes]))
    if overrun or outcome.exit_code:
        ending = f"[The command {overrun or f'exited with status {outcome.exit_code}'}.]"
        return ToolOutput(
            f"{output}\n{ending}".lstrip(), is_error=True, exit_code=None if overrun else outcome.exit_code
        )
    return ToolOutput(output or NO_OUTPUT)


SHELL = Tool(
    Signature("shell", "Run a shell command in your workspace. It has python3.", {"command": str}), _shell
)


def snapshots_of(ctx: ToolContext) -> Snapshots:
    return Snapshots(ctx.workspace, ctx.store.record if ctx.is_owners else None, as_agent=True)


async def before_command(ctx: ToolContext, *, writes: bool = True) -> None:
    """Wait for a rewind, and take a restore point. Raises `BadInput` if it cannot. A throw-away workspace has none."""
    if ctx.control and writes:
        points = RestorePoints(ctx.workspace, ctx.store.record if ctx.is_owners else None)
        await asyncio.to_thread(points.keep, ctx.stream, ctx.turn or ctx.call)
    elif ctx.control:
        await asyncio.to_thread(snapshots_of(ctx).recover)
