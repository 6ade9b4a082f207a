"""The protocol that every kind of target implements, and the text normalisation that they share."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Literal, Protocol

Verdict = Literal["right", "wrong", "ungraded"]
MOST_SPARE_WORDS = 2


@dataclass(frozen=True)
class Quote:
    """The words in which a reply gives its answer."""

    text: str
    reply: str
    spare: frozenset[str] = frozenset()
    """Words that may stand beside the value, as "Python" does in "Python 3.10"."""

    def is_just(self, start: int, end: int) -> bool:
        """Whether it says nothing but what stands between these two places."""
        rest = tokens(f"{self.text[:start]} {self.text[end:]}")
        return len(rest) <= MOST_SPARE_WORDS and self.spare.issuperset(rest)


class Target(Protocol):
    def appears_in(self, reply: str) -> bool:
        """Whether the reply holds the target in any form. It errs towards yes, as a no fails the reply unread."""

    def compare(self, quote: Quote) -> Verdict: ...


def agreed(verdicts: set[Verdict]) -> Verdict:
    return next(iter(verdicts)) if len(verdicts) == 1 else "ungraded"


def folded(text: str) -> str:
    """The text without case, Latin accents, and the choice of quotation marks, dashes and spacing."""
    return re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", spaced(text)).casefold())


def spaced(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text).translate(_PLAIN_MARKS)
    return re.sub(r" ?([,;:()\[\]{}=/|]) ?", r"\1", " ".join(plain.split()))


def tokens(text: str) -> list[str]:
    """The text's words, and the signs that can change what a value means."""
    return re.findall(r"\w+|[-+<>≠≤≥±?#/|]", folded(text))


_PLAIN_MARKS = {0x2212: "-", 0x2013: "-", 0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"'}
