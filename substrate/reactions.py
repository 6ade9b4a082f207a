"""What a message says about the reply before it. Few turns are rated, so this is most of the accept-rate.

A misreading costs power and not validity: it falls on both versions alike.
"""

import re
from datetime import timedelta
from typing import Literal

Reaction = Literal["correction", "retry"]

WITHIN = timedelta(minutes=30)
"""A later message is taken to start something new."""
FEWEST_WORDS_OF_A_RETRY = 3
"""People repeat "yes" and "go on" without any complaint."""

_CORRECTION = re.compile(
    r"(?:(?:no|nope|um+|hm+|sorry|but|actually) )*(?:"
    r"(?:wrong|incorrect)(?: answer| again)?$|wrong answer|not what i\b"
    r"|(?:that|this|it)(?:s| is| was)? (?:still )?(?:wrong|incorrect|false|not (?:right|correct|true|it|what))\b"
    r"|(?:that|this|it) (?:isnt|wasnt) (?:right|correct|true|it|what)\b"
    r"|(?:that|this|it) (?:still )?(?:didnt|did not|doesnt|does not) (?:work|help|answer)\b"
    r"|(?:youre|you are) (?:wrong|mistaken)\b|you (?:misunderstood|got (?:it|that) wrong|made a mistake)\b"
    r"|i (?:said|meant|asked (?:for|you)|didnt ask)\b)"
)
_RETRY = re.compile(r"(?:(?:no|please) )*(?:try (?:that |it )?again|retry|redo (?:it|that))(?: please)?$")
_FILLER = {"please", "again"}


def reaction(message: str, earlier: list[str]) -> Reaction | None:
    """`earlier` holds the user's messages before this one, newest first."""
    opening = " ".join(_words(re.split(r"[.!?\n]\s", message[:300].strip(), maxsplit=1)[0]))
    whole = " ".join(_words(message[:300]))
    if _CORRECTION.match(opening) or _CORRECTION.match(whole):
        return "correction"
    # A third time is more likely a habit, or a script, than a second complaint.
    repeats = [_same(message, text) for text in earlier[:2]]
    return "retry" if _RETRY.match(opening) or repeats in ([True], [True, False]) else None


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", re.sub("['\u2019]", "", text.casefold()))


def _same(one: str, other: str) -> bool:
    ours, theirs = ([word for word in _words(text) if word not in _FILLER] for text in (one, other))
    return ours == theirs and len(ours) >= FEWEST_WORDS_OF_A_RETRY
