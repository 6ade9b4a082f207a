"""The types that the ways of writing cases share: a seed, a draft or a refusal, and the cases already taken."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from evals.cases.case import Case, normalise
from evals.writer.labels import agree, plain
from evals.writer.review import answer_of
from evals.writer.values import Draw, Value, values_in


@dataclass(frozen=True)
class Seed:
    """A request, and its answer if a person gave one."""

    request: str
    target: str | None


@dataclass(frozen=True)
class Draft:
    cases: list[Case]
    verified: str
    own: Case | None = None
    """The seed's request, with the answer that was agreed on."""
    programs: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Refusal:
    reason: str
    """It quotes no case."""


class Taken:
    """The cases that there are already. A near-copy of one would count it twice, or give it away if it is sealed."""

    def __init__(self, cases: Iterable[Case] = ()) -> None:
        self._cases: list[tuple[set[Value], str, str]] = []
        for case in cases:
            self.add(case)

    def add(self, case: Case) -> None:
        values = {slot.value for slot in values_in(case.input)}
        self._cases.append((values, _words(case.input), plain(answer_of(case))))

    def has_values(self, draw: Draw) -> bool:
        """Whether a case has these values already, in whatever words, order or format."""
        spelt = [(value, _words(value) if isinstance(value, str) else None) for value in draw]
        return any(
            all(value in values or (text is not None and text in words) for value, text in spelt)
            for values, words, _ in self._cases
        )

    def has_question(self, request: str, answer: str) -> bool:
        """Whether a case has this question or this answer. No rule detects a paraphrase, so the answer stands in."""
        asked = _words(request)
        return any(asked == words or agree(answer, theirs) for _, words, theirs in self._cases)


def _words(text: str) -> str:
    words = re.findall(r"\w+", normalise(text))
    return f" {' '.join(words)} "
