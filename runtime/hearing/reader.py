"""The questions that a model is asked about the owner's words.

It is shown those words alone: no reply, page or file, and nothing of the version that answered. It only chooses
and quotes, and a quotation counts only if it is in the words, so it cannot write a rule of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from runtime import closeness
from runtime.models import Model
from runtime.prompts import Prompts, Question, paired, shown
from substrate.encoding import excerpt
from substrate.events.rules import Label
from substrate.fulltext import find_among
from substrate.messages import Message, ModelRequest, Text
from substrate.rules import MAX_REQUEST_CHARS, Rule
from substrate.words import words

READ_CHARS = 2000
"""Of a longer message, its start and its end are read."""
THINKING_TOKENS = 2000
"""A model that thinks first does so out of the same allowance."""
EXAMPLES_FOR_A_LARGE_MODEL = 9
MOST_RIVALS = 200

_LABELS: dict[str, Label] = {
    "preference": "rule",
    "fact": "rule",
    "wrong": "complaint",
    "edit": "request",
    "task": "request",
    "thanks": "thanks",
    "pasted": "request",
}


@dataclass(frozen=True)
class Reader:
    model: Model
    prompts: Prompts
    call: closeness.Ask
    """Pays for the request, records it, and gives the answer's text."""

    async def label(self, said: str, request: str) -> Label:
        """`request` is the owner's message before this one, if there was one."""
        return _LABELS.get(await self._word(self.prompts.label, _shown(said, request)), "unread")

    async def in_english(self, said: str) -> str:
        """Empty if it is in English. A small model that is shown a rule in another language answers in that one."""
        if await self._word(self.prompts.language, _shown(said, "")) == "english":
            return ""
        return " ".join((await self._ask(self.prompts.translate, _shown(said, ""), 150)).split())

    async def holds_everywhere(self, said: str) -> bool:
        """Whether it is about every reply, and not about one subject."""
        return await self._word(self.prompts.subject, _shown(said, "")) in ("style", "")

    async def standing_part(self, said: str) -> str | None:
        return await self._quote(self.prompts.quote, _shown(said, ""), said, 400)

    async def corrected_answer(self, said: str, request: str) -> str | None:
        """The answer that a correction gives, as it is written there."""
        return await self._quote(self.prompts.answer, _shown(said, request), said, 30)

    async def contradicted(self, rule: Rule, others: Sequence[Rule]) -> list[Rule]:
        """A rule that is replaced by mistake is a loss, so each likely one is asked about alone, in both orders."""
        rivals = await self._rivals(rule, others)
        return [each for each in rivals if await self._oppose(each, rule) and await self._oppose(rule, each)]

    async def _oppose(self, one: Rule, other: Rule) -> bool:
        pair = paired(_line(one.text), _line(other.text))
        return await self._word(self.prompts.conflict, pair) == "opposite"

    async def _rivals(self, rule: Rule, others: Sequence[Rule]) -> Sequence[Rule]:
        if self.model.embedded and others:
            near = await closeness.related(self.call, self.prompts, rule.text, closeness.described(others))
            return [others[at] for at in near or ()]
        if len(others) <= 1:
            return others
        sharing = find_among([each.text for each in others], rule.text, "any", MOST_RIVALS)
        if self.model.small:
            return [others[at] for at in sharing[: closeness.MOST_RELATED]]
        likely = sorted(list(dict.fromkeys([*sharing, *range(len(others))[::-1]]))[:MOST_RIVALS])
        numbered = {str(number): others[at] for number, at in enumerate(likely, 1)}
        listed = "\n".join(f"{number}. {_line(each.text)}" for number, each in numbered.items())
        chosen = await self._word(self.prompts.rival, f"{listed}\nNew: {_line(rule.text)}")
        return [numbered[chosen]] if chosen in numbered else []

    async def _word(self, question: Question, asked: str) -> str:
        return next(iter(words(await self._ask(question, asked, 4))), "")

    async def _quote(self, question: Question, asked: str, source: str, tokens: int) -> str | None:
        quoted = (await self._ask(question, asked, tokens)).strip()
        return quoted if words(quoted) and quoted in source else None

    async def _ask(self, question: Question, asked: str, tokens: int) -> str:
        small, messages = self.model.small, []
        for example, answer in question.examples[: None if small else EXAMPLES_FOR_A_LARGE_MODEL]:
            messages += [_message("user", example), _message("assistant", answer)]
        return await self.call(
            ModelRequest(
                system=question.system,
                messages=[*messages, _message("user", asked)],
                max_tokens=tokens + (0 if small else THINKING_TOKENS),
                greedy=True,
            )
        )


def _shown(said: str, request: str) -> str:
    return shown(excerpt(said, READ_CHARS), _line(request))


def _line(text: str) -> str:
    return " ".join(excerpt(text, MAX_REQUEST_CHARS).split())


def _message(role: Literal["user", "assistant"], text: str) -> Message:
    return Message(role=role, content=[Text(text=text)])
