"""Scrubs secrets from data that was stored before they were set."""

import contextlib
import itertools
import json
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ValidationError
from sqlalchemy import select, update
from sqlalchemy.exc import OperationalError

from evals.cases import suites
from evals.cases.case import keyed_number
from evals.cases.written import Family
from pawl.admin.erasure import case_files, copies, files, harness, relatives
from pawl.admin.erasure.trail import ID
from pawl.base.encoding import stored_bytes
from pawl.base.entries import content_of, is_plain_text
from pawl.base.errors import BadInput, PawlError
from pawl.base.wording import counted
from pawl.store.access import servers
from pawl.store.access.scrubbing import Hidden
from pawl.store.access.secrets_in_files import MAX_UNPACKED_BYTES, TooMuchToSearch, check_for_secrets
from pawl.store.changes.complaints import CaseRequest
from pawl.store.changes.initiative.campaigns import Attempt, Campaign
from pawl.store.changes.procedures import Procedure
from pawl.store.changes.suggestions import Suggestion
from pawl.store.changes.weaknesses import Weakness
from pawl.store.conversations.actions import Action
from pawl.store.db import collections, schema
from pawl.store.db.collections import Collection
from pawl.store.db.documents import Documents
from pawl.store.db.schema import artifacts, events, payloads
from pawl.store.db.schema.channels import deliveries, delivery_parts
from pawl.store.db.schema.memory import live_artifacts
from pawl.store.memory import notes
from pawl.store.memory.unheard import Entry
from pawl.store.record.erasing import Eraser
from pawl.store.record.events import Event, Payload, StreamAnchored, ToolFinished
from pawl.store.record.events.operations import CustodyEvent
from pawl.store.record.failures import Failure
from pawl.store.record.signing import Signer
from pawl.store.schedules.reports import Unrecalled
from pawl.store.schedules.tasks import Task
from pawl.store.store import Store
from pawl.store.versions import seeds
from pawl.store.versions.weights import Adapter, Adapters
from pawl.store.workspace.snapshot_file import SnapshotFile

_PAGE = 500
_MOST_SHOWN = 20
_HOLDING_COPIES: dict[Collection, type[BaseModel]] = {
    collections.TEST_TASKS: Task,
    collections.SUGGESTED_CASES: Suggestion,
    collections.CASE_REQUESTS: CaseRequest,
    collections.CASE_FAMILIES: Family,
    collections.DISMISSED_WEAKNESSES: Weakness,
    collections.PROCEDURES: Procedure,
    collections.ATTEMPTS: Attempt,
    collections.CAMPAIGNS: Campaign,
    collections.PENDING_ACTIONS: Action,
    collections.APPROVED_ACTIONS: Action,
    collections.UNRECALLED_REPORTS: Unrecalled,
    collections.UNHEARD: Entry,
    collections.FAILURES: Failure,
}


def scrub_and_tell(store: Store, tell: Callable[[str], None], hidden: Hidden | None = None) -> bool:
    """Scrub this agent and its relatives, which may have copies, after a secret is set. False if this one failed."""
    hidden, done = hidden or store.vault.hidden(), True
    for member in [None, *relatives.others(store)] if hidden.masks else ():
        where = f"At {member['name']}: " if member else ""
        try:
            with contextlib.ExitStack() as stack:
                agent = relatives.opened(member, stack) if member else store
                for line in scrub(agent, hidden):
                    tell(where + line)
                left = list(
                    holders(agent, hidden, relatives.command_in(member["home"]) if member else "pawl")
                )
        except (PawlError, OperationalError, OSError) as error:
            cause, done = getattr(error, "orig", error), done and member is not None
            tell(f"{where}Warning: earlier events may hold a secret. {cause} `pawl secret set` tries again.")
            continue
        for what, command in left[:_MOST_SHOWN]:
            tell(f"{where}{what} still holds a secret. To remove it: {command}")
        if more := len(left[_MOST_SHOWN:]):
            tell(f"{where}So do {more:,} more. Remove these, and set the secret again to see them.")
    return done


def scrub_new_keys(store: Store, tell: Callable[[str], None]) -> None:
    """Scrub any new key from the environment or the settings. No command sets those, so each start checks."""
    keys, note = sorted(store.vault.kept_elsewhere), store.home.run / "keys.scrubbed"
    seen = str(keyed_number(store.split_key, json.dumps(keys)))
    with contextlib.suppress(OSError):
        if (
            keys
            and not (note.exists() and note.read_text() == seen)
            and scrub_and_tell(store, tell, Hidden(keys))
        ):
            note.parent.mkdir(mode=0o700, exist_ok=True)
            note.write_text(seen)


def scrub(store: Store, hidden: Hidden) -> list[str]:
    """Scrub one agent's store, and return the lines to tell the owner. Searching the events blocks no writer."""
    found = _holding(store, hidden)
    dropped = case_files.in_pinned_cases(store, hidden)
    clean_file = _for_the_harness(store, hidden)
    in_harness = sorted(harness.holding(store, clean_file))
    # After a crash the record may be clean, while the checkouts, the mirror and the database's free space are not.
    unfinished = store.home.path / "scrubbing.unfinished"
    if not (found or dropped or in_harness or unfinished.exists() or _tables_hold(store, hidden)):
        return []
    eraser = Eraser(store)
    unfinished.touch()
    # First, as the events are what shows which adapters learnt it.
    with store.db.transaction():
        case_files.drop(store, dropped)
        cases = suites.scrub(store, hidden) | set(dropped)
        copies.withdraw_adapters(store, adapters := _adapters_that_learnt(store, found, cases))
    count = replace_in_record(store, eraser, hidden, found)
    with store.db.transaction():
        tasks = _scrub_tasks(store, hidden)
        if in_harness:
            harness.redact(
                store, eraser, clean_file, "Its files held a secret, which was scrubbed from them."
            )
    Signer(store).sign()
    harness.tidy(store)
    if not store.db.compact():
        raise PawlError("A long reader kept the database's free space from being cleared.")
    unfinished.unlink(missing_ok=True)
    what = f"{counted(count, 'earlier event')} and {counted(len(cases), 'case')}"
    return [
        *[f"A secret was scrubbed from {what}. Earlier backups still hold it."] * bool(count or cases),
        *(f"A secret was scrubbed from the harness's {path}, in every version." for path in in_harness),
        *[f"Pawl dropped {counted(len(dropped), 'written case')} with a secret in a file."] * bool(dropped),
        *(
            f"The adapter {key[:12]} may have learnt a secret, and was withdrawn. Run `pawl train`."
            for key in adapters
        ),
        *(
            f"The command of {task} held a secret, so it was cancelled. Schedule it without the value."
            for task in tasks
        ),
    ]


def replace_in_record(
    store: Store, eraser: Eraser, hidden: Hidden, found: dict[str, list[Event]] | None = None
) -> int:
    """Mask the values in the events, which may have been `found` already, and in their copies. Counts the events."""
    found, count = _holding(store, hidden) if found is None else found, 0
    for stream, holding in found.items():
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
        _scrub_results(store, eraser, hidden)
    return count


def _for_the_harness(store: Store, secrets: Hidden) -> harness.Clean:
    """A value that a seed holds is a common word. To mask it would break every version for good."""
    private = secrets.not_in(seeds.all_text(store))

    def clean(path: str, entry: str) -> str | None:
        hidden = private.for_harness_file(path)
        if is_plain_text(entry):
            return hidden.scrub(entry)
        try:
            check_for_secrets(hidden, path, content_of(entry))
        except BadInput as error:
            return entry if isinstance(error, TooMuchToSearch) else None
        return entry

    return clean


def _tables_hold(store: Store, hidden: Hidden) -> bool:
    """Whether a secret is in the tables whose text may be in no event, or whose events may be gone."""
    columns = (
        schema.cases.c.body,
        schema.episodes.c.body,
        schema.changes.c.body,
        schema.shelves.c.body,
        deliveries.c.text,
    )
    return any(hidden.scrub(row[0]) != row[0] for each in columns for row in store.db.rows(select(each)))


def _adapters_that_learnt(store: Store, found: dict[str, list[Event]], cases: set[str]) -> list[str]:
    stored = Adapters(store.artifacts)

    def has_learnt(adapter: Adapter) -> bool:
        turns = filter(None, map(store.record.get, adapter.turns))
        streams = {*adapter.episodes, *(each.stream for each in turns)}
        held = any(each.at <= adapter.trained_at for stream in streams for each in found.get(stream, ()))
        return held or not cases.isdisjoint(ID.findall(" ".join(adapter.episodes)))

    return [key for key, each in stored.all().items() if not stored.is_withdrawn(each) and has_learnt(each)]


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
    """The scrubbed payload. None if it would no longer load, as when a short secret is part of an id."""
    clean: Payload = hidden.scrub_data(payload)
    if isinstance(clean, ToolFinished) and (whole := _output(store, clean.full_output)):
        clean = clean.model_copy(update={"full_output": store.artifacts.put(hidden.scrub(whole).encode())})
    try:
        return type(clean).model_validate_json(clean.model_dump_json())
    except ValidationError:
        return None


def _scrub_tasks(store: Store, hidden: Hidden) -> list[str]:
    """Scrub the tasks. Cancel and return those whose command held a secret, since no sandbox is given the value."""
    cancelled = []
    for task in store.tasks.all():
        texts = task.job.model_dump(include={"command", "prompt", "check"}, exclude_none=True)
        job = task.job.model_copy(update={name: hidden.scrub(text) for name, text in texts.items()})
        if job.shell != task.job.shell and not task.is_over:
            cancelled.append(store.firings.cancel(task.id).id)
        if (job, report := hidden.scrub(task.last_report)) != (task.job, task.last_report):
            store.tasks.update(task.id, job=job, last_report=report)
    return cancelled


def _scrub_results(store: Store, eraser: Eraser, hidden: Hidden) -> None:
    def clean(episode: dict[str, Any]) -> dict[str, Any]:
        return episode | {name: hidden.scrub_data(episode[name]) for name in ("reply", "failure", "fault")}

    copies.reword_plans(store, eraser, clean, hidden.scrub)
    episodes = schema.episodes
    for row in store.db.rows(select(episodes)):
        if hidden.scrub(row.body) != row.body:
            this = (column == row._mapping[column] for column in episodes.primary_key)
            store.db.execute(
                update(episodes).where(*this).values(body=json.dumps(clean(json.loads(row.body))))
            )


def _scrub_tables(store: Store, hidden: Hidden) -> None:
    notes.scrub(store, hidden)
    store.rules.scrub(hidden.scrub)
    for collection, model in _HOLDING_COPIES.items():
        for row in store.db.rows(
            select(schema.shelves).where(schema.shelves.c.shelf.startswith(collection.name))
        ):
            if hidden.scrub(row.body) != row.body:
                with contextlib.suppress(ValidationError):
                    body = hidden.scrub_data(model.model_validate_json(row.body)).model_dump_json()
                    documents = Documents(store.db, None, replace(collection, name=row.shelf), model)
                    documents.put(row.name, model.model_validate_json(body))
    for change in store.changes.all():
        copies.reword_export(store, change, hidden.scrub)
        if (clean := hidden.scrub_data(change)) != change:
            with contextlib.suppress(ValidationError):
                store.changes.redact(change.id, **dict(clean))
    for table in (deliveries, delivery_parts):
        for row in store.db.rows(select(table.c.text).distinct()):
            if (text := hidden.scrub(row.text)) != row.text:
                store.db.execute(update(table).where(table.c.text == row.text).values(text=text))


def holders(store: Store, hidden: Hidden, pawl: str) -> Iterator[tuple[str, str]]:
    """Each thing that still holds a secret, with the command that removes it or takes it out of use.

    These are the owner's to change, or cannot be rewritten.
    """

    def holds(content: str | bytes) -> bool:
        text = content if isinstance(content, str) else content.decode(errors="replace")
        return hidden.scrub(text) != text

    def named_if_holding(name: str, content: bytes) -> str | None:
        try:
            check_for_secrets(hidden, name, content)
        except TooMuchToSearch:
            return f"{name} is too large to search, and perhaps"
        except BadInput:
            return name
        return None

    for workspace, guest in files.workspaces(store):
        found = {}
        for path in files.present(workspace):
            with contextlib.suppress(OSError), (workspace / path).open("rb") as file:
                if what := named_if_holding(f"The file {path}", file.read(MAX_UNPACKED_BYTES + 1)):
                    found[path] = what
        yield from ((found[path], files.removal(workspace, path, guest, pawl)) for path in sorted(found))
        if SnapshotFile.beside(workspace).exists():
            most_chunks, past = (MAX_UNPACKED_BYTES >> 20) + 1, {}
            with SnapshotFile.locked(SnapshotFile.beside(workspace)) as saved:
                for path, keys in saved.contents():
                    if path not in found and path not in past:
                        content = b"".join(itertools.islice(filter(None, map(saved.get, keys)), most_chunks))
                        if what := named_if_holding(f"An earlier state of {path}", content):
                            past[path] = what
            for path in sorted(past):
                yield past[path], f"{pawl} snapshot forget{files.whose(guest)} -- {shlex.quote(path)}"
    attached = select(live_artifacts.c.name, live_artifacts.c.stream, live_artifacts.c.digest).distinct()
    for row in store.db.rows(attached.where(~live_artifacts.c.name.startswith("outputs/"))):
        content = store.artifacts.get(row.digest) if store.artifacts.has(row.digest) else b""
        if what := named_if_holding(f"The attachment {row.name}", content):
            yield what, f"{pawl} erase -c {shlex.quote(row.stream.removeprefix('conversation/'))}"
    for copy in store.sent_files.edited():
        with contextlib.suppress(OSError), copy.open("rb") as file:
            if what := named_if_holding(f"The file {copy}", file.read(MAX_UNPACKED_BYTES + 1)):
                yield what, f"rm {shlex.quote(str(copy))}"
    for log in sorted(store.home.logs.glob("*.log*")):
        if holds(log.read_bytes()):
            yield f"The log {log.name}", f"cp /dev/null {shlex.quote(str(log))}"
    in_files = case_files.holding(store, hidden)
    for suite in store.cases.suite_names():
        if in_files and any(each.case in in_files for each in store.cases.members(suite)):
            yield f"A file of a case in the suite {suite}", f"{pawl} suite remove {shlex.quote(suite)}"
        if any(map(holds, store.cases.generators(suite).values())):
            yield f"A generator of the suite {suite}", f"{pawl} suite remove {shlex.quote(suite)}"
    private = hidden.not_in(seeds.all_text(store))
    made_by = {path: each.id for each in store.changes.all("adopted") for path in each.paths}
    for path, entry in store.versions.tree(store.incumbent()).items():
        if private.mask_for_any_in(content_of(entry)):
            undo = f"rollback --only {made_by[path]}" if path in made_by else "rollback"
            yield f"The harness's {path}, perhaps by chance,", f"{pawl} {undo}"
    for name, server in servers.added(store).all().items():
        if holds(server.model_dump_json()):
            yield f"The MCP server {name}", f"{pawl} mcp remove {name}"
