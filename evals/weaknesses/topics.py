"""Tells whether two requests are of one kind, by the words that they share."""

import re

from pawl.base.words import stem, telling

READ_CHARS = 600
ALIKE = 0.5
FIGURE = "#"

_SIGNS = re.compile(r"\d+(?:[.,]\d+)*|(?<=[\d\s])[-+*/^%\u00d7](?=\s*\d)")


def topic(request: str) -> frozenset[str]:
    """What a request is about, whatever its figures."""
    request = request[:READ_CHARS]
    said = (stem(word) or word for word in telling(_SIGNS.sub(" ", request)))
    return frozenset(FIGURE if term[0].isdigit() else term for term in (*said, *_SIGNS.findall(request)))


def alike(one: frozenset[str], other: frozenset[str]) -> bool:
    shared = one & other
    return bool(shared - {FIGURE}) and len(shared) >= ALIKE * len(one | other)
