"""Restore points: a lasting workspace as it was before each command of a live turn or a scheduled task.

They share the snapshots' file, so that equal content is stored once, and nothing else: they have no number among the
snapshots, and displace none of the owner's. Every function blocks, for as long as it takes to read what has changed.
"""

import functools
import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from pawl.base.errors import BadInput
from pawl.store.record.chain import Record
from pawl.store.record.events import TurnStarted
from pawl.store.store import Store
from pawl.store.workspace.snapshot_budget import fit
from pawl.store.workspace.snapshot_file import Damaged, Destination, Point, Snapshot, SnapshotFile, holds_any
from pawl.store.workspace.snapshots import Snapshots
from sandbox.states import HOLE, path_in
from sandbox.watcher import Watcher

log = logging.getLogger(__name__)
_SEE = "`pawl snapshot points` lists those that are kept."


class RestorePoints:
    def __init__(self, workspace: Path, record: Record | None) -> None:
        self._workspace, self.snapshots = workspace.resolve(), Snapshots(workspace, record)
        self._path = SnapshotFile.beside(workspace)

    def all(self) -> list[Point]:
        """Oldest first."""
        if not self._path.exists():
            return []
        with SnapshotFile.locked(self._path) as file:
            return [each for each in file.points() if each.turn and each.generation is not None]

    def keep(self, stream: str, turn: str) -> None:
        """Take a restore point before a command that may write. First waits for a rewind, or finishes a crashed one.

        Raises `BadInput` if what the command might destroy could not be put back.
        """
        try:
            self._keep(stream, turn)
        except Damaged as damage:  # That must not keep the agent from its files.
            log.warning("%s", damage)
            with SnapshotFile.locked(self._path) as file, file.transaction:
                file.add_point(None)
            self._keep(stream, turn)

    def rewind(self, turn: str, step: int = 1, started: datetime | None = None) -> Snapshot:
        """Rewind to before that step of the turn. Returns the snapshot with which the rewind can be undone.

        A turn that ran no command has no point. It left the files as the first one after it `started` found them.
        """

        def find(file: SnapshotFile) -> Destination:
            found = self._generation(file, turn, step, started)
            if found is None:
                which = f"step {step} of " * (step != 1)
                raise BadInput(f"No restore point is kept from before {which}turn {turn!r}. {_SEE}")
            return Destination(generation=found, turn=turn)

        return self.snapshots.rewind_to(find)

    def read(
        self, at: datetime, wanted: Callable[[str], bool], most_bytes: int, turn: str | None = None
    ) -> dict[str, bytes]:
        """The `wanted` files as they were at a time, or before the `turn` that started then, up to `most_bytes` in all.

        Raises `BadInput` if no point from then is kept.
        """
        with SnapshotFile.locked(self._path) as file:
            with file.transaction:
                generation = self._generation(file, turn, 1, at)
            if generation is None:
                raise BadInput(f"No restore point is kept from then. {_SEE}")
            found = {}
            for folder, entries in sorted(file.state(generation).items()):
                for name, entry in sorted(entries.items()):
                    fits = entry.kind == "file" and entry.size <= most_bytes and HOLE not in entry.keys
                    if fits and wanted(path := path_in(folder, name)):
                        found[path] = b"".join(map(file.get, entry.keys))
                        most_bytes -= entry.size
            return found

    def bytes_before(self, time: datetime) -> int | None:
        """What `expire` would free. None if no point is that old."""
        with SnapshotFile.locked(self._path) as file:
            points = [(each.at, each.generation) for each in file.points() if each.generation is not None]
            if all(at >= time for at, _ in points):
                return None
            kept = sorted(
                [*(each for at, each in points if at >= time), *(each.generation for each in file.all())]
            )
            return sum(size for span, size in file.past_bytes().items() if not holds_any(span, kept))

    def expire(self, before: datetime) -> None:
        with SnapshotFile.locked(self._path) as file, file.transaction:
            file.drop_points([each for each in file.points() if each.at < before])
            file.sweep()

    def forget(self, streams: Collection[str] = (), paths: Collection[str] = ()) -> int:
        """Drop the points of these streams and the snapshots that the agent took in them, and take these paths out
        of all the others. No byte of what only they held stays in the file. Returns how many things went.
        """
        self._path.with_suffix(".damaged").unlink(missing_ok=True)
        if not self._path.exists():
            return 0
        with SnapshotFile.locked(self._path) as file:
            self.snapshots.finish_rewind(file)
            with file.transaction:
                points = [each for each in file.points() if each.stream in streams]
                taken = [each for each in file.all() if (each.call or "").rpartition(" ")[0] in streams]
                if points or taken:  # Or the last capture would still hold what they have deleted since.
                    _capture(file, self._workspace)
                    file.drop_points(points)
                for each in taken:
                    file.drop(each)
                versions = sum(map(file.drop_path, paths))
                if points or taken or versions:
                    file.sweep()
            if points or taken or versions:
                file.compact()
        return sum(each.generation is not None for each in points) + len(taken) + versions

    def _generation(self, file: SnapshotFile, turn: str | None, step: int, at: datetime | None) -> int | None:
        """That of the turn's own point, or else of the first point after `at`, or else of the present files."""
        if own := file.points(turn) if turn is not None else []:
            return next((each.generation for each in own if each.step == step), None)
        if not at or step != 1:
            return None
        if later := next((each for each in file.points() if each.at >= at), None):
            return later.generation
        _capture(file, self._workspace)
        return file.generation

    def _keep(self, stream: str, turn: str) -> None:
        with SnapshotFile.locked(self._path, anew_if_damaged=True) as file:
            with suppress(BadInput):  # It has been given up, and the files are saved below as they are.
                self.snapshots.finish_rewind(file)
            watcher = _watcher(self._workspace, self._workspace.stat().st_ino, file.mark)
            try:
                with file.transaction:
                    has_changed = _capture(file, self._workspace, watcher)
                    last = next(reversed(file.points(turn)), None)
                    if last is None or last.generation != file.generation:
                        file.add_point(file.generation, stream, turn, last.step + 1 if last else 1)
                    if has_changed:
                        fit(file, turn)
            except BaseException:
                watcher.distrust()
                raise


def rewind_before(store: Store, turn: str, step: int = 1) -> tuple[Snapshot, str | None]:
    """Rewind the workspace that the turn had. Also returns the guest whose it is, if it is not the owner's."""
    owners = restore_points(store)
    if any(
        each.turn == turn for each in owners.all()
    ):  # Also a scheduled command, which is no turn in the record.
        return owners.rewind(turn, step), None
    event, message = store.turns.received(turn)
    if not (started := store.turns.started(event.stream, turn)):
        raise BadInput(f"The turn {turn} has not begun, so it has changed nothing. `pawl stop` ends it.")
    assert isinstance(started.payload, TurnStarted)
    guest = message.sender.person if message.sender.is_guest else None
    began = None if started.erased else started.at
    return restore_points(store, guest).rewind(turn, step, began), guest


def restore_points(store: Store, guest: str | None = None) -> RestorePoints:
    """The restore points of the owner's workspace, or of that guest's."""
    if guest is None:
        return RestorePoints(store.workspaces.live(), store.record)
    if not (workspace := store.workspaces.of_guest(guest)).is_dir():
        raise BadInput(f"No guest {guest!r} has a workspace here. A guest is named as CHANNEL:ID.")
    return RestorePoints(workspace, None)


def everywhere(store: Store) -> list[RestorePoints]:
    """The restore points of each workspace in this home that has any, or has snapshots."""
    live, folders = store.workspaces.path("live"), filter(Path.is_dir, store.home.workspaces.glob("*"))
    return [
        RestorePoints(each, store.record if each == live else None)
        for each in folders
        if SnapshotFile.beside(each).exists()
    ]


@functools.lru_cache(maxsize=8)
def _watcher(workspace: Path, _inode: int, _mark: str) -> Watcher:
    """A cached watcher, valid for one folder and one snapshot file, whose lock keeps it to one thread at a time."""
    return Watcher(workspace)


def _capture(file: SnapshotFile, workspace: Path, watcher: Watcher | None = None) -> bool:
    try:
        return file.capture(workspace, watcher)
    except OSError as error:
        raise BadInput(
            f"No restore point could be taken ({error}), so nothing was changed. The owner can free some disk "
            "space, or move large files out of the workspace and share their folder with `pawl mount add`."
        ) from error
