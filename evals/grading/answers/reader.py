"""Asks a model which answer a reply gives. The model sees the question and the reply, and never the target."""

from dataclasses import dataclass

from pawl.agent.models.closeness import Ask
from pawl.agent.prompts import Prompts
from pawl.agent.prompts.grading import NO_ANSWER, replied, reported
from pawl.agent.prompts.question import Question
from pawl.base.wording import excerpt

QUESTION_CHARS = 1500
REPLY_CHARS = 6000
"""Of a longer text, its start and its end are read."""
QUOTE_TOKENS = 60
_STANCES = {"affirms": "yes", "denies": "no", NO_ANSWER: NO_ANSWER}
"""The words that the model answers with. Not "yes" and "no", which it might give as its own answer."""


@dataclass(frozen=True)
class Reader:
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
