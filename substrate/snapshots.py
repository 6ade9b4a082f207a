"""Snapshots of a workspace, and rewinding it to one. A rewind changes files, and never the record.

Every method blocks, for seconds if the workspace is large.
"""

from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from sandbox.files import tree_bytes
from sandbox.states import Capture, TooMuch, reachable, restore
from substrate.errors import BadInput
from substrate.events.workspace import SnapshotTaken, WorkspaceRewound
from substrate.record import Record
from substrate.snapshot_file import Snapshot, SnapshotFile

STREAM = "workspace"
MAX_WORKSPACE_BYTES = 1_000_000_000
MAX_STORED_BYTES = 3_000_000_000
MAX_ASKED_FOR = 50
MAX_BEFORE_REWINDS = 10
MAX_LABEL_CHARS = 200


class Snapshots:
    def __init__(self, workspace: Path, record: Record | None) -> None:
        """A throw-away workspace has no `record`."""
        self._workspace, self._record = workspace.resolve(), record
        # Beside the workspace: no sandbox sees it there, and it is discarded with a throw-away one.
        self._path = self._workspace.with_name(f"{self._workspace.name}.snapshots")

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
            self._recover(file)
            taken = _taken_by(file, call) or self._take(file, " ".join(label.split()), call)
            self._note(taken)
            return taken

    def rewind(self, number: int, call: str | None = None) -> Snapshot:
        """Returns the snapshot of how things were just before, with which the rewind can be undone."""
        with SnapshotFile.locked(self._path) as file:
            self._recover(file)
            if earlier := _taken_by(file, call):
                return earlier
            kept = {each.number: each for each in file.all()}
            if number not in kept:
                known = ", ".join(map(str, kept)) or "none"
                raise BadInput(f"There is no snapshot {number}. Those kept are: {known}.")
            # Damage is found before any file is touched.
            for key in reachable(file, [kept[number].state]):
                file.get(key)
            saved = self._take(file, f"before the rewind to {number}", call, rewind_to=number)
            self._finish(file, saved, saved)
            return saved

    def recover(self) -> None:
        """Wait for a rewind that is under way, or finish one that a crash cut off."""
        # Snapshots that are damaged must not keep the agent from its files.
        if self._path.exists():
            with suppress(BadInput), SnapshotFile.locked(self._path) as file:
                self._recover(file)

    def _recover(self, file: SnapshotFile) -> None:
        if not (saved := next((each for each in file.all() if each.rewinding), None)):
            return
        try:
            # The owner may have added files since the crash.
            spared = (saved.number, saved.before_rewind_to)
            present = self._take(file, f"midway in the rewind to {saved.before_rewind_to}", spared=spared)
        except BadInput:
            _end_rewind(file, saved)
            raise
        self._note(present)
        self._finish(file, saved, present)

    def _finish(self, file: SnapshotFile, saved: Snapshot, present: Snapshot) -> None:
        [wanted] = (each for each in file.all() if each.number == saved.before_rewind_to)
        self._note(saved)
        try:
            restore(file, self._workspace, present.state, wanted.state)
        except OSError as error:
            _end_rewind(file, saved)
            raise BadInput(
                f"The rewind stopped part of the way: {error}. Snapshot {saved.number} has the files as they "
                "were before it. Check the disk, let running commands end, and rewind again."
            ) from error
        if self._record:
            rewound = WorkspaceRewound(to=wanted.number, saved_as=saved.number)
            self._record.publish(STREAM, rewound, key=f"rewound:{saved.at}")
        _end_rewind(file, saved)

    def _take(
        self,
        file: SnapshotFile,
        label: str,
        call: str | None = None,
        rewind_to: int | None = None,
        spared: Collection[int | None] = (),
    ) -> Snapshot:
        with file.transaction:
            capture = Capture(file, MAX_WORKSPACE_BYTES)
            taken = Snapshot(
                state=self._capture(capture),
                number=max((each.number for each in file.all()), default=0) + 1,
                at=datetime.now(UTC),
                label=label,
                files=capture.files,
                size=capture.size,
                call=call,
                before_rewind_to=rewind_to,
                rewinding=rewind_to is not None,
            )
            file.save(taken)
            _prune(file, (*spared, taken.number, rewind_to))
        return taken

    def _capture(self, capture: Capture) -> str:
        try:
            if tree_bytes(self._workspace) > capture.max_bytes:  # Far quicker than finding out by reading.
                raise TooMuch(f"holds more than {capture.max_bytes:,} bytes")
            return capture.of(self._workspace)
        except (TooMuch, OSError) as error:
            cause = error if isinstance(error, TooMuch) else f"cannot be read ({error})"
            raise BadInput(
                f"The workspace {cause}, so no snapshot was taken and nothing was changed. "
                "Remove what is not needed, and try again."
            ) from error

    def _note(self, taken: Snapshot) -> None:
        if self._record:
            event = SnapshotTaken(number=taken.number, label=taken.label, state=taken.state)
            self._record.publish(STREAM, event, key=f"taken:{taken.at}")


def _taken_by(file: SnapshotFile, call: str | None) -> Snapshot | None:
    return next((each for each in file.all() if call and each.call == call), None)


def _end_rewind(file: SnapshotFile, saved: Snapshot) -> None:
    with file.transaction:
        file.save(saved.model_copy(update={"rewinding": False}))


def _prune(file: SnapshotFile, spared: Collection[int | None]) -> None:
    """Oldest first. The two kinds are counted apart, so that rewinds do not push out what was asked for."""
    for asked_for, limit in ((True, MAX_ASKED_FOR), (False, MAX_BEFORE_REWINDS)):
        kind = [each for each in file.all() if (each.before_rewind_to is None) == asked_for]
        for each in [each for each in kind if each.number not in spared][: max(0, len(kind) - limit)]:
            file.drop(each)
    for each in file.all():
        if file.size() <= MAX_STORED_BYTES:
            break
        if each.number not in spared:
            file.drop(each)
