"""Opens the records of an agent's relatives, whose homes may have moved or gone, and sets clones' allowances."""

import contextlib
import fcntl
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pawl.base.errors import BadInput, NoAgent, NotReady, PawlError
from pawl.base.home import Home
from pawl.settings.spend import SpendSettings
from pawl.store.clones.registry import Relative
from pawl.store.record.events.family import AllowanceSet, CloneForgotten
from pawl.store.record.signing import Signer
from pawl.store.spend.allowances import Allowance
from pawl.store.store import Store

Whereabouts = Literal["here", "moved", "gone", "unreadable"]


@dataclass(frozen=True)
class Visit:
    whereabouts: Whereabouts
    home: Path
    store: Store | None = None
    problem: str | None = None


@contextlib.contextmanager
def visit(store: Store, relative: Relative) -> Iterator[Visit]:
    """Find a relative's home by its agent id, and open it. One under `clones/` is found after its parent moves."""
    own, known = store.home.path, Path(relative.home)
    outer = (each.parent for each in own.parents if Home(each.parent).clones == each)
    missed = Visit("gone", known)
    for place in dict.fromkeys((known, store.home.clones / relative.name, *outer)):
        try:
            other = Store.open(Home(place))
        except NoAgent:
            continue
        except (PawlError, OSError) as error:
            missed = Visit("unreadable", known, problem=str(error)) if place == known else missed
            continue
        with leaving_signed(other):
            if other.agent_id == relative.id:
                yield Visit("here" if place == known else "moved", place, other)
                return
    yield missed


@contextlib.contextmanager
def reach(store: Store, relative: Relative, otherwise: str = "") -> Iterator[Store]:
    """Open a relative's store. Raises `NotReady` if that fails."""
    with visit(store, relative) as found:
        if found.store is None:
            cause = found.problem or "If it has moved, run `pawl lineage --found HOME`."
            raise NotReady(f"Cannot reach {relative.name} at {relative.home}. {cause} {otherwise}".strip())
        yield found.store


@contextlib.contextmanager
def leaving_signed(other: Store) -> Iterator[None]:
    """On exit, sign what was written to another agent's record with that agent's key, and close it."""
    with contextlib.closing(other.db):
        yield
        if other.record.has_written:
            with contextlib.suppress(NotReady):  # Its `pawl verify` says what is wrong.
                Signer(other).sign_unless_kept()


@contextlib.contextmanager
def one_at_a_time(store: Store) -> Iterator[None]:
    """Lock for work on two records, which no transaction spans. The lock ends with the process that holds it."""
    with (store.home.path / "clones.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def set_allowance(store: Store, name: str, usd: float, caps: SpendSettings) -> float:
    """Set a clone's allowance; returns today's part. A crash never leaves less set aside than the clone has."""
    clone = store.family.clone(name)
    gone = f"If it is gone for good, `pawl lineage --forget {name}` ends its allowance."
    with one_at_a_time(store), reach(store, clone, gone) as other:
        other.spend.allowances.check_enough(usd)
        before = store.spend.allowances.division().given.get(name)
        most = store.spend.set_aside(name, max(usd, before.daily_usd if before else 0), caps)
        given = _hand_over(other, name, most, usd)
        with store.db.transaction():
            store.spend.set_aside(name, usd, caps)
            store.family.note(AllowanceSet(name=name, daily_usd=usd))
    return given.that_day_usd


def _hand_over(clone: Store, name: str, aside: Allowance, usd: float) -> Allowance:
    """Allow the clone `usd` a day, of what its parent has set `aside`."""
    given = aside.model_copy(update={"daily_usd": usd, "that_day_usd": min(usd, aside.that_day_usd)})
    with clone.db.transaction():
        clone.spend.allowances.receive(given)
        clone.family.note(AllowanceSet(name=name, daily_usd=usd))
    return given


def forget(store: Store, name: str, caps: SpendSettings) -> None:
    """Mark a clone as gone, at the owner's request. Its allowance comes back, and it no longer counts as a clone."""
    clone = store.family.clone(name)
    with one_at_a_time(store), visit(store, clone) as found, store.db.transaction():
        if found.whereabouts != "gone":
            raise BadInput(f"{name} is still at {found.home}. Stop it and delete that folder first.")
        if name in store.spend.allowances.division().given:
            store.spend.set_aside(name, 0, caps)
        store.family.clones.put(name, clone.model_copy(update={"forgotten": True}))
        store.family.note(CloneForgotten(clone=clone.id))


def found_at(store: Store, path: Path) -> None:
    """Record that an ancestor or a clone is now at `path`, and record this home's place with it in turn."""
    other = Store.open(Home(path.expanduser().resolve()))
    with leaving_signed(other):
        _remind(store, other)
        _remind(other, store)
        if not store.family.relocate(other.agent_id, other.home.path):
            raise BadInput(
                f"The agent in {path} is neither an ancestor nor a clone of this one. Check the path."
            )
        other.family.relocate(store.agent_id, store.home.path)


def _remind(parent: Store, clone: Store) -> None:
    """Resend the allowance if `clone` is `parent`'s: it may have been forgotten, or restored from before a cut."""
    if name := parent.family.name_of(clone.agent_id):
        with one_at_a_time(parent):
            if aside := parent.spend.allowances.division().given.get(name):
                _hand_over(clone, name, aside, aside.daily_usd)
