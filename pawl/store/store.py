"""`Store`, which opens or creates an agent's database and gives access to everything in it."""

import contextlib
import hmac
import secrets
from collections.abc import Callable
from functools import cached_property

from sqlalchemy import insert, select, update

from pawl.base.durable import replace_file
from pawl.base.encoding import digest
from pawl.base.errors import BadInput, NoAgent, NotReady
from pawl.base.home import INSTALLATION, Home
from pawl.base.trees import read_directory
from pawl.settings.database import configured_url
from pawl.store.access.vault import Vault
from pawl.store.changes.changes import Changes
from pawl.store.changes.controls import Controls
from pawl.store.changes.initiative.campaigns import Campaigns
from pawl.store.changes.initiative.limits import Limits
from pawl.store.changes.traffic import Traffic
from pawl.store.changes.watches import Watches
from pawl.store.channels.outbox import Outbox
from pawl.store.clones.registry import CloneRegistry
from pawl.store.conversations.history_index import HistoryIndex
from pawl.store.conversations.notices import Notices
from pawl.store.conversations.sent_files import SentFiles
from pawl.store.conversations.turns import Turns
from pawl.store.db.counters import Counters
from pawl.store.db.database import Database
from pawl.store.db.schema import agent, versions
from pawl.store.evals.cases import Cases
from pawl.store.evals.episodes import Episodes
from pawl.store.evals.ledger import TrialLedger
from pawl.store.evals.pinned import PinnedCases, Said
from pawl.store.memory.notes import forget_twins
from pawl.store.memory.rule_families import RuleFamilies
from pawl.store.memory.rules import Rules
from pawl.store.memory.unheard import Unheard
from pawl.store.record.artifacts import Artifacts
from pawl.store.record.chain import ROOT, Record
from pawl.store.record.events import VersionAdopted
from pawl.store.record.failures import Failures
from pawl.store.schedules.firings import Firings
from pawl.store.schedules.reports import Reports
from pawl.store.schedules.tasks import Tasks
from pawl.store.schedules.unread import Unread
from pawl.store.spend.ledger import SpendLedger
from pawl.store.spend.tallies import Tallies
from pawl.store.versions.versions import Versions
from pawl.store.workspace.hosting import Hosting
from pawl.store.workspace.workspaces import Workspaces

SEED = INSTALLATION / "harness"

FirstVersions = Callable[["Store"], tuple[str, str]]
"""Stores the versions that a new agent starts with, and returns its incumbent and its anchor."""


class Store:
    def __init__(self, home: Home, *, create: bool = True) -> None:
        """Use `open` or `create`."""
        self.home = home
        url = configured_url(home)
        self.db = Database(url or home.database, create=create)
        self.counters = Counters(self.db)
        self.record: Record = Record(
            self.db,
            scrub=lambda payload: self.vault.hidden().scrub_data(payload),
            on_live=lambda event: self.history.add(event),
            on_any=self.counters.note,
        )
        self.history = HistoryIndex(self.db, self.record)
        self.vault = Vault(self.db, self.record, home)
        for password in url.passwords if url else ():
            self.vault.also_hide(password, "database.url")
        self.failures = Failures(self.db, self.vault.scrub)
        self.hosting = Hosting(self.db, home)
        self.artifacts = Artifacts(self.db)
        self.sent_files = SentFiles(self.db, self.record, self.artifacts, home)
        self.versions = Versions(self.db, self.artifacts, home)
        self.cases = Cases(self.db)
        self.episodes = Episodes(self.db)
        self.pinned_cases = PinnedCases(self.db, self.cases, self.episodes)
        self.trials = TrialLedger(self.db)
        self.campaigns = Campaigns(self.db, self.record)
        self.spend = SpendLedger(self.db, Limits(self.db, self.campaigns))
        self.tallies = Tallies(self.db, home, self.hosting, self.spend.limits, self.trials)
        self.notices = Notices(self.db, self.record)
        self.controls = Controls(self.record)
        self.family = CloneRegistry(self.db, self.record)
        self.watches = Watches(self.db)
        self.traffic = Traffic(self.db, self.watches, self.controls)
        self.outbox = Outbox(self.db, self.record, self.vault.scrub)
        self.unheard = Unheard(self.db)
        self.rules = Rules(self.db, self.record, self.unheard, self.vault.scrub)
        self.rules.on_taken_back.append(lambda rule: forget_twins(self, rule))
        self.rules.on_taken_back.append(
            lambda rule: self.pinned_cases.withdraw(
                [Said(rule.text, rule.source.turn if rule.source else None, rule.said_at)]
            )
        )
        self.turns = Turns(
            self.db,
            self.record,
            self.artifacts,
            self.versions,
            self.traffic,
            self.outbox,
            self.rules,
            self.unheard,
            self.vault.scrub,
        )
        self.turns.on_end.append(
            lambda _, ending: self.counters.turn_ended(*self.turns.received(ending.turn), ending)
        )
        self.tasks = Tasks(self.db, self.record)
        self.unread = Unread(self.db)
        reports = Reports(self.db, self.record, self.turns, self.outbox, self.unread, self.sent_files)
        self.firings = Firings(self.db, self.record, self.tasks, self.turns, reports, self.sent_files)
        self.changes = Changes(
            self.db, self.record, self.artifacts, self.versions, self.spend, self.watches, self.vault
        )
        self.rule_families = RuleFamilies(self.db, self.record, self.cases, self.episodes, self.changes)
        self.rules.on_lapsed.append(self.rule_families.withdraw)

    @classmethod
    def open(cls, home: Home) -> "Store":
        """Open an existing agent. Raises `NoAgent` only where `create` may make one: not if the record is elsewhere."""
        url = configured_url(home)
        if url and home.database.exists() and home.database.stat().st_size:
            raise NotReady(
                f"`database.url` is set, but this home's record is {home.database}. To move it, unset the URL, "
                "run `pawl backup FILE`, then run `pawl restore FILE` with the URL set, in a new home."
            )
        with contextlib.suppress(NoAgent):
            if url or home.database.exists():
                store = cls(home, create=False)
                if store.db.row(select(agent)) is not None:
                    store._note_place()
                    return store
                store.db.close()
        if home.database_note.exists():
            found = f"{url} holds no agent" if url else "`database.url` is not set"
            raise NotReady(
                f"This home's record is at {home.database_note.read_text().strip()}, but {found}. "
                "Set `database.url` to that. If the record is lost, run `pawl restore FILE` in a new home."
            )
        raise NoAgent(f"There is no agent in {url or home.path}. Run `pawl init`, or set PAWL_HOME.")

    @classmethod
    def exists(cls, home: Home) -> bool:
        """Whether `home` has an agent. Raises as `open` does if that cannot be told."""
        try:
            cls.open(home).db.close()
        except NoAgent:
            return False
        return True

    @classmethod
    def create(cls, home: Home, split_key: str | None = None, first: FirstVersions | None = None) -> "Store":
        """Give `home` an agent, by default with the seed harness. One that is there already is left as it is."""
        if cls.exists(home):  # It also refuses, before anything is written.
            if (store := cls(home)).hosting.elsewhere():
                return store  # This home only lends it workers.
            store.db.close()
        try:
            home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            home.owner_token.touch(mode=0o600)
            if configured_url(home) is None:
                home.database.touch(mode=0o600)
        except OSError as error:
            raise BadInput(
                f"Cannot create {home.path}: {error.strerror}. Set PAWL_HOME elsewhere."
            ) from error
        store = cls(home)
        with store.db.transaction():
            if store.db.row(select(agent)) is None:
                store._seed(split_key or secrets.token_hex(32), first or _seed_harness)
        store._note_place()
        store.workspaces.live()
        store.sync_git()
        return store

    @cached_property
    def agent_id(self) -> str:
        return str(self.db.value(select(agent.c.id)))

    @cached_property
    def life_id(self) -> str:
        """The agent's name in Temporal. A restored one has its own, and so never takes the original's work."""
        restored = self.record.latest(ROOT, ["agent_restored"], limit=1)
        return self.agent_id + "".join(f"r{event.id[-6:]}" for event in restored)

    @cached_property
    def split_key(self) -> str:
        """The secret that decides which cases are sealed, and in what order a trial meets them."""
        return str(self.db.value(select(agent.c.split_key)))

    @cached_property
    def seal_key(self) -> str:
        """The key that splits cases into sealed and practice. A clone shares it, but draws with its own `split_key`."""
        return birth.seal_key if (birth := self.family.birth()) else self.split_key

    @cached_property
    def workspaces(self) -> Workspaces:
        return Workspaces(self.home, self.split_key, self.hosting)

    def discard_scratch(self, change_id: str) -> None:
        """Remove an ended change's scratch workspaces, unless the owner's no-harm checks may be using them."""
        self.workspaces.discard(change_id, unless=lambda: self.changes.get(change_id).harm_run)

    def check_owner(self, token: str) -> None:
        if not hmac.compare_digest(digest(token.encode()), self.db.value(select(agent.c.owner_token_digest))):
            raise BadInput(
                f"That is not the owner's token. Put the original back in {self.home.owner_token}."
            )

    def renew_owner_token(self) -> None:
        """Make a new owner token, for a home that takes the agent over without one. The old one stops working."""
        replace_file(self.home.owner_token, token := secrets.token_urlsafe(32).encode())
        self.db.execute(update(agent).values(owner_token_digest=digest(token)))

    def anchor(self) -> str:
        return str(self.db.value(select(agent.c.anchor)))

    def incumbent(self) -> str:
        return str(self.db.value(select(agent.c.incumbent)))

    def inherited_versions(self) -> list[str]:
        """The versions that a clone began with, newest first. Their changes are in an ancestor's record."""
        birth = self.family.birth()
        return self.versions.lineage(birth.itself.version) if birth and birth.itself.version else []

    def sync_git(self) -> None:
        self.versions.sync_git(self.incumbent())

    def _note_place(self) -> None:
        """Note that the record is in PostgreSQL, or a shell without the URL could overwrite the owner's token."""
        if self.db.is_postgresql and not self.home.database_note.exists():
            with contextlib.suppress(OSError):
                self.home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
                self.home.database_note.write_text(f"{self.db.place}\n")

    def _seed(self, split_key: str, first: FirstVersions) -> None:
        token = secrets.token_urlsafe(32)
        self.home.owner_token.write_text(token)
        incumbent, anchor = first(self)
        self.db.execute(update(versions).values(was_adopted=True))
        self.db.execute(
            insert(agent).values(
                id=secrets.token_hex(4),
                split_key=split_key,
                owner_token_digest=digest(token.encode()),
                incumbent=incumbent,
                anchor=anchor,
            )
        )
        self.record.open_stream(ROOT, "live")
        self.record.append(ROOT, VersionAdopted(version=incumbent, replaced=None, change=None))


def _seed_harness(store: Store) -> tuple[str, str]:
    seed = store.versions.commit(read_directory(SEED).files, None, "Seed harness")
    return seed, seed
