"""Erases or scrubs the copies that lie outside the events: in trials' plans, exported branches and adapters."""

import contextlib
import json
from collections.abc import Callable, Collection
from typing import Any

from sqlalchemy import select, update

from pawl.base.errors import PawlError
from pawl.settings.loading import load_settings
from pawl.settings.weights import WeightsSettings
from pawl.store.changes.change import Change
from pawl.store.db.schema import episodes, events
from pawl.store.record.erasing import Eraser
from pawl.store.record.events import ChangeExported, RunPlanned
from pawl.store.store import Store
from pawl.store.versions.repository import Repository
from pawl.store.versions.weights import Adapters, named


def reword_plans(
    store: Store,
    eraser: Eraser,
    clean: Callable[[dict[str, Any]], dict[str, Any]],
    rename: Callable[[str], str] = str,
) -> None:
    """Apply `clean` to the earlier results in trials' plans, each with its reply, and `rename` to their suites."""
    replaced = set()
    for row in store.db.rows(select(events.c.id).where(events.c.kind == "run_planned")):
        event = store.record.get(row.id)
        if (
            event
            and isinstance(planned := event.payload, RunPlanned)
            and store.artifacts.has(planned.artifact)
        ):
            plan = json.loads(store.artifacts.get(planned.artifact))
            reworded = {
                "kept": [clean(each) for each in plan.get("kept", [])],
                "others": {rename(suite): cases for suite, cases in plan.get("others", {}).items()},
            }
            if (new := {name: reworded.get(name, value) for name, value in plan.items()}) != plan:
                key = store.artifacts.put(json.dumps(new).encode())
                if eraser.rewrite(event.stream, {event.id: planned.model_copy(update={"artifact": key})}):
                    replaced.add(planned.artifact)
    for key in replaced:  # Last, as two runs may have the same plan.
        store.artifacts.remove(key)


def reword_export(store: Store, change: Change, clean: Callable[[str], str]) -> None:
    """Apply `clean` to the description of a change's exported branch, which holds its goal and reason."""
    exports = store.record.latest(change.id, ["change_exported"], 2**31)
    for export in (each.payload for each in reversed(exports) if isinstance(each.payload, ChangeExported)):
        if not store.artifacts.has(export.description):
            continue
        if (text := clean(old := store.artifacts.get(export.description).decode())) != old:
            store.artifacts.remove(export.description)
            if branch := store.versions.branch(export.branch):
                store.versions.redescribe(branch.model_copy(update={"description": text}))
            if (folder := store.home.staging if change.own_source else store.home.repository).exists():
                Repository(folder).run("config", "--", f"branch.{export.branch}.description", text)


def withdraw_adapters(store: Store, ids: Collection[str]) -> None:
    """Delete these adapters' weights, also where they were written out for the model's server."""
    if not ids:
        return
    stored, settings = Adapters(store.artifacts), WeightsSettings()
    with contextlib.suppress(PawlError):
        settings = load_settings(store.home).weights
    for row in store.db.rows(select(episodes.c.version).distinct()):
        if (
            named(store.versions.tree(row.version)) in ids
        ):  # Its results say nothing of it without the adapter.
            store.db.execute(
                update(episodes).where(episodes.c.version == row.version).values(conditions=None)
            )
    for key, adapter in stored.all().items():
        if key in ids:
            stored.withdraw(adapter)
            # The empty folder tells the worker that the server may still have it loaded.
            for file in settings.folder_for(store.home.path).glob(f"*{key}/*"):
                file.unlink(missing_ok=True)
