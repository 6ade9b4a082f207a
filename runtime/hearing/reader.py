"""The questions that a model is asked about the owner's words.

It is shown those words alone: no reply, page or file, and nothing of the version that answered. It only chooses
and quotes, and a quotation counts only if it is in the words, so it cannot write a rule of its own.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from runtime.models import Model
from runtime.prompts import Prompts, Question
from substrate.encoding import excerpt
from substrate.events.rules import Label
from substrate.fulltext import find_among
from substrate.messages import Message, ModelRequest, Text
from substrate.rules import MAX_REQUEST_CHARS, Rule
from substrate.words import words

T = TypeVar("T")
Reach = Literal["lasting", "partly", "once", "pasted"]
"""`partly`: a standing instruction or fact comes with a task that is for now only."""

READ_CHARS = 2000
"""Of a longer message, its start and its end are read."""
THINKING_TOKENS = 2000
"""A model that thinks first does so out of the same allowance."""
RIVALS_SHOWN, RIVALS_SHOWN_TO_A_SMALL_MODEL = 200, 12

_LABELS: dict[str, Label] = {
    "rule": "rule",
    "complaint": "complaint",
    "request": "request",
    "thanks": "thanks",
}
_REACHES: dict[str, Reach] = {"lasting": "lasting", "partly": "partly", "once": "once", "pasted": "pasted"}


@dataclass(frozen=True)
class Reader:
    model: Model
    prompts: Prompts
    call: Callable[[ModelRequest], Awaitable[str]]
    """Pays for the request, records it, and gives the answer's text."""

    async def label(self, said: str, request: str) -> Label:
        """`request` is the owner's message before this one, if there was one."""
        return await self._choose(self.prompts.label, _shown(said, request), _LABELS) or "unread"

    async def reach(self, said: str, request: str) -> Reach | None:
        """A second look at what was labelled a rule. A wrong rule costs more than a missed one."""
        return await self._choose(self.prompts.lasting, _shown(said, request), _REACHES)

    async def standing_part(self, said: str) -> str | None:
        return await self._quote(self.prompts.quote, _shown(said, ""), said, 300)

    async def corrected_answer(self, said: str, request: str) -> str | None:
        """The answer that a correction gives, as it is written there."""
        return await self._quote(self.prompts.answer, _shown(said, request), said, 30)

    async def contradicted(self, rule: Rule, others: Sequence[Rule]) -> Rule | None:
        """The one that is closest in subject, if both cannot be followed."""
        most = RIVALS_SHOWN_TO_A_SMALL_MODEL if self.model.small else RIVALS_SHOWN
        related = find_among([each.text for each in others], rule.text, "any", most)
        rivals = [others[at] for at in dict.fromkeys([*related, *reversed(range(len(others)))])][:most]
        rivals.sort(key=lambda each: each.id)
        rival = rivals[0] if len(rivals) == 1 else None
        if len(rivals) > 1:
            listed = "\n".join(f"{number}. {_line(each.text)}" for number, each in enumerate(rivals, 1))
            options = {str(number): each for number, each in enumerate(rivals, 1)}
            rival = await self._choose(self.prompts.closest, f"{listed}\nNew: {_line(rule.text)}", options)
        if rival is None:
            return None
        pair = f"Old: {_line(rival.text)}\nNew: {_line(rule.text)}"
        return await self._choose(self.prompts.conflict, pair, {"conflict": rival})

    async def _choose(self, question: Question, shown: str, options: dict[str, T]) -> T | None:
        return options.get(next(iter(words(await self._ask(question, shown, 4))), ""))

    async def _quote(self, question: Question, shown: str, source: str, tokens: int) -> str | None:
        quoted = (await self._ask(question, shown, tokens)).strip()
        return quoted if words(quoted) and quoted in source else None

    async def _ask(self, question: Question, shown: str, tokens: int) -> str:
        messages = []
        for asked, answered in question.examples:
            messages += [_message("user", asked), _message("assistant", answered)]
        return await self.call(
            ModelRequest(
                system=question.system,
                messages=[*messages, _message("user", shown)],
                max_tokens=tokens + (0 if self.model.small else THINKING_TOKENS),
                greedy=True,
            )
        )


def _shown(said: str, request: str) -> str:
    before = f"Before: {_line(request)}\n" if request else ""
    return f"{before}Message: {excerpt(said, READ_CHARS)}"


def _line(text: str) -> str:
    return " ".join(excerpt(text, MAX_REQUEST_CHARS).split())


def _message(role: Literal["user", "assistant"], text: str) -> Message:
    return Message(role=role, content=[Text(text=text)])
