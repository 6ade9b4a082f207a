"""Finding a sealed case's question in a model call that is to be trained on."""

import re
from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import select

from evals.cases import Case, normalise
from runtime.training.job import Example
from substrate import schema
from substrate.messages import Text, ToolResult, ToolUse
from substrate.store import Store

SHORTEST_QUOTE = 12
"""A shorter question counts only as a whole message: it can turn up anywhere by chance."""


def sealed_cases(store: Store) -> list[Case]:
    rows = store.db.rows(select(schema.cases.c.body).where(schema.cases.c.sealed))
    return [Case.model_validate_json(row.body) for row in rows]


class Sealed:
    """The owner may have asked a sealed case's question in chat, in those words or in others."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self._quotes: dict[str, list[str]] = defaultdict(list)
        self._wordings: set[str] = set()
        self._targets: dict[str, set[str]] = defaultdict(set)
        for case in (*cases, *(case.twin for case in cases if case.twin)):
            if len(question := _words(case.input)) >= SHORTEST_QUOTE:
                self._quotes[max(question.split(), key=len)].append(question)
            self._wordings.add(_wording(case.input))
            if case.target and len(re.findall(r"\d", case.target)) >= 2:
                self._targets[_figures(case.input)].add(_words(case.target))

    def shows_in(self, example: Example) -> bool:
        said = [
            _text(block) for each in (*example.request.messages, example.answer) for block in each.content
        ]
        whole = _words(" ".join(said))
        if any(quote in whole for word in set(whole.split()) for quote in self._quotes.get(word, ())):
            return True
        asked = (block for each in example.request.messages if each.role == "user" for block in each.content)
        return any(
            _wording(block.text) in self._wordings
            or any(target in whole for target in self._targets.get(_figures(block.text), ()))
            for block in asked
            if isinstance(block, Text) and block.text.strip()
        )


def _text(block: object) -> str:
    match block:
        case Text():
            return block.text
        case ToolResult():
            return block.content
        case ToolUse():
            return " ".join(map(str, block.input.values()))
    return ""


def _words(text: str) -> str:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=\d),(?=\d)", "", normalise(text)))
    return f" {' '.join(words)} "


def _wording(question: str) -> str:
    """The two halves of `Case.facts`, which tells rewordings, for a question whose answer is not known."""
    return Case.model_construct(input=question, target="any").facts


def _figures(question: str) -> str:
    return Case.model_construct(input=question, target="00").facts
