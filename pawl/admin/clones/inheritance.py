"""Copies from the parent what a new clone starts with: versions, cases, settings and any extras asked for."""

import tomllib
from collections.abc import Collection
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
from pawl.store.access.scrubbing import MIN_CHARS
from pawl.store.changes.controls import STREAM as CONTROLS
from pawl.store.channels.registry import Channels
from pawl.store.memory.notes import Memory
from pawl.store.store import Store
from pawl.store.versions import seeds
from pawl.store.versions.weights import Adapters
from sandbox import states
from sandbox.files import tree_bytes

MAX_WORKSPACE_BYTES = 1_000_000_000


def inherit_versions(parent: Store, version: str, clone: Store) -> tuple[str, str]:
    """Copy `version`, its ancestors and their adapters. Returns the clone's incumbent and anchor."""
    clone.versions.inherit(parent.versions, version)
    line = parent.versions.lineage(version)
    for each in reversed(line):
        Adapters(clone.artifacts).inherit(Adapters(parent.artifacts), parent.versions.tree(each))
    return version, anchor if (anchor := parent.anchor()) in line else line[-1]


def inherit(parent: Store, clone: Store, settings: Settings, extras: Collection[str]) -> None:
    with parent.db.transaction(write=False), clone.db.transaction():
        clones.inherit(parent, clone)
        seeds.inherit(parent, clone)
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


def clone_settings(parent: Home, settings: Settings, extras: Collection[str]) -> str:
    """The clone's pawl.toml, from the settings in force, so that caps and policy from the environment bind it too."""
    values = settings.model_dump(
        mode="json", include=_INHERITED, exclude=_LEFT_OUT, exclude_defaults=True, exclude_none=True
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
