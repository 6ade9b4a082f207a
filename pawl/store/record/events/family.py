"""Events about an agent and its clones."""

from typing import Literal

from pydantic import BaseModel, Field


class CloneMade(BaseModel, frozen=True):
    """A clone was made. This goes in the parent's record."""

    kind: Literal["clone_made"] = "clone_made"
    clone: str
    name: str
    version: str
    by: str
    extras: list[str] = Field(description="What went along on the owner's word.")


class ClonedFrom(BaseModel, frozen=True):
    """This agent was made as a clone. This goes in the clone's record."""

    kind: Literal["cloned_from"] = "cloned_from"
    parent: str
    name: str
    version: str
    by: str
    extras: list[str]


class CloneForgotten(BaseModel, frozen=True):
    kind: Literal["clone_forgotten"] = "clone_forgotten"
    clone: str


class RelativeFound(BaseModel, frozen=True):
    kind: Literal["relative_found"] = "relative_found"
    relative: str


class AllowanceSet(BaseModel, frozen=True):
    """A clone's daily allowance was set. This goes in both records."""

    kind: Literal["allowance_set"] = "allowance_set"
    name: str
    daily_usd: float


class ChangeOffered(BaseModel, frozen=True):
    """A clone offered a change to its parent. In the clone's record only: the parent's change names its source."""

    kind: Literal["change_offered"] = "change_offered"
    change: str
    parent: str
    as_change: str


FamilyEvent = CloneMade | ClonedFrom | CloneForgotten | RelativeFound | AllowanceSet | ChangeOffered
