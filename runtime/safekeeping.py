"""The snapshots and restore points of the workspace in which a tool call happens."""

import asyncio

from runtime.context import Site
from substrate.restore_points import RestorePoints
from substrate.snapshots import Snapshots


def snapshots_of(site: Site) -> Snapshots:
    return Snapshots(site.workspace, site.store.record if site.is_owners else None, as_agent=True)


async def before_command(site: Site, *, writes: bool = True) -> None:
    """Wait for a rewind, and take a restore point. Raises `BadInput` if it cannot. A throw-away workspace has none."""
    if site.control and writes:
        points = RestorePoints(site.workspace, site.store.record if site.is_owners else None)
        await asyncio.to_thread(points.keep, site.stream, site.turn or site.call)
    elif site.control:
        await asyncio.to_thread(snapshots_of(site).recover)
