"""What happens to the workspace."""

from typing import Literal

from pydantic import BaseModel, Field


class SnapshotTaken(BaseModel, frozen=True):
    kind: Literal["snapshot_taken"] = "snapshot_taken"
    number: int
    label: str
    state: str = Field(description="A digest of all the files.")


class WorkspaceRewound(BaseModel, frozen=True):
    kind: Literal["workspace_rewound"] = "workspace_rewound"
    to: int | None = Field(description="A snapshot's number, unless it went to before a turn.")
    before_turn: str | None = None
    saved_as: int


WorkspaceEvent = SnapshotTaken | WorkspaceRewound
