"""Finds the wording of a note or a rule in other text, and replaces it with `[withdrawn]`."""

import functools
import re
from collections.abc import Sequence, Set

from pawl.base.words import telling, words

MARK = "[withdrawn]"
_TOKEN = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9.,@:/+_-]*[A-Za-z0-9])?")
_PART = re.compile(r"[A-Za-z0-9]+")


def plain(text: str) -> str:
    """`text` in lower case, with single spaces and no closing stop."""
    return " ".join(text.lower().split()).rstrip(".!。")


def values(text: str, shortest: int = 3) -> set[str]:
    """The codes, numbers, dates and addresses in `text`, which stay the same however a sentence is put."""
    found = (each.lower() for each in _TOKEN.findall(text) if len(each) >= shortest)
    return {each for each in found if re.search(r"[\d@]", each)}


def own_words(text: str) -> set[str]:
    """The words of `text`, without stop words and single characters."""
    return {word for word in telling(text) if len(word) > 1}


def says_the_same(one: str, other: str) -> bool:
    """Whether two texts that came from one message share a value or most of their words."""
    ours, theirs = own_words(one), own_words(other)
    return bool(values(one) & values(other)) or 2 * len(ours & theirs) > min(len(ours), len(theirs))


def masked(text: str, wholes: Sequence[str], lost_values: Set[str], lost_words: Set[str]) -> str:
    """Replace these phrases, values and words in `text` with `MARK`. `wholes` must be in `plain` form."""
    flat = " ".join(text.lower().split())
    for whole in sorted((each for each in wholes if each in flat), key=len, reverse=True):
        body = r"\s+".join(map(re.escape, whole.split()))
        text = re.sub(rf"(?<![A-Za-z0-9]){body}(?![A-Za-z0-9])", MARK, text, flags=re.IGNORECASE)
    if any(each in flat for each in lost_values):
        for pattern in (_TOKEN, _PART):
            text = pattern.sub(lambda found: MARK if found[0].lower() in lost_values else found[0], text)
    if lost_words:
        text = re.sub(
            r"\S+", lambda found: found[0] if lost_words.isdisjoint(_words(found[0])) else MARK, text
        )
    return text


@functools.lru_cache(maxsize=20_000)
def _words(chunk: str) -> list[str]:
    return words(chunk)
