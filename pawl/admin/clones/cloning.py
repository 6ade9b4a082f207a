"""Making a clone, with what it inherits: versions, cases, settings and any extras asked for.

The home is built under a hidden name and renamed into place, so it is whole or absent. The parent's record says
beforehand that this is under way. After a crash, the next caller can then register the clone, or clear its draft.
"""

import contextlib
import functools
import secrets
import shlex
import tomllib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import tomli_w

from evals.cases import clones
from pawl.base.encoding import decode_text
from pawl.base.errors import BadInput
from pawl.base.home import Home
from pawl.settings.loading import Settings
from pawl.settings.models import MAIN
from pawl.store.access import servers
from pawl.store.access.mounts import Mounts
from pawl.store.access.scrubbing import MIN_CHARS
from pawl.store.changes import rollback
from pawl.store.changes.controls import STREAM as CONTROLS
from pawl.store.channels.registry import Channels
from pawl.store.clones.registry import STREAM, Birth, Maker, Relative, Unfinished, check_name
from pawl.store.clones.relatives import leaving_signed, one_at_a_time
from pawl.store.memory.notes import Memory
from pawl.store.packages.registry import Packages
from pawl.store.record.erasing import Eraser
from pawl.store.record.events.family import AllowanceSet, ClonedFrom, CloneMade
from pawl.store.record.verify import redacted_hashes
from pawl.store.spend.allowances import Allowance
from pawl.store.store import Store
from pawl.store.versions import seeds
from pawl.store.versions.git_mirror import commit_id
from pawl.store.versions.weights import Adapters
from sandbox import states
from sandbox.bubblewrap.rootfs import is_shown
from sandbox.files import remove_tree, tree_bytes

_BORN = "born"

MAX_WORKSPACE_BYTES = 1_000_000_000
MODEL_KEY = "provider.api_key"
_HEADING = "# Taken from the parent's settings. After a change, run `pawl up`.\n"
_INHERITED: dict[str, Any] = {
    **dict.fromkeys(("model", "provider", "models", "fallbacks", "spend", "limits", "policy"), True),
    **dict.fromkeys(("gate", "proposer", "canary", "weights", "scheduler", "sandbox", "clones"), True),
    "console": {"enabled"},
    "temporal": {"cli"},
}
_LEFT_OUT = {"provider": {"api_key"}, "policy": {"own_source"}, "weights": {"folder"}}
_ON_REQUEST = ("export", "temporal", "telemetry")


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
        _vouch_for_redactions(parent, clone, version)
    clone.home.settings.touch(mode=0o600)
    clone.home.settings.write_text(clone_settings(parent.home, settings, order.extras), encoding="utf-8")


def _vouch_for_redactions(parent: Store, clone: Store, version: str) -> None:
    """The parent's signatures are in its own record, so the clone signs for the same files."""
    with parent.db.transaction(write=False) as connection:
        signed = redacted_hashes(connection)
    line = (each for each in clone.versions.lineage(version) if each in signed)
    if redacted := [each for each in line if commit_id(clone.versions.as_commit(each)) == signed[each]]:
        Eraser(clone).vouch_for(redacted)
        rollback.bar(clone, [each for each in redacted if not parent.versions.was_adopted(each)])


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


def inherit_versions(parent: Store, version: str, clone: Store) -> tuple[str, str]:
    """Copy `version`, its ancestors and their adapters. Returns the clone's incumbent and anchor."""
    clone.versions.inherit(parent.versions, version)
    line = parent.versions.lineage(version)
    for each in reversed(line):
        Adapters(clone.artifacts).inherit(Adapters(parent.artifacts), parent.versions.tree(each))
    return version, anchor if (anchor := parent.anchor()) in line else line[-1]


def inherit(parent: Store, clone: Store, settings: Settings, extras: Collection[str]) -> None:
    with parent.db.transaction(write=False), clone.db.transaction():
        clones.inherit(parent, clone, memory="memory" in extras, workspace="workspace" in extras)
        seeds.inherit(parent, clone)
        Packages(clone).inherit(Packages(parent))
        # Or a clone would be a way round a pause, or round the owner's wish to be asked.
        for event in parent.record.read(CONTROLS):
            clone.record.publish(CONTROLS, event.payload)
        if "secrets" in extras:
            _secrets(parent, clone, settings, for_channels="channels" in extras)
        if "channels" in extras:
            for name, channel in Channels(parent).all().items():
                # Two agents on one account would both answer, or take each other's messages.
                Channels(clone).add(name, channel.kind, channel.options)
                Channels(clone).update(name, disabled_by="owner", open=channel.open, members=channel.members)
        if "servers" in extras:
            for name, server in servers.added(parent).all().items():
                servers.added(clone).put(name, server)
    if "memory" in extras:
        _memory(parent, clone)
        clone.rules.inherit(parent.rules)
    if "workspace" in extras:
        _workspace(parent, clone)


def _secrets(parent: Store, clone: Store, settings: Settings, *, for_channels: bool) -> None:
    """Copy the parent's secrets, encrypted anew with the clone's own key."""
    for secret in parent.vault.listed():
        if uses := [each for each in secret.bound_to if for_channels or not each.startswith("channel:")]:
            clone.vault.put(secret.name, parent.vault.reveal(secret.name, uses[0]), uses)
    if moves_key(settings):
        clone.vault.put(MODEL_KEY, str(settings.provider.api_key), [f"provider:{MAIN}"])


def _memory(parent: Store, clone: Store) -> None:
    """Copy the owner's notes. Do not call it in a read transaction: listing notes retires expired lessons."""
    notes = Memory(parent).newest()
    with clone.db.transaction():
        for note in reversed(notes):
            if not note.lesson:  # It is about a failure of the parent's, and would expire.
                Memory(clone).add(note.text, note.origin)


def _workspace(parent: Store, clone: Store) -> None:
    source = parent.workspaces.live().resolve()
    if tree_bytes(source) > MAX_WORKSPACE_BYTES:
        raise BadInput(
            f"The workspace holds more than {MAX_WORKSPACE_BYTES:,} bytes, so no clone was made. Clone without it."
        )
    states.copy(source, clone.workspaces.live())


def clone_settings(parent: Home, settings: Settings, extras: Collection[str]) -> str:
    """The clone's pawl.toml, from the settings in force, so that caps and policy from the environment bind it too."""
    values = settings.model_dump(
        mode="json", include=_INHERITED, exclude=_LEFT_OUT, exclude_defaults=True, exclude_none=True
    )
    for server, written in [
        (settings.provider, values.setdefault("provider", {})),
        *((each, values["models"][alias]) for alias, each in settings.models.items()),
    ]:
        if written.keys() & {"preset", "max_tokens"}:  # These change the defaults of others.
            written |= server.model_dump(
                include={"protocol", "context_tokens", "silence_seconds", "long_answer_tokens"}
            )
    if settings.local_model:  # A worker is given the port of its own embedded model.
        values.get("provider", {}).pop("base_url", None)
    for server in (values.get("provider", {}), *values.get("models", {}).values()):
        if "base_url" in server and "secrets" not in extras:
            parts = urlsplit(server["base_url"])
            server["base_url"] = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
    if asked := [section for section in _ON_REQUEST if section in extras and parent.settings.exists()]:
        in_file = tomllib.loads(decode_text(parent.settings.read_bytes()))
        values |= {section: in_file[section] for section in asked if section in in_file}
    if "secrets" in extras and moves_key(settings):
        values.setdefault("provider", {})["secret"] = MODEL_KEY
    return _HEADING + tomli_w.dumps({name: value for name, value in values.items() if value != {}})


def moves_key(settings: Settings) -> bool:
    """Whether the main model has a key outside the vault. A clone that is given the key stores it in its vault."""
    key = settings.provider.api_key or ""
    return len(key) >= MIN_CHARS and not (settings.provider.secret or settings.local_model)
