"""What the owner says in each part, in order. Kinds of request take turns, so half a run is a fair sample."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from benchmarks.owner import checks
from benchmarks.owner.computing import FAMILIES
from benchmarks.self_improvement.families import check_installed

Role = Literal[
    "opener",
    "correction",
    "note",
    "habit",
    "everyday",
    "computing",
    "follow-up",
    "procedure",
    "rewrite",
    "loop",
]
RULES_ALONE, OWN_NOTES, WITH_THE_LOOP = MONTH = ("month-rules", "month-notes", "month-pawl")
CASES_A_FAMILY = 6
SEED = "owner"


class Step(BaseModel, frozen=True):
    role: Role
    request: str
    group: str = ""
    """The habit or the family."""
    target: str | None = None
    earlier: list[str] = []
    """What is said first in the same conversation."""
    files: dict[str, str] = {}
    makes: str | None = None
    """The name of the file that is checked in place of the reply."""

    @property
    def opens_a_conversation(self) -> bool:
        return self.role not in ("correction", "follow-up")

    @property
    def stands_alone(self) -> bool:
        """Whether it is a whole conversation that no other builds on."""
        return self.role in ("habit", "everyday", "computing", "procedure")


@dataclass(frozen=True)
class Part:
    steps: Callable[[], list[Step]]
    hearing: bool


def _corrections(habits: list[checks.Habit]) -> list[Step]:
    return [
        step
        for habit in habits
        for step in (
            Step(
                role="opener",
                request=habit.opener,
                group=habit.name,
                earlier=habit.earlier,
                files=habit.files,
            ),
            Step(role="correction", request=habit.correction, group=habit.name),
        )
    ]


def _notes() -> list[Step]:
    return [Step(role="note", request=habit.correction, group=habit.name) for habit in checks.habits()]


def _unseen(habits: list[checks.Habit]) -> list[Step]:
    return _in_turns([_asking("habit", habit.name, habit.requests) for habit in habits])


def _asking(role: Role, group: str, requests: list[checks.Request]) -> list[Step]:
    return [
        Step(
            role=role,
            request=each.text,
            group=group,
            earlier=each.earlier,
            files=each.files,
            makes=each.makes,
        )
        for each in requests
    ]


def _everyday() -> list[Step]:
    return [Step(role="everyday", request=each.text) for each in checks.everyday()]


def _computing() -> list[Step]:
    check_installed("reasoning_gym")
    return _in_turns(
        [
            [
                Step(role="computing", request=case.input, group=family.name, target=str(case.target))
                for case in (task.case for task in family.tasks(SEED, CASES_A_FAMILY))
            ]
            for family in FAMILIES
        ]
    )


def _follow_ups() -> list[Step]:
    return [
        Step(role="follow-up" if number else "opener", request=text)
        for conversation in checks.follow_ups()
        for number, text in enumerate(conversation)
    ]


def _in_turns(groups: list[list[Step]]) -> list[Step]:
    return [step for turn in zip(*groups, strict=True) for step in turn]


PARTS = {
    "rules": Part(
        lambda: [*_corrections(checks.habits()), *_unseen(checks.habits()), *_everyday()], hearing=True
    ),
    "plain": Part(lambda: [*_everyday(), *_unseen(checks.habits())], hearing=False),
    "notes": Part(lambda: [*_notes(), *_unseen(checks.habits())], hearing=False),
    "computing": Part(_computing, hearing=False),
    "follow-ups": Part(_follow_ups, hearing=True),
}


def month(only: Collection[str] = ()) -> dict[str, Part]:
    """The three arms of the owner's month, on the habits and the procedure that `only` names, or on all."""
    whole = checks.month()
    habits, procedure = [each for each in whole.habits if not only or each.name in only], whole.procedure
    asked, test = [], _unseen(habits)
    if not only or procedure.name in only:
        asked = _asking("opener", procedure.name, procedure.asked)
        test += _asking("procedure", procedure.name, procedure.requests)
    rewrites = [
        Step(role="rewrite", request=each.correction, group=each.name, earlier=[*each.earlier, each.opener])
        for each in habits
    ]
    taught = [*_corrections(habits), *asked]
    return {
        RULES_ALONE: Part(lambda: [*taught, *test], hearing=True),
        OWN_NOTES: Part(lambda: [*rewrites, *asked, *test], hearing=False),
        WITH_THE_LOOP: Part(lambda: [*taught, Step(role="loop", request=""), *test], hearing=True),
    }
