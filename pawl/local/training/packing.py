"""Examples as rows of tokens. Most of each is the same system prompt and tools, which a row holds only once.

Each example's own part attends to the shared start and to itself, so the gradients are those of separate rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pawl.local.prefixes import shared_length

SHARED = 0


@dataclass(frozen=True, order=True)
class Tokens:
    prompt: list[int]
    answer: list[int]

    def __len__(self) -> int:
        return len(self.prompt) + len(self.answer)


@dataclass
class Row:
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    owners: list[int] = field(default_factory=list)
    """For each token, `SHARED` or its example's number."""
    predicting: list[int] = field(default_factory=list)
    """The places that a token of an answer follows. The loss is taken there and nowhere else."""
    targets: list[int] = field(default_factory=list)


def pack(examples: Sequence[Tokens], most_tokens: int) -> Iterator[Row]:
    """Pack examples into rows of up to `most_tokens`. One that is longer gets a row of its own."""
    together: list[Tokens] = []
    for example in sorted(examples):
        if together and len(_row([*together, example]).tokens) > most_tokens:
            yield _row(together)
            together = []
        together.append(example)
    if together:
        yield _row(together)


def _row(examples: list[Tokens]) -> Row:
    shared = min(shared_length(examples[0].prompt, each.prompt[:-1]) for each in examples)
    row = Row(examples[0].prompt[:shared], list(range(shared)), [SHARED] * shared)
    for number, each in enumerate(examples, start=1):
        own = [*each.prompt[shared:], *each.answer[:-1]]
        row.tokens += own
        row.positions += range(shared, shared + len(own))
        row.owners += [number] * len(own)
        row.predicting += range(len(row.tokens) - len(each.answer), len(row.tokens))
        row.targets += each.answer
    return row
