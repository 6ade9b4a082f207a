"""Guesses the next tokens from text seen before (prompt lookup).

Tool calls and answers mostly repeat names, numbers and phrases from the prompt or from earlier
replies, and checking four tokens in one pass takes about as long as writing two and a half.
"""

from collections.abc import Sequence

# With the token already chosen this makes four rows, the size of llama.cpp's fast matrix kernel.
DRAFT_TOKENS = 3
# Shorter phrases guess wrong so often that they cost more than they save.
PHRASE_TOKENS = 3
MAX_PHRASES = 200_000


class Drafter:
    def __init__(self) -> None:
        self._next: dict[tuple[int, ...], int] = {}

    def learn(self, tokens: Sequence[int], start: int) -> None:
        """Remember what each token from `start` on came after."""
        if len(self._next) > MAX_PHRASES:
            self._next.clear()
        for end in range(max(start, PHRASE_TOKENS), len(tokens)):
            self._next[tuple(tokens[end - PHRASE_TOKENS : end])] = tokens[end]

    def guess(self, tokens: Sequence[int]) -> list[int]:
        """The likely next tokens: a full draft or none, because fewer rows miss the fast kernel."""
        text = list(tokens[-PHRASE_TOKENS:])
        for _ in range(DRAFT_TOKENS):
            if (token := self._next.get(tuple(text[-PHRASE_TOKENS:]))) is None:
                return []
            text.append(token)
        return text[-DRAFT_TOKENS:]
