"""What a part has found so far. It holds no id and no time of day, so a replay gives the very same."""

from pydantic import BaseModel

from pawl.store.changes.evidence import Tally


class Score(BaseModel, frozen=True):
    """On the final test, case by case."""

    passed: list[bool]
    tokens: int

    @property
    def rate(self) -> float:
        return sum(self.passed) / len(self.passed)

    @property
    def tokens_a_task(self) -> float:
        return self.tokens / len(self.passed)


class Step(BaseModel, frozen=True):
    """One attempt of the loop."""

    kind: str
    outcome: str
    reason: str
    tokens: int
    seconds: float
    suites: list[str] = []
    surface: str | None = None
    paths: list[str] = []
    practice: Tally | None = None
    sealed: Tally | None = None
    diff: str = ""


class Vote(BaseModel, frozen=True):
    samples: int
    score: Score
    any_right: list[bool]
    """What a perfect chooser among the samples would get."""


class Greedy(BaseModel, frozen=True):
    kept: list[int]
    """The numbers of the changes, from 1."""
    score: Score


class Exchange(BaseModel, frozen=True):
    question: str
    reply: str
    correction: str | None


class Result(BaseModel):
    part: str
    families: list[str] = []
    """Of each case of the final test."""
    chat: list[Exchange] = []
    steps: list[Step] = []
    end: str | None = None
    """Why the loop stopped. None while it runs."""
    seed: Score | None = None
    final: Score | None = None
    vote: Vote | None = None
    greedy: Greedy | None = None
    curve: dict[int, Score] = {}
    """By the index of the step that adopted the version."""
    tokens: int = 0
    seconds: float = 0
    finished: bool = False

    @property
    def changes(self) -> list[Step]:
        return [step for step in self.steps if step.kind == "change"]
