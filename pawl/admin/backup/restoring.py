"""Restoring a backup. The agent is put together and verified in a draft, and goes live in one last step.

The draft's record is always SQLite, at the backup's own schema, so the usual migrations bring it up to date. For
PostgreSQL it is then copied in one transaction.
"""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import delete, select
from sqlalchemy.exc import DatabaseError

from pawl.admin.backup import archive, home_files, tables
from pawl.admin.backup.archive import Flawed, Header, Reader
from pawl.admin.backup.folders import Unpacker
from pawl.base.durable import sync_folder, try_lock
from pawl.base.errors import BadInput, NoAgent
from pawl.base.home import Home
from pawl.settings.database import configured_url
from pawl.store.db import collections
from pawl.store.db.database import Database
from pawl.store.db.schema import agent, shelves
from pawl.store.memory import notes
from pawl.store.record.chain import ROOT
from pawl.store.record.events.operations import AgentRestored
from pawl.store.record.heads import Head
from pawl.store.record.signing import Signer
from pawl.store.record.verify import verify, verify_signed
from pawl.store.store import Store
from sandbox.files import remove_tree

DRAFT = ".restoring"
SET_ASIDE_SETTINGS = "pawl.toml.from-backup"


def restore(home: Home, path: Path, passphrase: str | None = None) -> Header:
    """Restore a backup into an empty home. On `BadInput` or `NotReady`, no agent and no file of one is left."""
    _check_is_free(home)
    room = shutil.disk_usage(next(each for each in (home.path, *home.path.parents) if each.exists())).free
    # All of it is checked before any of it is written, so that damage is named as such and a bomb never lands.
    with archive.reading(path, passphrase, room) as reader:
        header = reader.header()
        for _ in reader:
            pass
    try:
        with _draft_in(home) as draft:
            with archive.reading(path, passphrase, room) as reader:
                _unpack(reader, draft)
                _take_over(draft, header)
            _go_live(draft, home)
    except (OSError, DatabaseError) as error:
        cause = error.strerror if isinstance(error, OSError) else error.orig
        raise BadInput(
            f"Cannot restore into {home.path}: {cause}. Nothing was restored. Check that it can be written and "
            "has room."
        ) from error
    return header


def _check_is_free(home: Home) -> None:
    remedy = "A restore overwrites nothing."
    own = (home.database, home.owner_token, home.secrets_key, home.signing, home.database_note)
    log = home.database.with_name(
        f"{home.database.name}-wal"
    )  # SQLite would replay it into the restored record.
    for each in (*own, log, home.workspaces, home.workspace, home.repository, home.temporal_database):
        if os.path.lexists(each):
            raise BadInput(
                f"{home.path} already holds an agent, or its {each.name}. {remedy} Set PAWL_HOME to a new folder."
            )
    if url := configured_url(home):
        with contextlib.suppress(NoAgent), contextlib.closing(Database(url, create=False)) as database:
            if database.row(select(agent)):
                raise BadInput(
                    f"{url} already holds an agent. {remedy} Set `database.url` to an empty database."
                )


@contextlib.contextmanager
def _draft_in(home: Home) -> Iterator[Home]:
    """A locked draft folder inside the home, which may be a mount. A failure removes the folders that it made."""
    made = [each for each in (home.path, *home.path.parents) if not each.exists()]
    with contextlib.ExitStack() as stack:
        for folder in reversed(made):
            folder.mkdir(mode=0o700 if folder == home.path else 0o777, exist_ok=True)
            stack.callback(_remove_if_empty, folder)
        stack.callback(os.close, lock := os.open(home.path, os.O_RDONLY))
        if not try_lock(lock):
            raise BadInput(f"Another restore into {home.path} is under way. Wait for it.")
        remove_tree(draft := home.path / DRAFT)  # That of a restore that was killed.
        draft.mkdir(mode=0o700)
        stack.callback(remove_tree, draft)
        yield Home(draft).with_database(None)


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def _unpack(reader: Reader, draft: Home) -> None:
    if (revision := reader.header().revision) == "0000":
        raise Flawed("it names no schema")
    draft.database.touch(mode=0o600)
    with (
        contextlib.closing(Database(draft.database, up_to=revision)) as database,
        contextlib.closing(Unpacker(draft.workspaces)) as unpacker,
        database.transaction(),
    ):
        loader = tables.Loader(database)
        for member in reader:
            top, _, name = member.name.partition("/")
            if top == "workspaces" and name:
                unpacker.unpack(member, reader)
            elif top == "record" and member.kind == "file":
                loader.load(member, reader)
            elif top == "home" and member.kind == "file" and name in home_files.NAMES:
                content = reader.whole()
                is_settings = name == home_files.SETTINGS
                home_files.write(
                    draft.path / name, home_files.portable_settings(content) if is_settings else content
                )
            else:
                raise Flawed(f"it holds {member.name[:200]!r}, which is no part of an agent")


def _take_over(draft: Home, header: Header) -> None:
    """Migrate the record and verify it. Then it is marked as restored, and signed."""
    store = Store(draft)
    with contextlib.closing(store.db):
        try:
            problem = _first_problem(store, header)
        except BadInput as error:
            problem = str(error)
        except (ValueError, LookupError, TypeError, AttributeError):
            problem = "It holds what Pawl never writes."
        if problem:
            raise Flawed(f"its record does not verify. {problem.removesuffix('.')}")
        with store.db.transaction():
            of_the_old_host = [each.name for each in collections.ALL if not each.restored]
            store.db.execute(delete(shelves).where(shelves.c.shelf.in_(of_the_old_host)))
            store.tallies.catch_up()
            restored = AgentRestored(backup_made_at=header.made_at, new_keys=not header.has_keys)
            store.record.append(ROOT, restored)
            if not header.has_keys:
                store.renew_owner_token()
        signer = Signer(store)
        if header.has_keys:
            signer.sign()
        else:
            signer.reset()
        store.workspaces.live()


def _first_problem(store: Store, header: Header) -> str | None:
    if [row.id for row in store.db.rows(select(agent.c.id))] != [header.agent]:
        return "It is not that of the agent which the backup names."
    if header.has_keys and not store.home.owner_token.exists():
        return "The owner's token is missing."
    kept = None
    if not header.has_keys and store.home.signing.exists():
        kept = Head.read(store.home.path / home_files.HEAD)
        remove_tree(store.home.signing)
    return next(iter(verify_signed(store, kept).problems), None)


def _go_live(draft: Home, home: Home) -> None:
    """Move the draft into the home. The record comes last, since it is what makes a home an agent's."""
    _check_is_free(home)
    on_server = configured_url(home) is not None
    with contextlib.ExitStack() as undo:

        def move(source: Path, name: str) -> None:
            if os.path.lexists(source):
                source.rename(home.path / name)
                undo.callback(remove_tree, home.path / name)

        def move_files() -> None:
            for each in (
                draft.workspaces,
                draft.workspace,
                draft.signing,
                draft.secrets_key,
                draft.owner_token,
            ):
                move(each, each.name)
            move(draft.settings, SET_ASIDE_SETTINGS if home.settings.exists() else home.settings.name)
            sync_folder(home.path)

        store = Store(home if on_server else draft)
        with contextlib.closing(store.db), store.db.transaction():
            if on_server:
                _copy_record(draft, store)
            store.history.index_words()
            notes.index_words(store)
            move_files()
            if on_server:
                undo.callback(remove_tree, home.host_token)
                store.hosting.claim()
        if not on_server:
            move(draft.database, home.database.name)
            sync_folder(home.path)
        undo.pop_all()


def _copy_record(draft: Home, target: Store) -> None:
    if target.db.row(select(agent)):
        raise BadInput(
            f"{target.db.place} was given an agent meanwhile. Set `database.url` to an empty database."
        )
    with contextlib.closing(Database(draft.database)) as source:
        tables.copy(source, target.db)
    if problems := verify(target.db, Head.read(draft.path / home_files.HEAD)).problems:
        raise BadInput(
            f"{target.db.place} did not store the record as it was given: {problems[0]} Check the server."
        )
