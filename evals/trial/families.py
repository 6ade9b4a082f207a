"""The families of cases that a trial checks for harm: suites, tags, and cases that are alike.

Cases are alike if they share words. Finding them needs no knowledge of a language, and no model.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from pydantic import BaseModel

from evals.cases import suites
from evals.cases.case import Case
from evals.cases.written import procedure_suites
from evals.gate.harm import first_look
from pawl.base.words import words
from pawl.store.changes.evidence import FamilyKind
from pawl.store.evals.cases import MODEL_LABELLED, Member
from pawl.store.store import Store

# Cases that merely share a word are guesses at a family. The largest are kept, each with its first cases.
MOST_GUESSES = 200
GUESS_CASES = 200
FEWEST_IN_A_GUESS = 6
GUESS_LOOK = 2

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


class CaseFamily(BaseModel, frozen=True):
    suite: str
    kind: FamilyKind
    tag: str | None = None
    claimed: bool
    listed: bool
    size: int
    look: int
    cases: list[str]
    example: str | None
    """One of its practice cases. Whatever names the family comes from that one."""


def find_families(
    store: Store,
    members: Sequence[Member],
    is_claimed: Callable[[Member], bool],
    cases_to_check: int,
    *,
    proved: bool,
) -> list[CaseFamily]:
    """Split the cases into families. Claimed and other cases stay apart, so that gains hide no losses."""
    parts: dict[tuple[str, bool], dict[str, Member]] = defaultdict(dict)
    for member in members:
        if not member.must_pass:
            parts[member.suite, is_claimed(member)].setdefault(member.facts, member)
    wanted = list({member.case for part in parts.values() for member in part.values()})
    marked = {name: _marks(case) for name, case in suites.load_many(store, wanted)}
    # A proof over several suites can end before it has met a small one, so each is then checked on its own too.
    proved = proved and sum(claimed for _, claimed in parts) == 1
    looks, found = short_looks(store, cases_to_check), list[CaseFamily]()
    for (suite, claimed), part in sorted(parts.items(), key=lambda item: (not item[0][1], item[0][0])):
        is_short = suite in looks and not claimed
        split = _of_part(
            suite,
            claimed,
            list(part.values()),
            marked,
            looks[suite] if is_short else cases_to_check,
            proved,
        )
        found += itertools.islice(split, 1 if is_short else None)
    return found


def short_looks(store: Store, cases_to_check: int) -> dict[str, int]:
    """The first look at the suites of rules and procedures. Each is one family, and they share cases as tags do."""
    names = [*store.rule_families.by_suite(), *procedure_suites(store)]
    return dict.fromkeys(names, cases_to_check and max(1, first_look(cases_to_check, len(names))))


def pooled(cases: list[str]) -> CaseFamily:
    """Several suites as one family, which has no name. Each alone may be too small to show a loss."""
    cases = list(dict.fromkeys(cases))
    return CaseFamily(
        suite="", kind="suite", claimed=False, listed=True, size=len(cases), look=0, cases=cases, example=None
    )


def _of_part(
    suite: str,
    claimed: bool,
    members: list[Member],
    marked: Mapping[str, frozenset[str]],
    cases_to_check: int,
    proved: bool,
) -> Iterator[CaseFamily]:
    position = {member.case: index for index, member in enumerate(members)}
    practice = {member.case for member in members if not member.sealed}

    def family(
        group: Group, kind: FamilyKind, look: int, tag: str | None = None, *, listed: bool = True
    ) -> CaseFamily:
        cases = sorted(group, key=position.__getitem__)
        return CaseFamily(
            suite=suite,
            kind=kind,
            tag=tag,
            claimed=claimed,
            listed=listed,
            size=len(cases),
            look=look,
            cases=cases if listed else cases[:GUESS_CASES],
            example=next((case for case in cases if case in practice), None),
        )

    whole, tags = frozenset(position), _tagged(members)
    untagged = whole.difference(*tags)
    alike = _kinds(untagged, marked)
    rest = untagged.difference(*alike)
    rests = [rest] if FEWEST_CASES <= len(rest) < len(whole) else []
    look = first_look(cases_to_check, len(tags) + len(alike) + len(rests))

    common = set.intersection(*(set(member.tags) for member in members)) - {MODEL_LABELLED}
    yield family(whole, "suite", 0 if claimed and proved else cases_to_check, min(common, default=None))
    yield from (family(group, "tag", look, tag) for group, tag in tags.items())
    yield from (family(group, "alike", look) for group in reversed(alike))
    yield from (family(group, "rest", look) for group in rests)
    known = {*tags, *alike, *rests}
    guesses = [
        each for each in _sharing(whole, marked) if len(each) >= FEWEST_IN_A_GUESS and each not in known
    ]
    # Outside the claim, tags are taken to tell the kinds apart, and a guess is run only to follow up a loss.
    guess_look = GUESS_LOOK if claimed or not tags else 0
    yield from (family(group, "alike", guess_look, listed=False) for group in guesses[:MOST_GUESSES])


def _tagged(members: list[Member]) -> dict[Group, str]:
    """The tag of each group of tagged cases, less groups that are too small or that hold every case."""
    holders: dict[str, set[str]] = defaultdict(set)
    for member in members:
        for tag in set(member.tags) - {MODEL_LABELLED}:
            holders[tag].add(member.case)
    groups: dict[Group, str] = {}
    for tag in sorted(holders):
        if FEWEST_CASES <= len(holders[tag]) < len(members):
            groups.setdefault(frozenset(holders[tag]), tag)
    return groups


def _marks(case: Case) -> frozenset[str]:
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


def _sharing(cases: Collection[str], marked: Mapping[str, frozenset[str]]) -> dict[Group, int]:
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


def _kinds(cases: Collection[str], marked: Mapping[str, frozenset[str]]) -> list[Group]:
    """The groups that count as kinds, smallest first. They may overlap, but none is just the union of others."""
    groups = _sharing(cases, marked)
    likely = [each for each, count in groups.items() if count >= TEMPLATE_MARKS or len(groups) <= FEW_GROUPS]
    found: list[Group] = []
    for group in reversed(likely[:MOST_KINDS]):
        if frozenset().union(*(each for each in found if each < group)) != group:
            found.append(group)
    return found
