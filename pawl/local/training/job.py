"""The files that pass between the worker and the trainer: the job, and its outcome."""

from typing import Literal

from pydantic import BaseModel, Field

from pawl.base.messages import Message, ModelRequest
from pawl.settings.weights import Base, Recipe

JOB_FILE, OUTCOME_FILE = "job.json", "outcome.json"


class Example(BaseModel, frozen=True):
    """One model call: what was asked, and the answer to learn."""

    kind: Literal["turn", "episode"]
    source: str = Field(description="The turn's id, or the episode's stream.")
    request: ModelRequest
    answer: Message


class Job(BaseModel, frozen=True):
    base: Base
    recipe: Recipe
    min_examples: int
    examples: list[Example]


class Outcome(BaseModel, frozen=True):
    revision: str | None
    used: list[int] = Field(description="The examples that fitted, by index.")
    losses: list[float]
