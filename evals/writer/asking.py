"""The case writer's prompts and model calls. Each question stands alone, and is short enough for a small model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from evals.grading.judge import call_once, consult
from evals.writer.targets import target_in
from pawl.agent.context import Runtime
from pawl.agent.rules.reader import Reader

Nature = Literal["compute", "fact", "open"]

_NATURE = (
    "Sort a request, in one word. COMPUTE: calculating, converting, counting or rearranging. FACT: one lasting fact "
    "of general knowledge. OPEN: advice, writing, errands, news or the user's own affairs. Examples:\n"
    "Count the vowels in lantern. -> COMPUTE\nWho wrote Emma? -> FACT\nPlan my trip. -> OPEN"
)
_WORDS = (
    "A request works on a word or a text that it gives. On the first line, copy that word or text exactly. "
    "On the second line, list 30 varied others that could take its place. Example:\n"
    "Request: Spell lantern backwards.\nlantern\nmeadow, biscuit, harbour, violin, ..."
)
_REWORD = (
    "Paraphrase a request in three ways, keeping its meaning, numbers and dates. Example:\n"
    "Request: What is the area of a 12 by 7 room?\n"
    "1. A room measures 12 by 7. Find its area.\n"
    "2. Tell me how much floor a 12 by 7 room has.\n"
    "3. I need the area of a room with sides 12 and 7."
)
_SOLVERS = (
    "Write a short Python function that computes the answer to a request, for any values of its parameters.",
    "You are a careful programmer. Write the Python function that answers every request of this form.",
)
_SOLVER_RULES = (
    "Use only the standard library. Return the bare answer, not a sentence. "
    "Answer with one code block: no comments, docstring, examples or explanation."
)
_QUESTIONS = (
    "Write {count} new questions of the same kind as the example, each about something else, one on each line. "
    "Each must have one short, certain, lasting answer. Do not give the answers."
)
_ANSWERERS = (
    "Answer each numbered question.",
    "You are a reference librarian. Give the fact that each numbered question asks for.",
    "You check facts. Write down the correct answer to each numbered question.",
)
_ANSWER_RULES = "Write one line for each: its number, a full stop, and the bare answer. If unsure, answer ?"
WITNESSES = len(_ANSWERERS)
_THINKING_ROOM = 4000
"""Extra output tokens, since a model that thinks first does so out of the same allowance."""
_LARGE_CONTEXT = 32_000
_NUMBERED = re.compile(r"\s*(\d{1,3})[.):] +(.+)")


@dataclass(frozen=True)
class Asker:
    """Asks the main model, whatever the harness routes to, on a sealed stream and from the improvement budget."""

    runtime: Runtime
    stream: str

    async def target(self, remark: str, request: str) -> str | None:
        """The answer that a correction gives, if it gives one that can be read in only one way."""
        runtime = self.runtime
        reader = Reader(runtime.model, runtime.prompts, partial(call_once, runtime, self.stream, "sealed"))
        quoted = await reader.corrected_answer(remark, request)
        return quoted and target_in(quoted, remark, request, runtime.locale)

    async def nature(self, request: str) -> Nature:
        chosen = await self._choose(_NATURE, f"{request} ->", ["compute", "fact", "open"])
        return "compute" if chosen == "compute" else "fact" if chosen == "fact" else "open"

    async def words(self, request: str) -> dict[str, list[str]]:
        """A piece of the request that is its data, and what could stand in its place."""
        lines = _lines(await self._ask(_WORDS, f"Request: {request}", 200))
        first, *rest = [line for line in lines if not line.startswith("Request:")] or [""]
        word = _bare(first)
        others = dict.fromkeys(_bare(each) for line in rest for each in line.split(","))
        return {word: [each for each in others if 0 < len(each) <= 200]} if word and any(others) else {}

    async def rewordings(self, request: str) -> list[str]:
        return _lines(await self._ask(_REWORD, f"Request: {request}", 2 * len(request) + 60))

    async def solver(self, task: str, attempt: int) -> str:
        system = f"{_SOLVERS[attempt % len(_SOLVERS)]} {_SOLVER_RULES}"
        # The number keeps it from being the same question as an earlier one, whose answer is on record.
        answer = await self._ask(system, f"Task {attempt + 1}.\n{task}", 350)
        fenced = re.search(r"```(?:python|py)?[ \t]*\n(.*?)(?:```|\Z)", answer, re.DOTALL)
        return (fenced[1] if fenced else answer).strip()

    async def questions(self, example: str, count: int, earlier: Sequence[str]) -> list[str]:
        avoid = f"\nNone may have one of these answers: {', '.join(earlier)}" if earlier else ""
        answer = await self._ask(_QUESTIONS.format(count=count), f"Example: {example}{avoid}", 40 * count)
        return [line for line in _lines(answer) if line.endswith("?")][:count]

    async def answers(self, questions: Sequence[str], witness: int) -> list[str | None]:
        """One independent set of answers. Each `witness` is asked in other words and order, and sees no other's."""
        start = witness * len(questions) // WITNESSES
        order = [*range(start, len(questions)), *range(start)]
        listed = "\n".join(
            f"{number}. {' '.join(questions[at].split())}" for number, at in enumerate(order, 1)
        )
        answer = await self._ask(f"{_ANSWERERS[witness]} {_ANSWER_RULES}", listed, 20 * len(questions) + 20)
        given = {int(line[1]): line[2] for line in map(_NUMBERED.fullmatch, answer.splitlines()) if line}
        found = [given.get(order.index(at) + 1, "?") for at in range(len(questions))]
        return [None if "?" in each else each for each in found]

    async def _choose(self, system: str, question: str, words: list[str]) -> str | None:
        chosen = re.search(rf"\b({'|'.join(words)})\b", (await self._ask(system, question, 8)).casefold())
        return chosen[1] if chosen else None

    async def _ask(self, system: str, question: str, tokens: int) -> str:
        room = _THINKING_ROOM if self.runtime.model.context_tokens > _LARGE_CONTEXT else 0
        return await consult(self.runtime, self.stream, "sealed", system, question, tokens + room)


def _lines(text: str) -> list[str]:
    lines = (re.sub(r"^\s*(?:\d{1,2}[.)]|[-*•]) +", "", line).strip() for line in text.splitlines())
    return [
        line[1:-1] if re.fullmatch(r'"[^"]+"', line) else line
        for line in lines
        if line.isprintable() and line
    ]


def _bare(text: str) -> str:
    return text.strip(" *`\"'.")
