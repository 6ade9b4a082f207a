"""Every exchange, in one file that only grows. It holds no verdict: the report works those out."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from benchmarks.lines import whole_lines
from benchmarks.owner.parts import Step
from pawl.base.errors import BadInput


class SeenRule(BaseModel, frozen=True):
    id: int
    text: str
    state: str


class Exchange(Step, frozen=True):
    part: str
    model: str
    conversation: str
    reply: str
    error: str | None = None
    """Why the turn failed. It counts as a miss."""
    seconds: float
    rules: list[SeenRule]
    """Those that appeared with it, or changed their state."""
    made: str = ""
    """The text of the file that `makes` names."""
    tokens: int = 0
    """Of its conversation so far, without the reader's."""


def read(path: Path) -> list[Exchange]:
    try:
        return [Exchange.model_validate_json(line) for line in whole_lines(path)]
    except ValidationError as error:
        raise BadInput(
            f"{path} holds no results of this benchmark. Name another folder with --work."
        ) from error


def rules_after(exchanges: list[Exchange]) -> dict[int, SeenRule]:
    return {rule.id: rule for each in exchanges for rule in each.rules}
