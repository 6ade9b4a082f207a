"""Decides whether a reply gives the target as its answer.

A program decides where there is one reading: a reply that is just a value, or one that holds the target in no form.
Otherwise a model quotes the reply's answer, and the program compares that. What neither can read is ungraded.
"""

import asyncio
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

from evals.grading.answers.markup import final_answer, unwrapped, without_latex
from evals.grading.answers.quantities import Quantity
from evals.grading.answers.reader import Reader
from evals.grading.answers.target import Quote, Target, Verdict, tokens
from evals.grading.answers.times import Clock, Day
from evals.grading.answers.words import Choice, Words, YesOrNo
from pawl.agent.prompts.grading import NO_ANSWER

__all__ = ["Expected", "Reader", "Verdict"]


@dataclass(frozen=True)
class Expected:
    any_of: Sequence[str]
    question: str
    locale: str = "en"
    """Decides what 1,694 and 03/04/2030 are, where the text does not show it."""
    tolerance: Decimal = Decimal(0)

    async def grade(self, reply: str, reader: Reader) -> Verdict:
        if verdict := await asyncio.to_thread(self.settle, reply):
            return verdict
        quoted = await self.read(reply, reader)
        if quoted.casefold() == NO_ANSWER:
            return "wrong"
        spare = frozenset(word for word in tokens(self.question) if word.isalpha())
        return await asyncio.to_thread(self._compare, quoted, reply, spare) or "ungraded"

    async def read(self, reply: str, reader: Reader) -> str:
        ask = reader.yes_or_no if all(isinstance(each, YesOrNo) for each in self._targets) else reader.quote
        return await ask(self.question, reply)

    def settle(self, reply: str) -> Verdict | None:
        """The verdict, where it needs no model."""
        if reply.strip() in self.any_of:
            return "right"
        return self._compare(reply, reply, frozenset()) or (None if self.appears_in(reply) else "wrong")

    def appears_in(self, reply: str) -> bool:
        """Whether the reply holds the target in any form, as its answer or not."""
        return any(target.appears_in(_plain(reply)) or target.appears_in(reply) for target in self._targets)

    def _compare(self, quoted: str, reply: str, spare: frozenset[str]) -> Verdict | None:
        """The verdict on the innermost form that can be read, unless an outer one is the target."""
        verdicts: set[Verdict] = set()
        for form in unwrapped(without_latex(quoted)):
            place = form if quoted == reply else _plain(reply)
            verdicts = {target.compare(Quote(form, place, spare)) for target in self._targets}
            if "right" in verdicts:
                return "right"
        return "wrong" if verdicts == {"wrong"} else None

    @functools.cached_property
    def _targets(self) -> list[Target]:
        return [self._target(without_latex(final_answer(each))) for each in self.any_of]

    def _target(self, text: str) -> Target:
        text = text.removesuffix(".") if text[:-1].strip(".") else text
        return (
            YesOrNo.read(text)
            or Choice.read(text, self.question)
            or Day.read(text, self.question, self.locale)
            or Clock.read(text, self.question)
            or Quantity.read(text, self.question, self.locale, Fraction(self.tolerance))
            or Words(text, self.question)
        )


def _plain(reply: str) -> str:
    return without_latex(reply).replace("**", "")
