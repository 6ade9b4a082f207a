"""Signing the record's head, with a key that is kept, like the newest head, outside the database.

A head is signed after the commit and off the path of any turn, so the record may be ahead of its head but never
behind it. Whoever copies a home must therefore copy `home.signing` first, and the database after it.
"""

import contextlib
import fcntl
import logging
import shutil
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError
from sqlalchemy import func, select

from pawl.base.durable import replace_file, sync_folder, try_lock
from pawl.base.errors import BadInput, NotReady
from pawl.store.db.database import Writes
from pawl.store.db.schema import events, streams
from pawl.store.record.chain import ROOT, link
from pawl.store.record.events.operations import SigningStarted
from pawl.store.record.heads import Head, public_key
from pawl.store.store import Store

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

log = logging.getLogger(__name__)

SIGN_SECONDS = 1.0
ANCHOR_SECONDS = 10.0
"""How often streams that are in the middle of something are anchored. A turn anchors its own end."""
WAY_ON = "If that is intended, `pawl sign --reset` accepts the record as it now is."

_ROOT_HEAD = select(streams.c.head_seq, streams.c.head_hash).where(streams.c.id == ROOT)
_ENDS = select(
    select(func.max(events.c.id)).label("newest"),
    select(streams.c.head_seq).where(streams.c.id == ROOT).label("root"),
)
_IS_ANCHORED = select(events.c.id).where(
    events.c.stream == ROOT, events.c.key == "anchor:" + streams.c.head_hash
)
_LOOSE = select(streams.c.id).where(streams.c.id != ROOT, streams.c.head_seq > 0, ~_IS_ANCHORED.exists())


class Signer:
    def __init__(self, store: Store) -> None:
        self._store, self._db, self._folder = store, store.db, store.home.signing
        self._key_file, self._head_file = self._folder / "key", self._folder / "head.json"

    def head(self) -> Head | None:
        """The newest signed head; None if never signed. Raises `BadInput` if it is gone or damaged."""
        # In this order: the folder is made before the event, so a first signing meanwhile raises no alarm.
        announced = self._announced_key()
        if self._folder.exists():
            return Head.read(self._head_file)
        if announced:
            raise BadInput(f"The record is signed, but its key and head are not in {self._folder}.")
        return None

    def key(self) -> "Ed25519PrivateKey":
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey  # Slow to import.

        try:
            return Ed25519PrivateKey.from_private_bytes(bytes.fromhex(self._key_file.read_text()))
        except (OSError, ValueError) as error:
            raise BadInput(f"The signing key {self._key_file} is missing or damaged.") from error

    def is_here(self) -> bool:
        """Whether this home signs the record. A remote worker's home has neither the key nor the owner's token."""
        return self._folder.exists() or self._store.home.owner_token.exists()

    def sign(self, *, anchor: bool = True) -> Head:
        """Sign all that is committed; without `anchor`, all that is anchored. Never call it in a transaction.

        The first call makes the key. Raises `NotReady`, and signs nothing, unless the record continues the last head.
        """
        with self._turn_to_sign():
            try:
                last = self.head() or self._first_head()
                key = self.key()
                if problem := self.key_problem(last) or self._departure(last):
                    raise BadInput(problem)
            except ValidationError as error:
                raise NotReady(
                    "The root stream is damaged. Nothing more is signed. Run `pawl verify`."
                ) from error
            except BadInput as error:
                raise NotReady(f"{error} Nothing more is signed. Run `pawl verify`.") from error
            if self._announced_key() != last.public_key:
                self._store.record.append(ROOT, SigningStarted(public_key=last.public_key))
            if anchor:
                self._anchor_all()
            return self._extend(key, last)

    def reset(self) -> Head:
        """Sign the record as it now is, at the owner's request, and note why. The key is kept if it is readable."""
        with self._turn_to_sign():
            try:
                last = self.head()
                wrong = last and (self.key_problem(last) or self._departure(last))
            except BadInput as error:
                wrong = str(error).replace(f"{self._store.home.path}/", "")
            try:
                key = self.key()
            except BadInput:
                self._folder.mkdir(mode=0o700, exist_ok=True)
                key = _new_key(self._key_file)
            started = SigningStarted(public_key=public_key(key), reset=wrong or "Nothing was wrong.")
            self._store.record.append(ROOT, started)
            self._anchor_all()
            return self._write_head(key, self._head_file, *self._root())

    def key_problem(self, head: Head) -> str | None:
        try:
            fits = public_key(self.key()) == head.public_key
        except BadInput as error:
            return str(error)
        return None if fits else "The head was signed with another key than this home's."

    def sign_unless_kept(self) -> None:
        """Sign after a command has written, unless a running Pawl's guardian will do so within moments."""
        if not self.is_here():
            return
        with (self._store.home.path / "keeper.lock").open("a") as file:
            if not try_lock(file):
                return
        self.sign()

    @contextlib.contextmanager
    def keeping_up(self, busy: "threading.Lock | None" = None) -> Iterator[None]:
        """Sign in the background, and once more at the end. The thread holds `busy` unless it is at rest."""
        if not self.is_here():
            yield
            return
        stop, busy = threading.Event(), busy or threading.Lock()
        thread = threading.Thread(target=self._keep_up, args=(stop, busy), name="signer", daemon=True)
        try:
            with (self._store.home.path / "keeper.lock").open("a") as file:
                fcntl.flock(file, fcntl.LOCK_SH)
                thread.start()
                try:
                    yield
                finally:
                    stop.set()
                    thread.join()
        finally:
            # After the lock is gone, so that no command leaves its events to a signing that is already over.
            self._try_to_sign(anchor=True)

    def _keep_up(self, stop: threading.Event, busy: threading.Lock) -> None:
        rests = self._signings()
        while not stop.is_set():
            with busy:
                seconds = next(rests)
            stop.wait(seconds)

    def _signings(self) -> Iterator[float]:
        """Sign whatever is new, and yield how long to rest."""
        signed, anchored, anchor_from = None, None, 0.0
        newest, root, writes = None, None, Writes(self._db)
        while True:
            try:
                if writes.may_be_new():
                    [ends] = self._db.rows(_ENDS)
                    newest, root = ends.newest, ends.root
            except Exception:  # The database is away, and those who write to it say so.
                newest, root = anchored, signed
            anchor = newest != anchored and time.monotonic() >= anchor_from
            if anchor or root != signed:
                if head := self._try_to_sign(anchor=anchor):
                    signed = head.seq
                else:
                    yield ANCHOR_SECONDS
                if head and anchor:
                    anchored, anchor_from = newest, time.monotonic() + ANCHOR_SECONDS
            yield SIGN_SECONDS

    def _try_to_sign(self, *, anchor: bool) -> Head | None:
        try:
            try:
                return self.sign(anchor=anchor)
            except NotReady as error:
                self._store.notices.tell_once(str(error))
        except Exception as error:  # A full disk, or a database that is away. The next try signs it all.
            log.warning("The record could not be signed: %s", error)
        return None

    def _announced_key(self) -> str | None:
        latest = (each.payload for each in self._store.record.latest(ROOT, ["signing_started"], limit=1))
        return next((each.public_key for each in latest if isinstance(each, SigningStarted)), None)

    def _root(self) -> tuple[int, str]:
        [root] = self._db.rows(_ROOT_HEAD)
        return root.head_seq, root.head_hash

    def _first_head(self) -> Head:
        """Create the key and the first head atomically, so that a crash never leaves a key without a head."""
        draft = self._folder.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        key = _new_key(draft / self._key_file.name)
        head = self._write_head(key, draft / self._head_file.name, *self._root())
        draft.rename(self._folder)
        sync_folder(self._folder.parent)
        return head

    def _anchor_all(self) -> None:
        loose = [row.id for row in self._db.rows(_LOOSE)]
        for start in range(0, len(loose), 100):
            with self._db.transaction():
                for stream in loose[start : start + 100]:
                    self._store.record.anchor(stream)

    def _departure(self, head: Head) -> str | None:
        with self._db.transaction(write=False):
            return departure(self._store, head) or foreign_key(self._store, head)

    def _extend(self, key: "Ed25519PrivateKey", last: Head) -> Head:
        """Sign a new head, hashed on from `last`, so it vouches for no other history, whatever the database says."""
        seq, hashed = last.seq, last.hash
        later = select(events).where(events.c.stream == ROOT).order_by(events.c.seq).limit(1000)
        with self._db.transaction(write=False):
            while page := self._db.rows(later.where(events.c.seq > seq)):
                for row in page:
                    seq, hashed = seq + 1, link(hashed, row._asdict())
                    if (row.seq, row.hash) != (seq, hashed):
                        raise NotReady(
                            "The root stream is broken. Nothing more is signed. Run `pawl verify`."
                        )
            if problem := foreign_key(self._store, last):
                raise NotReady(f"{problem} Nothing more is signed. Run `pawl verify`.")
        return last if seq == last.seq else self._write_head(key, self._head_file, seq, hashed)

    def _write_head(self, key: "Ed25519PrivateKey", path: Path, seq: int, hashed: str) -> Head:
        head = Head.signed(key, self._store.agent_id, seq, hashed)
        replace_file(path, f"{head.model_dump_json()}\n".encode())
        return head

    @contextlib.contextmanager
    def _turn_to_sign(self) -> Iterator[None]:
        with (self._store.home.path / "signing.lock").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield


def departure(store: Store, head: Head) -> str | None:
    """Why the record does not hold the event that `head` names. None if it does."""
    if head.agent != store.agent_id:
        return f"The head signed at {head.at} is that of another agent, {head.agent}."
    found = store.db.value(select(events.c.hash).where(events.c.stream == ROOT, events.c.seq == head.seq))
    if found is None:
        return f"The record was cut short, or is an older copy: it ends before the head signed at {head.at}."
    if found != head.hash:
        return (
            f"The record was rewritten, or went on from an older copy: it lacks the head signed at {head.at}."
        )
    return None


def foreign_key(store: Store, head: Head) -> str | None:
    """Report another key announced after `head`. Once signed in, a stranger's key could sign erasures."""
    for event in store.record.latest(ROOT, ["signing_started"], limit=1000, after=head.seq):
        if not isinstance(event.payload, SigningStarted) or event.payload.public_key != head.public_key:
            return f"Another key claims the record, in event {event.id}."
    return None


def _new_key(path: Path) -> "Ed25519PrivateKey":
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    key = Ed25519PrivateKey.generate()
    replace_file(path, f"{key.private_bytes_raw().hex()}\n".encode())
    return key
