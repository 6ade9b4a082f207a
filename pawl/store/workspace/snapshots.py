"""Snapshots of a workspace, and rewinding it. A rewind changes files, and never the record.

Every method blocks, for seconds if the workspace is large.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from pawl.base.encoding import canonical, digest
from pawl.base.errors import BadInput
from pawl.store.record.chain import Record
from pawl.store.record.events.operations import SnapshotTaken, WorkspaceRewound
from pawl.store.workspace.snapshot_budget import fit
from pawl.store.workspace.snapshot_file import Destination, Snapshot, SnapshotFile
from sandbox.states import needed, restore

STREAM = "workspace"
MAX_LABEL_CHARS = 200


class Snapshots:
    def __init__(self, workspace: Path, record: Record | None, *, as_agent: bool = False) -> None:
        """A throw-away workspace has no `record`. What the agent takes never displaces what the owner took."""
        self._workspace, self._record, self._as_agent = workspace.resolve(), record, as_agent
        self._path = SnapshotFile.beside(workspace)

    def all(self) -> list[Snapshot]:
        """Oldest first."""
        if not self._path.exists():
            return []
        with SnapshotFile.locked(self._path) as file:
            return file.all()

    def take(self, label: str = "", call: str | None = None) -> Snapshot:
        if len(label) > MAX_LABEL_CHARS:
            raise BadInput(f"A label is at most {MAX_LABEL_CHARS} characters. Shorten it.")
        with SnapshotFile.locked(self._path) as file:
            self.finish_rewind(file)
            with file.transaction:
                taken = _taken_by(file, call) or self._take(file, " ".join(label.split()), call=call)
            self._note(taken)
            return taken

    def remove(self, numbers: Collection[int]) -> None:
        with SnapshotFile.locked(self._path) as file:
            self.finish_rewind(file)
            with file.transaction:
                for each in [_numbered(file, number) for number in numbers]:
                    file.drop(each)
                file.sweep()

    def rewind(self, number: int, call: str | None = None) -> Snapshot:
        """Rewind to a snapshot. Returns the snapshot taken just before, with which the rewind can be undone."""
        return self.rewind_to(
            lambda file: Destination(generation=_numbered(file, number).generation, number=number), call
        )

    def rewind_to(self, find: Callable[[SnapshotFile], Destination], call: str | None = None) -> Snapshot:
        with SnapshotFile.locked(self._path) as file:
            self.finish_rewind(file)
            if earlier := _taken_by(file, call):
                return earlier
            with file.transaction:
                to = find(file)
                label = f"before the rewind to {to}"
                saved = self._take(file, label, call=call, is_automatic=True, rewinding_to=to)
                file.add_point(saved.generation)
                # Damage is found before any file is touched.
                for key in needed(file.state(saved.generation), file.state(to.generation)):
                    file.get(key)
            self._finish(file, saved, saved)
            return saved

    def recover(self) -> None:
        """Wait for a rewind that is under way, or finish one that a crash cut off."""
        # Snapshots that are damaged must not keep the agent from its files.
        if self._path.exists():
            with suppress(BadInput), SnapshotFile.locked(self._path) as file:
                self.finish_rewind(file)

    def finish_rewind(self, file: SnapshotFile) -> None:
        """Finish a rewind that a crash cut off, if there is one."""
        if not (saved := next((each for each in file.all() if each.rewinding_to), None)):
            return
        try:
            with file.transaction:  # The owner may have added files since the crash.
                label = f"midway in the rewind to {saved.rewinding_to}"
                present = self._take(file, label, is_automatic=True, is_agents=saved.is_agents)
        except BadInput:
            _end_rewind(file, saved)
            raise
        self._note(present)
        self._finish(file, saved, present)

    def _finish(self, file: SnapshotFile, saved: Snapshot, present: Snapshot) -> None:
        to = saved.rewinding_to
        assert to is not None
        self._note(saved)
        try:
            restore(file, self._workspace, file.state(present.generation), file.state(to.generation))
        except OSError as error:
            _end_rewind(file, saved)
            raise BadInput(
                f"The rewind stopped part of the way: {error}. Snapshot {saved.number} has the files as they "
                "were before it. Check the disk, let running commands end, and rewind again."
            ) from error
        if self._record:
            rewound = WorkspaceRewound(to=to.number, before_turn=to.turn, saved_as=saved.number)
            self._record.publish(STREAM, rewound, key=f"rewound:{saved.at}")
        _end_rewind(file, saved)

    def _take(self, file: SnapshotFile, label: str, **fields: object) -> Snapshot:
        try:
            file.capture(self._workspace, reread=True)
        except OSError as error:
            raise BadInput(
                f"The workspace cannot be saved ({error}), so nothing was changed. "
                "Free some disk space, and try again."
            ) from error
        state = file.state(file.generation)
        sizes = [each.size for listing in state.values() for each in listing.values() if each.kind == "file"]
        taken = Snapshot.model_validate(
            {
                "number": max((each.number for each in file.all()), default=0) + 1,
                "at": datetime.now(UTC),
                "label": label,
                "state": digest(canonical(state)),
                "files": len(sizes),
                "size": sum(sizes),
                "generation": file.generation,
                "is_agents": self._as_agent,
                **fields,
            }
        )
        file.save(taken)
        fit(file)
        return taken

    def _note(self, taken: Snapshot) -> None:
        if self._record:
            event = SnapshotTaken(number=taken.number, label=taken.label, state=taken.state)
            self._record.publish(STREAM, event, key=f"taken:{taken.at}")


def _numbered(file: SnapshotFile, number: int) -> Snapshot:
    kept = {each.number: each for each in file.all()}
    if number not in kept:
        raise BadInput(
            f"There is no snapshot {number}. Those kept are: {', '.join(map(str, kept)) or 'none'}."
        )
    return kept[number]


def _taken_by(file: SnapshotFile, call: str | None) -> Snapshot | None:
    return next((each for each in file.all() if call and each.call == call), None)


def _end_rewind(file: SnapshotFile, saved: Snapshot) -> None:
    with file.transaction:
        file.save(saved.model_copy(update={"rewinding_to": None}))
