"""Bringing the git mirror up to date after a crash or a full disk left it behind the record."""

import asyncio
from dataclasses import dataclass

from substrate.home import has_room
from substrate.store import Store


@dataclass
class MirrorKeeper:
    store: Store
    _mirrored: str | None = None

    async def catch_up(self) -> None:
        """It runs git once for each incumbent, and not at every look."""
        incumbent, folder = self.store.incumbent(), self.store.home.path
        if incumbent != self._mirrored and has_room(folder):
            await asyncio.to_thread(self.store.versions.sync_git, incumbent)
            self._mirrored = incumbent if has_room(folder) else None
