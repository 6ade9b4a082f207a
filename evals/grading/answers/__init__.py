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
from evals.grading.answers.target import Quote, Target, Verdict, tokens
from evals.grading.answers.times import Clock, Day
from evals.grading.answers.words import Choice, Words, YesOrNo
from pawl.agent.models.closeness import Ask
from pawl.agent.prompts import Prompts
from pawl.agent.prompts.grading import NO_ANSWER, replied, reported
from pawl.agent.prompts.question import Question
from pawl.base.wording import excerpt

__all__ = ["Expected", "Reader", "Verdict"]

QUESTION_CHARS = 1500
REPLY_CHARS = 6000
"""Of a longer text, its start and its end are read."""
QUOTE_TOKENS = 60
_STANCES = {"affirms": "yes", "denies": "no", NO_ANSWER: NO_ANSWER}
"""The words that the model answers with. Not "yes" and "no", which it might give as its own answer."""


@dataclass(frozen=True)
class Reader:
    """Asks a model which answer a reply gives. It sees the question and the reply, and never the target."""

    prompts: Prompts
    small: bool
    call: Ask

    async def quote(self, question: str, reply: str) -> str:
        """The answer in the reply's own words, or `NO_ANSWER`."""
        request = self.prompts.commitment.request(_shown(question, reply), QUOTE_TOKENS, small=self.small)
        return (await self.call(request)).strip()

    async def yes_or_no(self, question: str, reply: str) -> str:
        """Whether the reply says "yes", "no" or `NO_ANSWER`. Empty if the model gave none of the three."""
        return await self._side(self.prompts.stance, _shown(question, reply))

    async def account(self, question: str, reply: str) -> str:
        """As `yes_or_no`, for a question about the reply, which its writer was not asked."""
        if len(reply) > REPLY_CHARS:  # Any one sentence can turn it round, so an excerpt will not do.
            return ""
        return await self._side(self.prompts.account, reported(reply, question))

    async def _side(self, prompt: Question, shown: str) -> str:
        request = prompt.request(shown, 6, small=self.small)
        return _STANCES.get((await self.call(request)).strip(" .*\n").casefold(), "")


def _shown(question: str, reply: str) -> str:
    return replied(excerpt(question, QUESTION_CHARS), excerpt(reply, REPLY_CHARS))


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
