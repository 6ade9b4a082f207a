"""Gives a tool call its workspace's snapshots, and takes a restore point before a command that writes."""

import asyncio

from pawl.agent.context import ToolContext
from pawl.store.workspace.restore_points import RestorePoints
from pawl.store.workspace.snapshots import Snapshots


def snapshots_of(ctx: ToolContext) -> Snapshots:
    return Snapshots(ctx.workspace, ctx.store.record if ctx.is_owners else None, as_agent=True)


async def before_command(ctx: ToolContext, *, writes: bool = True) -> None:
    """Wait for a rewind, and take a restore point. Raises `BadInput` if it cannot. A throw-away workspace has none."""
    if ctx.control and writes:
        points = RestorePoints(ctx.workspace, ctx.store.record if ctx.is_owners else None)
        await asyncio.to_thread(points.keep, ctx.stream, ctx.turn or ctx.call)
    elif ctx.control:
        await asyncio.to_thread(snapshots_of(ctx).recover)
