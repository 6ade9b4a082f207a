"""Erases a conversation's copies from related agents, which got them by cloning or with an offered change."""

import contextlib
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import AwareDatetime, BaseModel
from sqlalchemy.exc import OperationalError

from evals.cases import suites
from pawl.admin.clones.family import Member, members
from pawl.admin.erasure import remains
from pawl.admin.erasure.quotations import Copied
from pawl.admin.erasure.remains import Row, Thing, mark
from pawl.admin.erasure.trail import Trail, follow_on, wordless
from pawl.base.errors import NotReady, PawlError
from pawl.base.home import Home
from pawl.store.clones.relatives import leaving_signed
from pawl.store.db import collections
from pawl.store.db.documents import Documents
from pawl.store.memory.notes import Memory
from pawl.store.store import Store
from pawl.store.versions.weights import Adapters

Erase = Callable[[Store, Callable[[], Trail]], None]


class Taken(BaseModel, frozen=True):
    """Identifies the copies that relatives may have. It holds no words, so it is stored for those reached later."""

    turns: set[str] = set()
    """The turns that wrote a note."""
    notes: set[str] = set()
    """The digests (`mark`) of the notes that were reworded elsewhere."""
    rules: set[tuple[int, AwareDatetime]] = set()
    cases: set[str] = set()
    changes: set[str] = set()
    versions: set[str] = set()
    copied: Copied = {}
    suites: set[str] = set()
    """The new names of those that were named after it."""
    adapters: set[str] = set()
    paths: set[str] = set()


@dataclass
class Reached:
    name: str
    home: str
    counts: dict[str, int] = field(default_factory=dict)
    stays: list[Row] = field(default_factory=list)
    problem: str | None = None

    @property
    def facts(self) -> dict[str, object]:
        return {"name": self.name, "home": self.home, **self.counts, "problem": self.problem}

    @property
    def in_words(self) -> str:
        counts = ", ".join(
            f"{kind.replace('_', ' ')} {count:,}" for kind, count in self.counts.items() if count
        )
        return f" At {self.name}: {counts}." * bool(counts and not self.problem)


def others(store: Store) -> list[Member]:
    """The agent's relatives. A clone that was forgotten counts only if its home is there after all."""
    return [
        each
        for each in members(store)
        if each["relation"] != "self" and not (each["forgotten"] and each["whereabouts"] == "gone")
    ]


def opened(member: Member, stack: contextlib.ExitStack) -> Store:
    """Open a relative's store until `stack` closes. Raises `NotReady` if that fails."""
    if member["whereabouts"] not in ("here", "moved"):
        raise NotReady(member["problem"] or "If it has moved, run `pawl lineage --found HOME`.")
    stack.enter_context(leaving_signed(other := Store.open(Home(Path(member["home"])))))
    return other


def command_in(home: str) -> str:
    return f"PAWL_HOME={shlex.quote(home)} pawl"


def taken_from(store: Store, trail: Trail, left: Sequence[Thing]) -> Taken:
    """What relatives may have copied of the trail, with what earlier runs of the same erasure found."""
    owners = [each for each in left if each.whose is None]
    reworded = (Memory(store).get(int(each.name)) for each in owners if each.kind == "notes")
    now = Taken(
        turns={each.note.origin.turn for each in trail.notes if each.note.origin.turn},
        notes={mark(each.text) for each in reworded if each and each.text},
        rules={each for each in store.rules.marks() if each[0] in trail.rules},
        cases=trail.cases,
        changes={each.id for each in trail.changes},
        versions={each.candidate for each in trail.changes if each.candidate},
        copied=trail.copied,
        suites=set(trail.suites.values()),
        adapters=trail.adapters,
        paths={mark(each.path) for each in trail.uploads}
        | {each.name for each in owners if each.kind in remains.PATHS},
    )
    earlier = _documents(store).get(trail.conversations[0]) or Taken()
    return Taken(**{name: found | getattr(earlier, name) for name, found in now})


def keep(store: Store, trail: Trail, left: Sequence[Thing]) -> Taken:
    _documents(store).put(trail.conversations[0], taken := taken_from(store, trail, left))
    return taken


def reach(store: Store, conversation: str, taken: Taken, erase: Erase | None) -> list[Reached]:
    """Erase at each relative, and return those that took any of it, or may have. Without `erase` it only looks."""
    reached = []
    for member in others(store) if taken != Taken() else ():
        one = Reached(member["name"], member["home"])
        try:
            with contextlib.ExitStack() as stack:
                # Files go only from a parent to its clone. Elsewhere, one of the same name is another file.
                theirs = (
                    taken if member["relation"] == "descendant" else taken.model_copy(update={"paths": set()})
                )
                _visit(opened(member, stack), f"{store.agent_id} {conversation}", theirs, erase, one)
        except (PawlError, OperationalError, OSError) as error:
            one.problem = str(getattr(error, "orig", error))
            again = f"pawl erase -c {shlex.quote(conversation)}"
            one.stays = [Row("relatives", f"all that {one.name} took ({one.problem})", again)]
        if one.stays or any(one.counts.values()):
            reached.append(one)
    return reached


def _visit(other: Store, erasure: str, taken: Taken, erase: Erase | None, reached: Reached) -> None:
    trail = _follow(other, taken)
    weights = Adapters(other.artifacts)
    reached.counts = {
        "notes": len({each.note.id for each in trail.notes}),
        "rules": len(trail.rules),
        "cases": len(trail.cases),
        "harness_files": len(trail.harness),
        "adapters": sum(
            key in trail.adapters and not weights.is_withdrawn(each) for key, each in weights.all().items()
        ),
    }
    found = [
        *(each for each in remains.find(other, trail) if each.kind != "adapters"),
        *(
            Thing(kind="notes", name=str(each.id))
            for each in Memory(other).newest()
            if mark(each.text) in taken.notes
        ),
        *(Thing(kind="versions", name=each) for each in other.inherited_versions() if each in taken.versions),
        *(Thing(kind="files", name=each) for each in sorted(taken.paths)),
    ]
    left = remains.with_earlier(other, erasure, found)
    if erase and (
        any(reached.counts.values()) or trail.changes or trail.suites or remains.was_kept(other, erasure)
    ):
        left = remains.keep(other, erasure, found)
        erase(other, lambda: _follow(other, taken))
    reached.stays = [
        Row("relatives", f"{row.shown} ({row.kind} at {reached.name})", row.command)
        for row in remains.listed(other, left, command_in(reached.home))
    ]


def _follow(other: Store, taken: Taken) -> Trail:
    trail = Trail(
        [],
        [],
        turns=set(taken.turns),
        rules={rule for rule, _ in other.rules.marks() & taken.rules},
        cases={case for case, _ in suites.load_many(other, list(taken.cases))},
        copied=dict(taken.copied),
        suites={
            old: new for old in other.cases.suite_names() if (new := wordless(old)) in taken.suites - {old}
        },
        adapters=taken.adapters.intersection(Adapters(other.artifacts).ids()),
    )
    offered = {each.id for each in other.changes.all() if each.offer and each.offer.change in taken.changes}
    return follow_on(other, trail, offered, set())


def _documents(store: Store) -> Documents[Taken]:
    return Documents(store.db, None, collections.ERASED_IN_RELATIVES, Taken)
