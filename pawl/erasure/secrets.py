"""Taking secrets out of what was stored before they were set."""

import contextlib
from collections import defaultdict

from pydantic import ValidationError
from sqlalchemy import select, update
from sqlalchemy.exc import OperationalError

from pawl.console import tell
from substrate import memory
from substrate.encoding import stored_bytes
from substrate.erasing import Eraser
from substrate.errors import PawlError
from substrate.events import Event, Payload, StreamAnchored, ToolFinished
from substrate.events.custody import CustodyEvent
from substrate.schema import artifacts, events, payloads
from substrate.schema.channels import deliveries, delivery_parts
from substrate.scrubbing import Hidden
from substrate.signing import Signer
from substrate.store import Store
from substrate.wording import counted

_PAGE = 500


def scrub_and_tell(store: Store) -> None:
    """For a command that has just set one."""
    try:
        if count := scrub(store):
            tell(
                f"A secret was scrubbed from {counted(count, 'earlier event')}. Earlier backups still hold it."
            )
    except (PawlError, OperationalError) as error:
        tell(
            f"Warning: earlier events may hold a secret. {getattr(error, 'orig', error)} `pawl secret set` tries again."
        )


def scrub(store: Store) -> int:
    """Returns how many events were rewritten. The search holds up no writer."""
    hidden, count = store.vault.hidden(), 0
    found = _holding(store, hidden)
    eraser = Eraser(store) if found else None
    for stream, holding in found.items():
        assert eraser is not None
        with store.db.transaction():
            clean = {each.id: payload for each in holding if (payload := _clean(store, hidden, each.payload))}
            count += eraser.rewrite(stream, clean)
            for event in filter(None, map(store.record.get, clean)):
                store.history.renew(event)
    with store.db.transaction():
        for event in (each for holding in found.values() for each in holding):
            key = event.payload.full_output if isinstance(event.payload, ToolFinished) else None
            if key and hidden.scrub(whole := _output(store, key)) != whole and not store.history.holds(key):
                store.artifacts.remove(key)
        _scrub_tables(store, hidden)
    if count:
        Signer(store).sign()
        if not store.db.compact():
            raise PawlError("A long reader kept the database's free space from being cleared.")
    return count


def _holding(store: Store, hidden: Hidden) -> dict[str, list[Event]]:
    found, last = defaultdict[str, list[Event]](list), ""
    query = (
        select(events.c.id, events.c.kind, payloads.c.body).join(payloads).order_by(events.c.id).limit(_PAGE)
    )
    while page := store.db.rows(query.where(events.c.id > last)):
        for row in page:
            body = stored_bytes(row.body).decode(errors="replace")
            is_cut = row.kind == "tool_finished" and '"full_output":null' not in body
            if is_cut or hidden.scrub(body) != body:
                with contextlib.suppress(ValidationError):  # `pawl verify` reports it.
                    if (event := store.record.get(row.id)) and _holds(store, hidden, event.payload):
                        found[event.stream].append(event)
        last = page[-1].id
    return found


def _holds(store: Store, hidden: Hidden, payload: Payload) -> bool:
    if isinstance(payload, StreamAnchored | CustodyEvent):  # These must stay exact.
        return False
    whole = _output(store, payload.full_output) if isinstance(payload, ToolFinished) else ""
    return hidden.scrub_data(payload) != payload or hidden.scrub(whole) != whole


def _output(store: Store, key: str | None) -> str:
    content = store.db.value(select(artifacts.c.content).where(artifacts.c.digest == key)) if key else None
    return stored_bytes(content or b"").decode(errors="replace")


def _clean(store: Store, hidden: Hidden, payload: Payload) -> Payload | None:
    """None if it would no longer load, as when a short secret is part of an id."""
    clean: Payload = hidden.scrub_data(payload)
    if isinstance(clean, ToolFinished) and (whole := _output(store, clean.full_output)):
        clean = clean.model_copy(update={"full_output": store.artifacts.put(hidden.scrub(whole).encode())})
    try:
        return type(clean).model_validate_json(clean.model_dump_json())
    except ValidationError:
        return None


def _scrub_tables(store: Store, hidden: Hidden) -> None:
    for person in memory.people(store):
        memory.Memory(store, person).scrub()
    store.rules.scrub()
    for task in store.tasks.all():  # A command needs the value itself.
        job = task.job.model_copy(update={"prompt": task.job.prompt and hidden.scrub(task.job.prompt)})
        if (job, report := hidden.scrub(task.last_report)) != (task.job, task.last_report):
            store.tasks.update(task.id, job=job, last_report=report)
    for change in store.changes.all():
        if (clean := hidden.scrub_data(change)) != change:
            with contextlib.suppress(ValidationError):
                store.changes.redact(change.id, **dict(clean))
    for table in (deliveries, delivery_parts):
        for row in store.db.rows(select(table.c.text).distinct()):
            if (text := hidden.scrub(row.text)) != row.text:
                store.db.execute(update(table).where(table.c.text == row.text).values(text=text))
