"""The proposals that competed to be a change's candidate."""

from pydantic import BaseModel, Field


class Contestant(BaseModel, frozen=True):
    """Every figure is of practice cases, so the agent may read it."""

    number: int = Field(description="From 1, in the order in which they were written.")
    summary: str = Field(description="What its proposer said of it.")
    tree: str | None = Field(
        default=None, description="Artifact: its files, as a `Snapshot`. None if nothing was edited."
    )
    paths: list[str] = []
    flaw: str | None = Field(default=None, description="Why it did not compete.")
    same_as: int | None = Field(default=None, description="An earlier one that competes in its place.")
    cases: int = Field(default=0, description="How many it was run on before it won or was dropped.")
    passed: int = 0
    incumbent_passed: int = Field(default=0, description="Of the same cases.")
    chosen: bool = False

    @property
    def competes(self) -> bool:
        return self.tree is not None and self.flaw is None and self.same_as is None
