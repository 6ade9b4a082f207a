"""Checks that a new backup may overwrite a file: only if that holds an earlier state of the same record."""

from pathlib import Path

from sqlalchemy import select

from pawl.admin.backup import archive
from pawl.base.errors import BadInput
from pawl.store.db.schema import events
from pawl.store.record.chain import ROOT
from pawl.store.record.events.operations import AgentRestored
from pawl.store.store import Store


def check_replaceable(store: Store, path: Path, passphrase: str | None) -> None:
    """Raises `BadInput` if writing to `path` would lose something that the new backup does not hold."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    if why := _worth_keeping(store, path, passphrase):
        raise BadInput(f"{path} {why}, so it is left as it is. Name another file, or delete that one first.")


def _worth_keeping(store: Store, path: Path, passphrase: str | None) -> str | None:
    if not archive.is_backup(path):
        return "exists and is not a Pawl backup"
    encrypted = archive.is_encrypted(path)
    if encrypted and not passphrase:
        return "is an encrypted backup, which only one with the same --passphrase replaces"
    try:
        with archive.reading(path, passphrase if encrypted else None, archive.MAX_SMALL_BYTES) as reader:
            header = reader.header()
    except BadInput:
        cause = "has another passphrase" if encrypted else "is from a newer Pawl"
        return f"is a backup that {cause} or is damaged, and may be another agent's"
    if header.agent != store.agent_id:
        return f"is the backup of another agent, {header.agent}"
    if not _goes_on_from(store, header):
        return f"was made on {header.made_at:%Y-%m-%d}, and holds events that this copy of the agent lacks"
    return None


def _goes_on_from(store: Store, header: archive.Header) -> bool:
    if header.last_event:
        return store.db.row(select(events.c.id).where(events.c.id == header.last_event)) is not None
    # It names no event. The record lacks it if the agent has since been restored from an earlier backup.
    return not any(
        isinstance(event.payload, AgentRestored) and event.payload.backup_made_at < header.made_at < event.at
        for event in store.record.latest(ROOT, ["agent_restored"], 2**31)
    )
