"""Replaces the names that were made of a conversation's words, wherever the record has them.

Release 0.1.0 named a written suite after the request, and a learnt note after its first words.
"""

import re
from collections.abc import Collection, Mapping

from sqlalchemy import func, select, update

from pawl.admin.erasure import harness, secrets
from pawl.admin.erasure.trail import Trail
from pawl.store.access.scrubbing import Hidden
from pawl.store.db.schema import shelves, suite_cases, suite_generators, versions
from pawl.store.record.erasing import Eraser
from pawl.store.store import Store
from pawl.store.versions.stored_trees import files_of

_WORDY_NOTE = re.compile(r"prompts/notes/(?![0-9a-f]{8}\.md).+\.md")


def replace(store: Store, eraser: Eraser, trail: Trail) -> None:
    """Call it in the erasure's transaction, once the harness is redacted."""
    notes = dict.fromkeys(_notes_gone(store, trail.harness), "prompts/notes/erased.md")
    if not (names := notes | trail.suites):
        return
    renaming = Hidden.renaming(names)
    secrets.replace_in_record(store, eraser, renaming)
    _rename_suites(store, trail.suites)
    reworded = {
        row.id: message
        for row in store.db.rows(select(versions.c.id, versions.c.message))
        if (message := renaming.scrub(row.message)) != row.message
    }
    for version, message in reworded.items():
        store.db.execute(update(versions).where(versions.c.id == version).values(message=message))
    if reworded:
        eraser.vouch_for(reworded)


def _notes_gone(store: Store, paths: Collection[str]) -> set[str]:
    """Those of these notes that no version or proposal has any more."""
    notes = set(filter(_WORDY_NOTE.fullmatch, paths))
    for key in filter(store.artifacts.has, harness.stored_trees(store) if notes else ()):
        notes.difference_update(files_of(store.artifacts.get, key))
    return notes


def _rename_suites(store: Store, suites: Mapping[str, str]) -> None:
    for old, new in suites.items():
        for column in (suite_cases.c.suite, suite_generators.c.suite, shelves.c.name, shelves.c.body):
            renamed = {column: func.replace(column, old, new)}
            store.db.execute(update(column.table).where(column.contains(old)).values(renamed))
        if store.cases.members(new):
            store.notices.tell(f"A suite was named after a conversation that you erased. It is now {new}.")
