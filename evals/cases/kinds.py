"""Groups cases into kinds by the words that they share. It knows no language and calls no model."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath

from evals.cases.case import Case
from pawl.base.words import words

Group = frozenset[str]

READ_CHARS = 1000
"""How much is read of each end of a question."""
FEWEST_CASES = 3
TEMPLATE_MARKS = 3
"""Cases that alone share this many marks are a kind. Fewer may be only a name or a unit that recurs."""
FEW_GROUPS = 6
"""Where the marks make no more groups than this, one mark is enough, as in "times" and "plus"."""
MOST_KINDS = 60

_FIGURE = re.compile(r"\d+(?:[.,:/-]\d+)*")
_SIGN = re.compile(r"""[^\w\s.,;:!?'"()]""")


def marks(case: Case) -> frozenset[str]:
    """A case's features: its words and signs, the form of its figures, and its types of file and tool."""
    text = case.input[:READ_CHARS] + " " + case.input[READ_CHARS:][-READ_CHARS:]
    rest = _FIGURE.sub(" ", text)
    return frozenset(
        (
            *words(rest),
            *_SIGN.findall(rest),
            *(re.sub(r"\d+", "#", figure) for figure in _FIGURE.findall(text)),
            *(f"file {PurePosixPath(path).suffix}" for path in case.files),
            *(f"tool {fixture.tool}" for fixture in case.fixtures),
            *(["earlier turns"] if case.earlier else []),
        )
    )


def sharing(cases: Collection[str], marked: Mapping[str, frozenset[str]]) -> dict[Group, int]:
    """Group the cases by mark, and count the marks that give each group. Largest first; the whole is left out."""
    holders: dict[str, list[str]] = defaultdict(list)
    for case in cases:
        for mark in marked[case]:
            holders[mark].append(case)
    groups: dict[Group, int] = defaultdict(int)
    for mark in sorted(holders, key=lambda mark: (-len(holders[mark]), mark)):
        if FEWEST_CASES <= len(holders[mark]) < len(cases):
            groups[frozenset(holders[mark])] += 1
    return groups


def kinds(cases: Collection[str], marked: Mapping[str, frozenset[str]]) -> list[Group]:
    """The groups that count as kinds, smallest first. They may overlap, but none is just the union of others."""
    groups = sharing(cases, marked)
    likely = [each for each, count in groups.items() if count >= TEMPLATE_MARKS or len(groups) <= FEW_GROUPS]
    found: list[Group] = []
    for group in reversed(likely[:MOST_KINDS]):
        if frozenset().union(*(each for each in found if each < group)) != group:
            found.append(group)
    return found
