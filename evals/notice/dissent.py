"""Reading discontent from what the owner types next, and which requests are of one kind.

It reads more than `substrate.reactions`, which sees neither the reply nor a request in other words.
"""

import re

from substrate import reactions
from substrate.words import stem, telling

READ_CHARS = 600
ALIKE = 0.5
FIGURE = "#"

_GIVES_THE_ANSWER = re.compile(
    r"(?:no|nope|wrong|actually)\W+(?:no\W+)*"
    r"(?:\W?\d|(?:it|that)(?:'?s| is| was| should be)\b|should be\b|the (?:\w+ ){1,2}(?:is|was|should be)\b)"
    r"(?! (?:fine|ok|okay|all|alright|good|great|perfect|enough|it|right|correct|true|clear|helpful|useful|better"
    r"|everything|done|working|me|my|a (?:good|great)|no (?:problem|trouble)|not (?:needed|necessary|urgent))\b)"
    r"|(?:it|that) should (?:be|have been) \W?\d|the (?:right|correct) answer (?:is|was)\b"
)
_SAYS_IT_AGAIN = re.compile(
    r"(?:no\W+)?(?:let me rephrase|to rephrase|i mean\b|what i (?:mean|meant|want) (?:is|was))"
)
_ASKING = frozenset(
    {
        "tell",
        "give",
        "show",
        "calculate",
        "compute",
        "work",
        "exactly",
        "exact",
        "need",
        "want",
        "know",
        "like",
    }
    | {"again", "really", "much", "whats", "hey", "hi", "ok", "okay", "help", "actually", "thanks"}
)
_SIGNS = re.compile(r"\d+(?:[.,]\d+)*|(?<=[\d\s])[-+*/^%\u00d7](?=\s*\d)")
_OPERATIONS = {"times": "*", "multi…": "*", "produ…": "*", "\u00d7": "*", "x": "*", "plus": "+", "minus": "-"}
_OPERATIONS |= {"times…": "*", "minus…": "-", "add": "+", "sum": "+", "subtr…": "-", "divid…": "/"}


def disputes(message: str, earlier: list[str], *, was_asked: bool) -> bool:
    """`earlier` holds the owner's messages before it, newest first. `was_asked`: the reply put a question."""
    if reactions.reaction(message, earlier):
        return True
    plain = message[:READ_CHARS].strip().casefold().replace("\u2019", "'")
    if _SAYS_IT_AGAIN.match(plain) or (not was_asked and _GIVES_THE_ANSWER.match(plain)):
        return True
    # The very same words are a retry, or else a habit, which `reactions` has told apart.
    return message != earlier[0] and not was_asked and _rephrases(message, earlier[0])


def topic(request: str) -> frozenset[str]:
    """What a request is about, whatever its figures."""
    return frozenset(FIGURE if term[0].isdigit() else term for term in _terms(request))


def alike(one: frozenset[str], other: frozenset[str]) -> bool:
    shared = one & other
    return bool(shared - {FIGURE}) and len(shared) >= ALIKE * len(one | other)


def _rephrases(message: str, request: str) -> bool:
    """With a word or a figure more, or another in its place, it is the next question and no complaint."""
    terms = _terms(message)
    return len(message) <= READ_CHARS and len(terms) >= 2 and terms == _terms(request)


def _terms(text: str) -> frozenset[str]:
    text = text[:READ_CHARS]
    said = (stem(word) or word for word in telling(_SIGNS.sub(" ", text)) if word not in _ASKING)
    return frozenset(_OPERATIONS.get(term, term) for term in (*said, *_SIGNS.findall(text)))
