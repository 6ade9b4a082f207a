"""What a clone's record and home start with."""

from collections.abc import Collection

from evals import family
from runtime.endpoints import MAIN
from sandbox import states
from sandbox.files import tree_bytes
from substrate import seeds, servers
from substrate.channels import Channels
from substrate.controls import STREAM as CONTROLS
from substrate.errors import BadInput
from substrate.memory import Memory
from substrate.store import Store
from substrate.weights import Adapters
from workers.clone_settings import MODEL_KEY, moves_key
from workers.settings import Settings

MAX_WORKSPACE_BYTES = 1_000_000_000


def inherit_versions(parent: Store, version: str, clone: Store) -> tuple[str, str]:
    """Returns the clone's incumbent and anchor."""
    clone.versions.inherit(parent.versions, version)
    line = parent.versions.lineage(version)
    for each in reversed(line):
        Adapters(clone.artifacts).inherit(Adapters(parent.artifacts), parent.versions.tree(each))
    return version, anchor if (anchor := parent.anchor()) in line else line[-1]


def inherit(parent: Store, clone: Store, settings: Settings, extras: Collection[str]) -> None:
    with parent.db.transaction(write=False), clone.db.transaction():
        family.inherit(parent, clone)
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
            for name, server in servers.shelf(parent).all().items():
                servers.shelf(clone).put(name, server)
    if "memory" in extras:
        _memory(parent, clone)
        clone.rules.inherit(parent.rules)
    if "workspace" in extras:
        _workspace(parent, clone)


def _secrets(parent: Store, clone: Store, settings: Settings, *, for_channels: bool) -> None:
    """Encrypted anew, with the clone's own key."""
    for secret in parent.vault.listed():
        if uses := [each for each in secret.bound_to if for_channels or not each.startswith("channel:")]:
            clone.vault.put(secret.name, parent.vault.reveal(secret.name, uses[0]), uses)
    if moves_key(settings):
        clone.vault.put(MODEL_KEY, str(settings.provider.api_key), [f"provider:{MAIN}"])


def _memory(parent: Store, clone: Store) -> None:
    """Not in a reader's transaction: listing the notes retires the lessons that have expired."""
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
