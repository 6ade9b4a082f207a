"""Making a clone.

The home is built under a hidden name and renamed into place, so it is whole or absent. The parent's record says
beforehand that this is under way. After a crash, the next caller can then register the clone, or clear its draft.
"""

import contextlib
import functools
import secrets
import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pawl.admin.clones.inheritance import clone_settings, inherit, inherit_versions
from pawl.base.errors import BadInput
from pawl.base.home import Home
from pawl.settings.loading import Settings
from pawl.store.access.mounts import Mounts
from pawl.store.clones.registry import STREAM, Birth, Maker, Relative, Unfinished, check_name
from pawl.store.clones.relatives import leaving_signed, one_at_a_time
from pawl.store.record.events.family import AllowanceSet, ClonedFrom, CloneMade
from pawl.store.spend.allowances import Allowance
from pawl.store.store import Store
from sandbox.bubblewrap.rootfs import is_shown
from sandbox.files import remove_tree

_BORN = "born"


@dataclass(frozen=True)
class Order:
    name: str
    version: str | None = None
    home: Path | None = None
    allowance_usd: float | None = None
    """None gives the clone a cap of its own."""
    extras: Collection[str] = ()
    by: Maker = "owner"


def for_agent(store: Store, settings: Settings, name: str, version: str | None) -> Relative:
    """Make a clone that the agent asks for, within its limits. Asking again returns the same one."""
    limits = settings.clones
    with _alone(store):
        made = {key: each for key, each in store.family.clones.all().items() if each.by == "agent"}
        living = {key: each for key, each in made.items() if not each.forgotten}
        if name in living and (version is None or store.versions.resolve(version) == living[name].version):
            return living[name]
        if len(store.family.ancestors()) >= limits.depth:
            raise BadInput(
                f"Clones may go {limits.depth} deep, so you can make none. Your owner sets `clones.depth`."
            )
        if len(living) >= limits.count:
            raise BadInput(
                f"You may have {limits.count} clones, and no more. Your owner sets `clones.count`."
            )
        usd = round(store.spend.allowances.division().whole_usd(settings.spend.daily_usd) * limits.share, 6)
        try:
            return _make(store, settings, Order(name, version, allowance_usd=usd, by="agent"))
        except OSError as error:  # Its words name paths of the host.
            raise BadInput(
                f"The clone's home cannot be written: {error.strerror}. Tell your owner."
            ) from error


def for_owner(store: Store, settings: Settings, order: Order) -> Relative:
    with _alone(store):
        try:
            return _make(store, settings, order)
        except OSError as error:
            raise BadInput(f"No clone was made: {error}. Check the disk, or give another --home.") from error


def settle(store: Store) -> None:
    """Finish or undo each cloning that a crash cut off."""
    if store.family.unfinished.all() and store.home.owner_token.exists():
        with one_at_a_time(store):
            _settle(store)


def how_to_start(clone: Relative) -> str:
    return f"PAWL_HOME={shlex.quote(clone.home)} pawl up --detach"


@contextlib.contextmanager
def _alone(store: Store) -> Iterator[None]:
    # A worker elsewhere could neither take this lock nor see whether another's cloning got through.
    if not store.home.owner_token.exists():
        raise BadInput(
            "Clones are made only in the owner's own home, which this is not. Run `pawl clone` there."
        )
    with one_at_a_time(store):
        _settle(store)
        yield


def _make(store: Store, settings: Settings, order: Order) -> Relative:
    check_name(order.name)
    version = store.versions.formerly_adopted(order.version) if order.version else store.incumbent()
    # A forgotten clone keeps its name: today's allowance is held under it, and it may be found again.
    if namesake := store.family.clones.get(order.name):
        taken = "This agent has had" if namesake.forgotten else "There is already"
        raise BadInput(f"{taken} a clone called {order.name}. Choose another name.")
    home = _place(store, order)
    draft = home.with_name(f".{order.name}.{secrets.token_hex(4)}.draft")
    with store.db.transaction():
        usd = order.allowance_usd
        allowance = None if usd is None else store.spend.set_aside(order.name, usd, settings.spend)
        store.family.unfinished.put(order.name, Unfinished(home=str(home), draft=str(draft)))
    try:
        _build(store, settings, order, version, draft, home, allowance)
        draft.rename(home)
    finally:
        _settle(store)
    return store.family.clone(order.name)


def _place(store: Store, order: Order) -> Path:
    usual = store.home.clones.resolve()
    home = order.home.expanduser().resolve() if order.home else usual / order.name
    if home.exists() and not (home.is_dir() and next(home.iterdir(), None) is None):
        taken = str(home) if order.by == "owner" else f"The folder for {order.name}"
        raise BadInput(f"{taken} is not empty. Choose another, so that nothing is overwritten.")
    shared = (Path(folder.path) for folder in Mounts(store).all().values())
    homes = () if home.parent == usual else (store.home.path, *store.family.homes())
    if any(home.is_relative_to(folder) for folder in (*shared, *homes)) or (order.home and is_shown(home)):
        raise BadInput(
            "A clone's home holds sealed cases, so it cannot lie in /usr, in a mounted folder or in an agent's "
            "home, other than in `clones`. Choose another place."
        )
    return home


def _build(
    parent: Store,
    settings: Settings,
    order: Order,
    version: str,
    draft: Path,
    home: Path,
    allowance: Allowance | None,
) -> None:
    draft.mkdir(mode=0o700, parents=True)
    clone = Store.create(Home(draft), first=functools.partial(inherit_versions, parent, version))
    with leaving_signed(clone):
        made = Relative(
            id=clone.agent_id,
            name=order.name,
            home=str(home),
            version=version,
            by=order.by,
            made_at=datetime.now(UTC),
        )
        ancestors = [parent.family.itself(parent.agent_id, parent.home.path), *parent.family.ancestors()]
        clone.family.set_birth(Birth(itself=made, ancestors=ancestors, seal_key=parent.seal_key))
        facts = {"name": order.name, "version": version, "by": order.by, "extras": sorted(set(order.extras))}
        clone.family.note(ClonedFrom.model_validate({"parent": parent.agent_id, **facts}), _BORN)
        if allowance:
            clone.spend.allowances.receive(allowance)
            clone.family.note(AllowanceSet(name=order.name, daily_usd=allowance.daily_usd))
        inherit(parent, clone, settings, order.extras)
    clone.home.settings.touch(mode=0o600)
    clone.home.settings.write_text(clone_settings(parent.home, settings, order.extras), encoding="utf-8")


def _settle(store: Store) -> None:
    for name, unfinished in store.family.unfinished.all().items():
        born = _born(store, name, Home(Path(unfinished.home)))
        with contextlib.suppress(NotADirectoryError):
            remove_tree(Path(unfinished.draft))
        with store.db.transaction():
            store.family.unfinished.remove(name)
            if born:
                _enter(store, *born)
            else:
                store.spend.allowances.take_back(name)


def _born(parent: Store, name: str, home: Home) -> tuple[Relative, ClonedFrom] | None:
    if not Store.exists(home):
        return None
    clone = Store.open(home)
    with contextlib.closing(clone.db):
        birth, event = clone.family.birth(), clone.record.find(STREAM, _BORN)
    fact = event and event.payload
    if birth and isinstance(fact, ClonedFrom) and (fact.parent, fact.name) == (parent.agent_id, name):
        return birth.itself, fact
    return None


def _enter(store: Store, clone: Relative, fact: ClonedFrom) -> None:
    store.family.clones.put(clone.name, clone)
    store.family.note(CloneMade(clone=clone.id, **fact.model_dump(exclude={"kind", "parent"})))
    if given := store.spend.allowances.division().given.get(clone.name):
        store.family.note(AllowanceSet(name=clone.name, daily_usd=given.daily_usd))
    if clone.by == "agent" and given:
        store.notices.tell(
            f"The agent made the clone {clone.name}, and ${given.daily_usd:.2f} of its daily cap is set aside for "
            f"it. Start it with `{how_to_start(clone)}`, or take that back with `pawl allowance {clone.name} 0`."
        )
