"""What happens to the workspace."""

from typing import Literal

from pydantic import BaseModel


class SnapshotTaken(BaseModel, frozen=True):
    kind: Literal["snapshot_taken"] = "snapshot_taken"
    snapshot: str


WorkspaceEvent = SnapshotTaken
