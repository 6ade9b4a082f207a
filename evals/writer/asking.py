"""The case writer's model calls, and the reading of their answers."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from pydantic import ValidationError

from evals.cases.checks import Form, Program
from evals.grading.answers import Reader as ReplyReader
from evals.grading.answers.figures import Figure, figures, mark_of, shown_mark
from evals.grading.answers.times import clock_in, dates
from evals.grading.answers.vocabulary import calendar_names
from evals.grading.judge import call_once
from evals.writer import prompts
from evals.writer.drafts import Situation
from evals.writer.labels import MOST_WORDS, plain
from pawl.agent.context import Runtime
from pawl.agent.models.closeness import Ask
from pawl.agent.models.weighing import log_odds, weighed
from pawl.agent.prompts.question import Question
from pawl.agent.rules.reader import Reader
from pawl.base.wording import excerpt, shorten
from pawl.base.words import words

Nature = Literal["compute", "fact", "open"]

WITNESSES = len(prompts.ANSWERERS)
SHOWN_CHARS = 500
EARLIER_SHOWN = 3
FEWEST_WORDS_OF_A_HINT = 5
"""A correction with fewer, apart from its answer, says only that the reply was wrong."""
MAY_APPLY = -1
"""The embedded model leans to no. Above these log-odds were 45 of 48 requests that fit, and 6 of 24 others."""
_NUMBERED = re.compile(r"\s*(\d{1,3})[.):] +(.+)")


@dataclass(frozen=True)
class Asker:
    """Asks the main model, whatever the harness routes to, on a sealed stream and from the improvement budget."""

    runtime: Runtime
    stream: str
    earlier: Sequence[str] = ()
    """The streams of earlier tries, whose answers are not paid for again."""

    @property
    def reader(self) -> ReplyReader:
        return ReplyReader(self.runtime.prompts, self.runtime.model.small, self._call)

    async def correction(self, remark: str, request: str) -> tuple[str | None, str]:
        """The answer that a correction gives, if it can be read in only one way, and what else the correction says."""
        runtime = self.runtime
        quoted = await Reader(runtime.model, runtime.prompts, self._call).corrected_answer(remark, request)
        if not (target := quoted and target_in(quoted, remark, request, runtime.locale)):
            return None, remark
        rest = re.sub(rf"[\d.,]*{re.escape(quoted or '')}[\d.,]*", "…", remark)
        return target, rest if len(words(rest)) >= FEWEST_WORDS_OF_A_HINT else ""

    async def nature(self, request: str) -> Nature:
        said = words(await self._ask(prompts.NATURE, f"{request} ->", 8))
        chosen = next((word for word in said if word in ("compute", "fact", "open")), None)
        return "compute" if chosen == "compute" else "fact" if chosen == "fact" else "open"

    async def with_needed_history(self, asked: Situation) -> Situation:
        """The situation with its last few earlier turns if the request refers back, and otherwise with none."""
        refers_back = asked.earlier and await self._is_so(
            prompts.REFERS_BACK, excerpt(asked.request, SHOWN_CHARS)
        )
        return replace(asked, earlier=asked.earlier[-EARLIER_SHOWN:] if refers_back else ())

    async def results(self, request: str, reply: str, most: int) -> list[str]:
        """Questions for what the reply reports. A program finds its first figures, as a small model misses them."""
        reply, given = excerpt(reply, 4 * SHOWN_CHARS), {each.digits for each in figures(request)}
        new = [*dict.fromkeys(each.digits for each in figures(reply) if each.digits not in given)][:most]
        answers = [
            await self._ask(prompts.QUESTION_FOR, f"Reply: {reply}\nFigure: {each}", 30) for each in new
        ]
        answers.append(
            await self._ask(prompts.RESULTS, f"Request: {excerpt(request, SHOWN_CHARS)}\nReply: {reply}", 120)
        )
        return [line for line in dict.fromkeys(_lines("\n".join(answers))) if words(line)[1:]][: 2 * most]

    async def instructs(self, remark: str) -> bool:
        return await self._is_so(prompts.INSTRUCTS, remark)

    async def values(self, situation: Situation) -> dict[str, object]:
        """The data in the owner's messages, by the names that the model gives them."""
        said = [*(excerpt(each.user, SHOWN_CHARS) for each in situation.earlier), situation.request]
        return _object(await self._ask(prompts.VALUES, "\n".join(said), 150))

    async def generator(self, task: str, names: Sequence[str], attempt: int) -> str:
        order = f"Write `def generate(rng):`, which returns a dict with the keys {', '.join(names)}."
        return _code(await self._ask(prompts.GENERATOR, f"{task}\n{order}", 400, attempt))

    async def rewordings(self, request: str) -> list[str]:
        return _lines(await self._ask(prompts.REWORD, f"Request: {request}", 2 * len(request) + 60))

    async def solver(self, task: str, attempt: int) -> str:
        # Never the likeliest answer: solvers that were not sampled would share their mistakes.
        return _code(await self._ask(prompts.SOLVERS[attempt % len(prompts.SOLVERS)], task, 350, attempt + 1))

    async def questions(self, example: str, count: int, earlier: Sequence[str]) -> list[str]:
        avoid = f"\nNone may have one of these answers: {', '.join(earlier)}" if earlier else ""
        answer = await self._ask(
            prompts.QUESTIONS, f"Example: {example}{avoid}\nWrite {count}.", 40 * count, 1
        )
        return [line for line in _lines(answer) if line.endswith("?")][:count]

    async def answers(self, questions: Sequence[str], witness: int) -> list[str | None]:
        """One independent set of answers. Each `witness` is asked in other words and order, and sees no other's."""
        start = witness * len(questions) // WITNESSES
        order = [*range(start, len(questions)), *range(start)]
        listed = "\n".join(
            f"{number}. {' '.join(questions[at].split())}" for number, at in enumerate(order, 1)
        )
        answer = await self._ask(prompts.ANSWERERS[witness], listed, 20 * len(questions) + 20, 1)
        given = {int(line[1]): line[2] for line in map(_NUMBERED.fullmatch, answer.splitlines()) if line}
        found = [given.get(order.index(at) + 1, "?") for at in range(len(questions))]
        return [None if "?" in each else each for each in found]

    async def requests(
        self, rule: str, like: Situation | None, count: int, batch: int, *, standing: bool
    ) -> list[str]:
        """Other requests to which a `standing` rule applies, or else the correction of one request."""
        lines = [
            f"{'Rule' if standing else 'Correction'}: {rule}",
            *(_described(like, "Example") if like else []),
        ]
        lines += ["Each is about the same files."] if like and like.files else []
        question = prompts.REQUESTS if standing else prompts.VARIANTS
        answer = await self._ask(
            question, "\n".join([*lines, f"Write {count} requests."]), 40 * count, batch + 1
        )
        return [line for line in _lines(answer) if len(words(line)) > 1 and not line.endswith(":")][:count]

    async def applies(self, rule: str, request: str) -> bool:
        asked = prompts.rule_and_request(rule, shorten(request, SHOWN_CHARS))
        chances = await weighed(self._call, self.runtime.model, prompts.APPLIES, asked, ["yes", "no"])
        return log_odds(chances, ["yes"]) > MAY_APPLY

    async def reply(self, rule: str, situation: Situation, *, obeying: bool) -> str:
        asked = "\n".join([*_described(situation, "Request"), f"Rule: {rule}"])
        return await self._ask(prompts.OBEYING if obeying else prompts.BREAKING, asked, 300)

    async def program(self, rule: str, attempt: int) -> Program | None:
        source = _code(await self._ask(prompts.PROGRAM, f"Rule: {rule}", 250, attempt))
        return Program(source=source) if "def check(" in source else None

    async def form(self, rule: str, attempt: int) -> Form | None:
        """An entry of the closed menu. Only the embedded model is held to it, so anything else is dropped."""
        chosen = _object(await self._ask(prompts.MENU, f"Rule: {rule}", 60, attempt, prompts.MENU_SCHEMA))
        with contextlib.suppress(ValidationError):
            return Form.model_validate({name: each for name, each in chosen.items() if each is not None})
        return None

    @property
    def _call(self) -> Ask:
        return partial(call_once, self.runtime, self.stream, "sealed", earlier=self.earlier)

    async def _is_so(self, question: Question, asked: str) -> bool:
        return words(await self._ask(question, asked, 3))[:1] == ["yes"]

    async def _ask(
        self,
        question: Question,
        asked: str,
        tokens: int,
        sample: int = 0,
        schema: dict[str, Any] | None = None,
    ) -> str:
        """The likeliest answer, or with `sample` a drawn one. Its number keeps it apart from those on record."""
        numbered = f"Task {sample}.\n{asked}" if sample else asked
        request = question.request(numbered, tokens, small=self.runtime.model.small)
        return await self._call(request.model_copy(update={"greedy": not sample, "output_schema": schema}))


def _described(situation: Situation, label: str) -> list[str]:
    lines = [
        f"{who}: {shorten(text, SHOWN_CHARS)}"
        for each in situation.earlier[-2:]
        for who, text in (("Earlier request", each.user), ("Earlier reply", each.assistant))
    ]
    for path, file in list(situation.files.items())[:3]:
        start = f", which begins {file[:SHOWN_CHARS]!r}" if isinstance(file, str) else ""
        lines.append(f"File: {path.rpartition('/')[2]}{start}")
    return [*lines, f"{label}: {excerpt(situation.request, 3 * SHOWN_CHARS)}"]


def _object(answer: str) -> dict[str, object]:
    """The first JSON object in the answer, or an empty one."""
    with contextlib.suppress(ValueError):
        return dict(json.JSONDecoder().raw_decode(answer, answer.index("{"))[0])
    return {}


def _code(answer: str) -> str:
    fenced = re.search(r"```(?:python|py)?[ \t]*\n(.*?)(?:```|\Z)", answer, re.DOTALL)
    return (fenced[1] if fenced else answer).strip()


def _lines(text: str) -> list[str]:
    lines = (re.sub(r"^\s*(?:\d{1,2}[.)]|[-*•]) +", "", line).strip() for line in text.splitlines())
    return [
        line[1:-1] if re.fullmatch(r'"[^"]+"', line) else line
        for line in lines
        if line.isprintable() and line
    ]


def target_in(quoted: str, remark: str, request: str, locale: str) -> str | None:
    """The target that `quoted`, a piece of `remark`, gives. A value that it cuts short is read whole."""
    whole = re.search(rf"(?<!\d)(?<!\d[.,]){re.escape(quoted)}(?![.,]?\d)", remark)
    start = whole.start() if whole else remark.index(quoted)
    end = start + len(quoted)
    for piece in _widened(remark, start, end) if re.search(r"\d", quoted) else ():
        if days := dates(piece, locale):
            return str(days[0]) if len(days) == 1 else None
        if time := clock_in(piece):
            return time
    if not re.search(r"(?<![A-Za-z\d])\d", quoted):
        return plain(quoted.rstrip("!。")) if len(quoted.split()) <= MOST_WORDS else None
    match [each for each in figures(remark) if each.start < end and start < each.end]:
        case [figure] if not _is_part_of_a_name(remark[start : figure.start], figure, remark[figure.end :]):
            mark = shown_mark(figures(f"{request}\n{remark}")) or mark_of(locale)
            number = figure.readings.get(mark, next(iter(figure.readings.values())))
            if figure.factor.denominator == 1:
                return f"{number * figure.factor.numerator:f}"
    return None


def _widened(remark: str, start: int, end: int) -> Iterator[str]:
    """The quotation with up to two of the words on each side, the longest first: a date has three."""
    spans = [found.span() for found in re.finditer(r"\S+", remark)]
    starts = [start, *[first for first, _ in spans if first < start][-2:]]
    ends = [end, *[last for _, last in spans if last > end][:2]]
    pieces = {remark[first:last].strip(" .,!?;()") for first in starts for last in ends}
    yield from sorted(pieces, key=lambda piece: (-len(piece), piece))


def _is_part_of_a_name(before: str, figure: Figure, after: str) -> bool:
    """Whether the figure is part of a name, as in "Apollo 11", or of a date with no year, as in "3 March"."""
    following = re.match(r"\.? (?:of |de )?(\w+)", after)
    months = {name.casefold() for english, others in calendar_names().items() for name in (english, *others)}
    is_a_day = following is not None and following[1].casefold() in months
    return is_a_day or (figure.digits.isdigit() and re.search(r"\b[A-Z][a-z]+ $", before) is not None)
