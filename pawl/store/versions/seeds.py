"""Tracks which seed harness the agent descends from, and merges in the seed that comes with a newer Pawl.

A seed is known by the digest of its files. Nothing here starts by itself: a trial costs money.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from pawl.base.encoding import canonical, digest
from pawl.base.errors import BadInput
from pawl.base.trees import Snapshot, describe, read_directory, write_directory
from pawl.store.changes.change import Change
from pawl.store.changes.states import OPEN
from pawl.store.db import collections
from pawl.store.db.documents import Documents
from pawl.store.store import SEED, Store
from pawl.store.versions import exports, merging
from pawl.store.versions.stored_trees import get_tree

COMMAND = "pawl harness upgrade"
State = Literal["current", "available", "proposed", "declined", "older"]
"""`older`: the installed seed is one that the agent has already left behind."""
NOTHING_NEW = {
    "current": "The agent has all of this Pawl's seed harness. There is nothing to propose.",
    "older": "This Pawl's seed harness is one that the agent has left behind. There is nothing to propose.",
}
NO_EDIT = "The merge changes no file, so there is nothing to test."


class _Seed(BaseModel, frozen=True):
    seed: str


class _Offer(BaseModel, frozen=True):
    skipped: bool = False


class SeedStatus(BaseModel, frozen=True):
    state: State
    descends_from: str
    installed: str
    change: str | None = None
    """The latest change that proposed the installed seed."""


def descent(store: Store, version: str) -> list[str]:
    """The seeds that `version` has taken in, the newest first. So a rollback goes back to the seed before."""
    lineage, taken = store.versions.not_reverted(version), _taken_in(store).all()
    return [*(taken[each].seed for each in lineage if each in taken), store.versions.tree_digest(lineage[-1])]


def all_text(store: Store) -> str:
    """The files of every seed that the agent has met. They are public, so nothing in them is private or secret."""
    first = store.versions.tree(store.versions.lineage(store.incumbent())[-1])
    later = (
        get_tree(store.artifacts.get, name.removeprefix("seed/")) for name in store.artifacts.names("seed/")
    )
    return "\n".join(text for tree in (first, *later) for text in tree.values())


def note_descent(store: Store, version: str, seed: str) -> None:
    _taken_in(store).put(version, _Seed(seed=seed))


def standing(store: Store) -> SeedStatus:
    installed, (own, *earlier) = digest(canonical(_installed())), descent(store, store.incumbent())
    if installed == own or installed in earlier:
        return SeedStatus(
            state="current" if installed == own else "older", descends_from=own, installed=installed
        )
    change = next((each for each in reversed(store.changes.all()) if each.seed == installed), None)
    offer = _offers(store).get(installed)
    state: State = "available"
    if change and change.state in OPEN:
        state = "proposed"
    elif (offer and offer.skipped) or (change and change.state in ("rejected", "rolled_back")):
        state = "declined"
    elif change and change.state == "inconclusive" and change.base == store.incumbent():
        state = "proposed"
    return SeedStatus(state=state, descends_from=own, installed=installed, change=change and change.id)


@dataclass(frozen=True)
class Upgrade:
    """The installed seed, merged into the version that was live when this was made."""

    store: Store
    version: str
    seed: dict[str, str]
    merge: merging.Merge

    @classmethod
    def of(cls, store: Store, keep: Collection[str] = (), take: Collection[str] = ()) -> "Upgrade":
        version, seed = store.incumbent(), _installed()
        old = get_tree(store.artifacts.get, descent(store, version)[0])
        return cls(store, version, seed, merging.merge(old, seed, store.versions.tree(version), keep, take))

    @property
    def live(self) -> dict[str, str]:
        return self.store.versions.tree(self.version)

    @property
    def changes_nothing(self) -> bool:
        return self.merge.files == self.live and not self.merge.conflicts

    def settle(self) -> None:
        """Record that the live version descends from this seed, when the merge changes nothing."""
        with self.store.db.transaction():
            note_descent(self.store, self.version, self._keep_seed())

    def skip(self) -> None:
        with self.store.db.transaction():
            _offers(self.store).put(self._keep_seed(), _Offer(skipped=True))

    def export(self, directory: Path) -> None:
        exports.export(self.store, directory, self.version)
        for path in self.live.keys() - self.merge.files.keys():
            (directory / path).unlink()
        write_directory(self.merge.files, directory)
        with self.store.db.transaction():
            _exported(self.store).put(str(directory.resolve()), _Seed(seed=self._keep_seed()))

    def check(self, resolved: Path | None) -> None:
        """Raises `BadInput` while there is a conflict: in the merge, or in the export that was to resolve it."""
        if resolved is None and self.merge.conflicts:
            raise BadInput(
                "The new seed conflicts with what the agent has evolved. Nothing was proposed.\n"
                + "".join(f"  {path}: {why}\n" for path, why in self.merge.conflicts.items())
                + "Settle a whole file with `--keep PATH` (the agent's) or `--take PATH` (the new seed's). Or "
                f"edit the merge: `{COMMAND} --export DIR`, then `{COMMAND} --from DIR`."
            )
        if resolved is None:
            return
        if _exported(self.store).get(str(resolved.resolve())) != _Seed(seed=digest(canonical(self.seed))):
            raise BadInput(
                f"{resolved} is not a merge of the installed seed. Start from `{COMMAND} --export DIR`."
            )
        if left := merging.unresolved(read_directory(resolved).files):
            raise BadInput(
                f"There are still conflict markers in {', '.join(left)}. Keep the lines that you want, and remove "
                "the markers."
            )

    def propose(self, request: Callable[[str], Change], resolved: Path | None = None) -> Change:
        """Submit the merge as a change, which `request` makes from the goal. It always counts as the owner's edit."""
        store = self.store
        self.check(resolved)
        with store.db.transaction():
            seed = self._keep_seed()
            if rival := next((each for each in store.changes.all(*OPEN) if each.seed), None):
                raise BadInput(
                    f"{rival.id} proposes a seed already. Let it end, or `pawl cancel {rival.id}`."
                )
            _offers(store).put(seed, _Offer())
            goal = "Take in the newer seed harness, and keep what the agent has evolved."
            if resolved:
                change = exports.submit(store, resolved, lambda: request(goal))
            else:
                change = store.changes.propose(
                    request(goal).id, self.live, Snapshot(files=self.merge.files), str(SEED)
                )
            return store.changes.advance(change.id, seed=seed)

    def _keep_seed(self) -> str:
        """Store the seed's files. They are the base of the next merge, by when they are no longer installed."""
        content = canonical(self.seed)
        return self.store.artifacts.put(content, name=f"seed/{digest(content)}")


def announce(store: Store) -> None:
    """Tell the owner of a newer seed, once."""
    now = standing(store)
    if now.state != "available" or _offers(store).get(now.installed):
        return
    upgrade = Upgrade.of(store)
    if upgrade.changes_nothing:
        upgrade.settle()
        return
    conflicts = ", ".join(upgrade.merge.conflicts)
    with store.db.transaction():
        if _offers(store).get(now.installed):  # Another worker was quicker.
            return
        _offers(store).put(now.installed, _Offer())
        store.notices.tell(
            f"This Pawl comes with a newer seed harness ({describe(upgrade.live, upgrade.merge.files)})."
            f"{f' It conflicts with what the agent evolved in {conflicts}.' if conflicts else ''} The agent "
            f"stays as it is. `{COMMAND} --dry-run` shows the merge, and `{COMMAND}` has it tested, which "
            "costs model calls."
        )


def inherit(parent: Store, clone: Store) -> None:
    """Copy to a clone the seeds that its versions had taken in."""
    lineage = clone.versions.lineage(clone.incumbent())
    for version, taken in _taken_in(parent).all().items():
        if version in lineage:
            clone.artifacts.put(parent.artifacts.get(taken.seed), name=f"seed/{taken.seed}")
            note_descent(clone, version, taken.seed)


def _installed() -> dict[str, str]:
    return read_directory(SEED).files


def _taken_in(store: Store) -> Documents[_Seed]:
    """The seed that each version took in, by version."""
    return Documents(store.db, store.record, collections.SEEDS_TAKEN_IN, _Seed)


def _offers(store: Store) -> Documents[_Offer]:
    """The seeds offered to the owner, by digest."""
    return Documents(store.db, store.record, collections.SEEDS_OFFERED, _Offer)


def _exported(store: Store) -> Documents[_Seed]:
    """The seed that each exported merge holds, by directory."""
    return Documents(store.db, None, collections.SEEDS_EXPORTED, _Seed)
