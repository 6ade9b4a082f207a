"""Stores suites and their cases, and decides which are sealed. No tool of the agent's reads these tables."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ValidationError
from sqlalchemy import Row, bindparam, delete, func, insert, or_, select, union, update

from evals.cases.case import Case
from pawl.base.errors import BadInput
from pawl.store.access.scrubbing import Hidden
from pawl.store.db import collections
from pawl.store.db.documents import Documents
from pawl.store.db.schema import cases, episodes, suite_cases, suite_generators
from pawl.store.record.chain import ROOT
from pawl.store.record.events import SuiteAdded, SuiteRemoved
from pawl.store.store import Store

STARTER = "starter"
CONVERSATIONS = "conversations"
"""The suite of lone cases from conversations. They are all practice, so no claim is about it by default."""
MODEL_LABELLED = "model-labelled"
"""The tag of every case whose answer no person gave."""
Side = Literal["practice", "sealed"]
_CHUNK = 500
_MASK = "[secret "
_CASE = select(cases).where(cases.c.id == bindparam("case_id"))


class _Uses(BaseModel, frozen=True):
    counts: dict[str, int]


@dataclass(frozen=True)
class Member:
    """A case as one suite holds it."""

    case: str
    suite: str
    label: str | None
    tags: Sequence[str]
    must_pass: bool
    facts: str
    sealed: bool
    gives_evidence: bool

    @property
    def model_labelled(self) -> bool:
        return MODEL_LABELLED in self.tags

    def matches(self, tags: Sequence[str]) -> bool:
        """Whether it has one of the tags, or none is asked for."""
        return not tags or not set(tags).isdisjoint(self.tags)


def add(store: Store, name: str, new: Sequence[Case], side: Side | None = None) -> int:
    """Add to the suite `name`, creating it if need be. Returns how many cases it did not have."""
    _check_name(name)
    with store.db.transaction() as connection:
        before = {member.case for member in members(store, name)}
        rows = {member.case: member for member in enrol(store, name, new, side)}
        for ids in _chunks(list(before & rows.keys())):  # Their tags may have changed.
            connection.execute(
                delete(suite_cases).where(suite_cases.c.suite == name, suite_cases.c.case_id.in_(ids))
            )
        connection.execute(
            insert(suite_cases),
            [
                {
                    "suite": name,
                    "case_id": each.case,
                    "label": each.label,
                    "tags": each.tags,
                    "must_pass": each.must_pass,
                }
                for each in rows.values()
            ],
        )
        hidden = store.vault.hidden()
        masked = {
            row.id for row in connection.execute(select(cases.c.id).where(cases.c.body.contains(_MASK)))
        }
        for case in new:  # One that is added again after its secret was removed gets its text back.
            if case.id in masked or hidden.scrub_data(case) != case:
                _reword(store, case.id, hidden, case)
        added = len(rows.keys() - before)
        store.record.append(ROOT, SuiteAdded(name=name, added=added))
    return added


def add_generator(store: Store, name: str, generator: str, source: str) -> None:
    """Add a generator to the suite `name`, replacing one of the same name."""
    _check_name(name)
    with store.db.transaction():
        same = (suite_generators.c.suite == name, suite_generators.c.name == generator)
        store.db.execute(delete(suite_generators).where(*same))
        store.db.execute(insert(suite_generators).values(suite=name, name=generator, source=source))
        store.record.append(ROOT, SuiteAdded(name=name, added=0))


def remove(store: Store, name: str) -> None:
    with store.db.transaction():
        for table in (suite_cases, suite_generators):
            store.db.execute(delete(table).where(table.c.suite == name))
        store.record.append(ROOT, SuiteRemoved(name=name))


def drop(store: Store, name: str, case_id: str) -> None:
    store.db.execute(delete(suite_cases).where(suite_cases.c.suite == name, suite_cases.c.case_id == case_id))


def enrol(store: Store, suite: str, new: Sequence[Case], side: Side | None = None) -> list[Member]:
    """Store the cases and decide their sides. A rewording goes to the side that its original is on.

    `side` overrules the hash. `practice` is for cases that the agent has seen, so it unseals their originals too.
    """
    with store.db.transaction() as connection:
        for seen in _chunks([case.facts for case in new if side == "practice"]):
            connection.execute(update(cases).where(cases.c.facts.in_(seen)).values(sealed=False))
        known = [
            row
            for facts in _chunks([case.facts for case in new])
            for row in connection.execute(
                select(cases.c.id, cases.c.facts, cases.c.sealed).where(cases.c.facts.in_(facts))
            )
        ]
        stored, sides = {row.id for row in known}, {row.facts: row.sealed for row in known}
        enrolled = [
            Member(
                case.id,
                suite,
                case.label,
                case.tags,
                case.must_pass,
                case.facts,
                sides.setdefault(case.facts, side == "sealed" if side else case.is_sealed(store.seal_key)),
                case.gives_evidence,
            )
            for case in new
        ]
        if rows := [
            {
                "id": case.id,
                "facts": case.facts,
                "sealed": sides[case.facts],
                "gives_evidence": case.gives_evidence,
                "body": case.model_dump_json(),
            }
            for case in {case.id: case for case in new if case.id not in stored}.values()
        ]:
            connection.execute(insert(cases), rows)
    return enrolled


def names(store: Store) -> list[str]:
    """The owner's own suites."""
    return sorted(
        row[0] for row in store.db.rows(union(select(suite_cases.c.suite), select(suite_generators.c.suite)))
    )


def members(store: Store, suite: str) -> list[Member]:
    query = select(suite_cases, cases.c.facts, cases.c.sealed, cases.c.gives_evidence).join(cases)
    return [
        Member(
            row.case_id, suite, row.label, row.tags, row.must_pass, row.facts, row.sealed, row.gives_evidence
        )
        for row in store.db.rows(query.where(suite_cases.c.suite == suite).order_by(suite_cases.c.case_id))
    ]


def generators(store: Store, suite: str) -> dict[str, str]:
    query = (
        select(suite_generators).where(suite_generators.c.suite == suite).order_by(suite_generators.c.name)
    )
    return {row.name: row.source for row in store.db.rows(query)}


def load(store: Store, case_id: str) -> tuple[Case, bool]:
    """The case, and whether it is sealed."""
    row = store.db.row(_CASE, case_id=case_id)
    assert row is not None, f"{case_id} is not a stored case"
    return _stored(row), row.sealed


def load_many(store: Store, case_ids: list[str]) -> Iterator[tuple[str, Case]]:
    for ids in _chunks(case_ids):
        for row in store.db.rows(select(cases).where(cases.c.id.in_(ids))):
            yield row.id, _stored(row)


def knowable(store: Store, *, by_owner: bool) -> list[Case]:
    """The cases that a change's author could have seen: practice ones, and for the owner all from their files."""
    seen = (
        or_(~cases.c.sealed, cases.c.id.in_(select(suite_cases.c.case_id))) if by_owner else ~cases.c.sealed
    )
    return [_stored(row) for row in store.db.rows(select(cases).where(seen))]


def every_case(store: Store) -> list[Case]:
    """All stored cases, those drawn from generators too."""
    return [_stored(row) for row in store.db.rows(select(cases))]


def scrub(store: Store, hidden: Hidden) -> set[str]:
    """Mask newly set secrets in stored cases. Returns those changed; each keeps its id, side and use count."""
    found = set()
    for row in store.db.rows(select(cases.c.id, cases.c.body)):
        if hidden.scrub(row.body) != row.body and _reword(
            store, row.id, hidden, Case.model_validate_json(row.body)
        ):
            found.add(row.id)
    return found


def _reword(store: Store, case_id: str, hidden: Hidden, case: Case) -> bool:
    """Store the case scrubbed, and return whether that changed it.

    One that would no longer load, as when a secret names its tool, is left as it is.
    """
    try:
        Case.model_validate_json(body := hidden.scrub_data(case).model_dump_json())
    except ValidationError:
        return False
    if changed := store.db.execute(
        update(cases).where(cases.c.id == case_id, cases.c.body != body).values(body=body)
    ):
        store.db.execute(update(episodes).where(episodes.c.case_id == case_id).values(conditions=None))
    return bool(changed)


def _stored(row: Row[Any]) -> Case:
    case = Case.model_validate_json(row.body)
    if _MASK in row.body:  # It is still the case that it was before it was scrubbed.
        vars(case).update(id=row.id, facts=row.facts)
    return case


def rotate(store: Store, most_uses: int) -> None:
    """Unseal, for good, the cases used in `most_uses` trials, since every verdict leaks a little about them."""
    worn = [facts for facts, count in uses(store).items() if count >= most_uses]
    for facts in _chunks(worn):
        store.db.execute(update(cases).where(cases.c.facts.in_(facts), cases.c.sealed).values(sealed=False))


def uses(store: Store) -> Counter[str]:
    """By facts, how many trials each sealed case has served: here, and in the ancestors before the cloning."""
    query = select(cases.c.facts, func.count().label("times")).join(episodes).group_by(cases.c.facts)
    counts = Counter(
        {row.facts: row.times for row in store.db.rows(query.where(episodes.c.uses_case, cases.c.sealed))}
    )
    if inherited := _inherited(store).get("uses"):
        counts.update(inherited.counts)
    return counts


def inherit_uses(store: Store, counts: Counter[str]) -> None:
    _inherited(store).put("uses", _Uses(counts=counts))


def _inherited(store: Store) -> Documents[_Uses]:
    return Documents(store.db, None, collections.INHERITED_CASES, _Uses)


def _check_name(name: str) -> None:
    if name == STARTER or not re.fullmatch(r"\w[\w .-]{0,63}", name):
        raise BadInput(
            f"A suite's name is up to 64 letters, digits, spaces, dots and hyphens, and not `{STARTER}`."
        )


def _chunks(values: list[str]) -> list[list[str]]:
    return [values[start : start + _CHUNK] for start in range(0, len(values), _CHUNK)]
