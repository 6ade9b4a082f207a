"""Changes: one row each for where it stands, and one stream each for how it got there."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, get_args

from pydantic import AwareDatetime, BaseModel, Field, model_validator
from sqlalchemy import func, insert, select, update

from pawl.base.encoding import canonical
from pawl.base.errors import BadInput
from pawl.base.trees import Snapshot, Tree, diff
from pawl.settings.policy import Tier
from pawl.store.changes.evidence import Contestant, Offer, Shadow
from pawl.store.changes.examples import Installation
from pawl.store.changes.initiative.campaigns import HARM_RUN
from pawl.store.changes.watches import Watches
from pawl.store.changes.weaknesses import Surface, Weakness
from pawl.store.db.database import Database
from pawl.store.db.schema import changes
from pawl.store.record.artifacts import Artifacts
from pawl.store.record.chain import Record, new_id
from pawl.store.record.events import CertificateIssued, ChangeAdvanced, ChangeRequested
from pawl.store.spend.ledger import SpendLedger
from pawl.store.versions.versions import Versions, load_tree

State = Literal[
    "running",
    "canary",
    "awaiting_approval",
    "adopted",
    "rejected",
    "inconclusive",
    "rolled_back",
    "cancelled",
    "failed",
]
Step = Literal["queued", "propose", "build", "test", "shadow", "canary", "approval", "adopt"]
Verdict = Literal["better", "worse", "inconclusive"]
Claim = Literal["better", "cheaper", "requested"]
PROVED: dict[Claim, str] = {
    "better": "Proved better on sealed cases",
    "cheaper": "Proved cheaper, and at most 5 points worse, on sealed cases",
    "requested": "Requested by the owner, and proved at most 10 points worse on sealed cases",
}
OPEN: tuple[State, ...] = ("running", "canary", "awaiting_approval")
UNDECIDED: tuple[State, ...] = ("canary", "awaiting_approval", "inconclusive")
HARM_CHECK_LASTS = timedelta(hours=24)


class Tally(BaseModel, frozen=True):
    """Paired results. `incumbent` and `candidate` are mean scores."""

    cases: int
    wins: int
    losses: int
    incumbent: float
    candidate: float


FamilyKind = Literal["suite", "tag", "alike", "rest"]


class FamilyTally(Tally, frozen=True):
    """One family of cases in the no-harm check."""

    suite: str
    name: str = Field(description="Its tag, or the question of one of its practice cases. Never sealed text.")
    kind: FamilyKind
    example: str | None = Field(description="The id of that practice case.")
    claimed: bool
    size: int
    harmed: bool


class Evidence(BaseModel, frozen=True):
    """For the owner only: a proposer that learns sealed counts voids the gate's promise."""

    model: str
    practice: Tally | None = None
    sealed: Tally | None = None
    e_value: float = 1
    threshold: float | None = Field(default=None, description="None unless a sealed test was opened.")
    curve: list[float] = []
    more_cases: int | None = None
    other_suites: dict[str, Tally] = {}
    families: list[FamilyTally] = []
    anchor: Tally | None = Field(default=None, description="With the anchor in the incumbent's place.")
    cost_ratio: float | None = Field(
        default=None, description="Candidate over incumbent, in weighted tokens."
    )
    model_labelled: int = Field(default=0, description="Of the sealed cases that the trial drew from.")
    notes: list[str] = []


class Approval(BaseModel, frozen=True):
    candidate: str
    expires_at: AwareDatetime


class HarmCheck(BaseModel, frozen=True):
    """The no-harm checks of an inconclusive change, run because its owner wants to adopt it."""

    asked_at: AwareDatetime
    ended_at: AwareDatetime | None = None
    found: list[str] = Field(default=[], description="Each veto, worded as a change's reason is.")

    @property
    def stands(self) -> bool:
        return self.ended_at is not None and datetime.now(UTC) < self.ended_at + HARM_CHECK_LASTS


class Staged(BaseModel, frozen=True):
    """Where a change to Pawl's own source stands in the staging clone."""

    base: str
    commit: str | None = None
    command: str | None = Field(default=None, description="What it was verified with.")


class Change(BaseModel, frozen=True):
    id: str
    number: int
    requested_at: AwareDatetime
    origin: Literal["owner", "agent", "clone"]
    goal: str
    claim: Claim = "better"
    suites: list[str] = Field(description="What the claim is about. Empty until the default is filled in.")
    tags: list[str] = []
    weakness: Weakness | None = Field(default=None, description="What it sets out to fix, as it stood then.")
    surface: Surface | None = Field(default=None, description="None leaves the choice to the proposer.")
    to_confirm: bool = Field(
        default=False, description="Version 0.1.0 took a remark for a request. The owner has to agree."
    )
    state: State = "running"
    step: Step = "queued"
    paused: bool = Field(default=False, description="Waiting for the spend cap, or for `pawl resume`.")
    reason: str = Field(
        default="Waiting in the queue.", description="The agent reads this: no sealed figures."
    )
    seed: str | None = Field(default=None, description="Artifact: the newer seed harness that it takes in.")
    source: str | None = Field(default=None, description="The directory that the owner submitted.")
    origin_tree: str | None = Field(default=None, description="Artifact: the files that were then edited.")
    proposal: str | None = Field(default=None, description="Artifact: the edited files, as a `Snapshot`.")
    contestants: list[Contestant] = Field(default=[], description="All that the agent proposed for it.")
    free_of_cases: bool = Field(default=False, description="The proposal was scanned, and quotes no case.")
    base: str | None = None
    candidate: str | None = None
    tier: Tier | None = None
    paths: list[str] = []
    verdict: Verdict | Literal["checked"] | None = Field(
        default=None, description="`better`: the claim was proved. `checked`: it only passed its examples."
    )
    evidence: Evidence | None = None
    repeats: str | None = Field(default=None, description="A rolled-back change with the same edits.")
    fixed_point: str | None = Field(default=None, description="How the candidate did as a proposer.")
    shadow: Shadow | None = None
    harm_check: HarmCheck | None = None
    approval: Approval | None = Field(default=None, description="Until an adoption or a rebase uses it up.")
    approved: bool = Field(default=False, description="It was adopted, or kept, on the owner's approval.")
    undone_with: str | None = Field(default=None, description="The change whose rollback took this one too.")
    certificate: str | None = None
    own_source: Staged | None = None
    installation: Installation | None = None
    offer: Offer | None = None

    @property
    def is_owner_install(self) -> bool:
        """An installation that the owner asked for. Its examples and the owner's word stand in for a trial."""
        return self.installation is not None and self.claim == "requested"

    @property
    def passed(self) -> bool:
        return self.verdict in ("better", "checked")

    @property
    def harm_run(self) -> str | None:
        """The name of the run that checks it for harm, while it is approved and waits for that."""
        check, now = self.harm_check, datetime.now(UTC)
        if (
            self.state != "inconclusive"
            or not check
            or check.ended_at
            or now > check.asked_at + HARM_CHECK_LASTS
        ):
            return None
        return f"{self.id}{HARM_RUN}{check.asked_at:%Y%m%d%H%M%S}"

    @property
    def harm_found(self) -> list[str]:
        """What keeps an inconclusive change from being adopted on its owner's approval."""
        check = self.harm_check
        return check.found if self.state == "inconclusive" and check and check.stands else []

    def is_past(self, step: Step) -> bool:
        """Once Temporal has lost its data, a workflow comes to steps again that the record has behind it."""
        order = get_args(Step)
        return order.index(self.step) > order.index(step)

    @property
    def finding(self) -> str:
        """What has been shown of a change that has passed."""
        return (
            self.installation.finding if self.installation and self.is_owner_install else PROVED[self.claim]
        )

    @model_validator(mode="after")
    def _own_source_is_never_a_version(self) -> "Change":
        """Only a candidate can be adopted, so this holds whichever workflow is started on the change."""
        if self.own_source and (self.base or self.candidate):
            raise BadInput(f"{self.id} changes Pawl's own source, not the harness. Start it again.")
        return self


class Changes:
    def __init__(
        self,
        database: Database,
        record: Record,
        artifacts: Artifacts,
        versions: Versions,
        spend: SpendLedger,
        watches: Watches,
        scrub: Callable[[str], str],
    ) -> None:
        self._db, self._record, self._artifacts, self._scrub = database, record, artifacts, scrub
        self._versions, self._spend, self._watches = versions, spend, watches

    def request(
        self,
        origin: Literal["owner", "agent", "clone"],
        goal: str,
        suites: Sequence[str] = (),
        tags: Sequence[str] = (),
        claim: Claim = "better",
    ) -> Change:
        assert origin == "owner" or claim != "requested", "only the owner can claim to have asked"
        with self._db.transaction():
            change = Change(
                # The tail of a UUIDv7 is its random part.
                id=f"change-{new_id()[-12:]}",
                number=self._db.value(select(func.count(changes.c.id))) + 1,
                requested_at=datetime.now(UTC),
                origin=origin,
                goal=self._scrub(goal),
                claim=claim,
                suites=list(suites),
                tags=list(tags),
            )
            self._db.execute(insert(changes).values(id=change.id, number=change.number, **_columns(change)))
            self._record.open_stream(change.id, "live")
            self._record.append(
                change.id, ChangeRequested(**change.model_dump(include=set(ChangeRequested.model_fields)))
            )
            self._record.anchor(change.id)
        return change

    def get(self, change_id: str) -> Change:
        body = self._db.value(select(changes.c.body).where(changes.c.id == change_id))
        if body is None:
            raise BadInput(f"There is no change {change_id!r}. `pawl changes` lists them.")
        return Change.model_validate_json(body)

    def all(self, *states: State) -> list[Change]:
        """Oldest first. With `states`, only the changes in one of them."""
        query = select(changes.c.body).order_by(changes.c.number)
        rows = self._db.rows(query.where(changes.c.state.in_(states)) if states else query)
        return [Change.model_validate_json(row.body) for row in rows]

    def newest(self, limit: int, *states: State, before: int | None = None) -> list[Change]:
        """Newest first. `before` is a change's number."""
        query = select(changes.c.body).order_by(changes.c.number.desc()).limit(limit)
        query = query.where(changes.c.state.in_(states)) if states else query
        rows = self._db.rows(query if before is None else query.where(changes.c.number < before))
        return [Change.model_validate_json(row.body) for row in rows]

    def advance(self, change_id: str, **fields: Any) -> Change:
        """Update a change that is open. One that has ended, as by a cancel, is returned as it is."""
        with self._db.transaction():
            change = self.get(change_id)
            return self._update(change, fields) if change.state in OPEN else change

    def propose(self, change_id: str, origin: Tree, edited: Snapshot, source: str | None = None) -> Change:
        with self._db.transaction():
            return self.advance(
                change_id,
                origin_tree=self._artifacts.put(canonical(origin)),
                proposal=self._artifacts.put(canonical(edited.model_dump())),
                source=source,
            )

    def proposal(self, change: Change) -> tuple[Tree, Snapshot]:
        """The files that the proposer started from, and what it made of them."""
        assert change.origin_tree and change.proposal, f"{change.id} has no proposal yet"
        edited = Snapshot.model_validate_json(self._artifacts.get(change.proposal))
        return load_tree(self._artifacts.get(change.origin_tree)), edited

    def conclude(
        self, change_id: str, state: State, reason: str, *, only_from: tuple[State, ...] = OPEN, **fields: Any
    ) -> Change:
        """Set the outcome and issue its certificate. A change in any other state is returned as it is."""
        with self._db.transaction():
            change = self.get(change_id)
            if change.state not in only_from:
                return change
            reason = self._scrub(reason)
            outcome = {"state": state, "reason": reason, "paused": False, **fields}
            if state != change.state:
                self._watches.end_all_of(change.id, reason)
            certificate = self.certificate(change.model_copy(update=outcome))
            artifact = self._artifacts.put(canonical(certificate), name=f"certificate/{change.id}")
            change = self._update(change, {**outcome, "certificate": artifact})
            self._record.append(change.id, CertificateIssued(state=state, artifact=artifact))
            self._record.anchor(change.id)
        return change

    def amend(self, change: Change, **fields: Any) -> Change:
        """Add to a change that has ended, and issue its certificate anew."""
        return self.conclude(change.id, change.state, change.reason, only_from=(change.state,), **fields)

    def redact(self, change_id: str, **fields: Any) -> None:
        """Replace words that were erased. Its certificates hold them too, so one new one takes their place."""
        with self._db.transaction():
            change = Change.model_validate({**dict(self.get(change_id)), **fields})
            if change.certificate:
                name = f"certificate/{change.id}"
                for earlier in self._artifacts.versions(name):
                    self._artifacts.remove(earlier)
                artifact = self._artifacts.put(canonical(self.certificate(change)), name=name)
                change = change.model_copy(update={"certificate": artifact})
                self._record.publish(change.id, CertificateIssued(state=change.state, artifact=artifact))
            self._db.execute(update(changes).where(changes.c.id == change.id).values(**_columns(change)))

    def diff(self, change: Change) -> str:
        if change.base and change.candidate:
            return diff(self._versions.tree(change.base), self._versions.tree(change.candidate))
        if change.proposal:
            origin, edited = self.proposal(change)
            return diff(origin, edited.files)
        return ""

    def diff_for_agent(self, change: Change) -> str:
        """An owner's edit may quote sealed cases. The agent's own cannot.

        A clone's was chosen on sealed cases, at no cost to this ledger. Until it is adopted it must not be copied.
        """
        if change.offer and not (change.candidate and self._versions.was_adopted(change.candidate)):
            return ""
        return self.diff(change) if change.source is None or change.free_of_cases else ""

    def certificate(self, change: Change) -> dict[str, Any]:
        """The owner's whole account of a change: claim, diff, evidence, cost and verdict."""
        return {
            **change.model_dump(
                mode="json", exclude={"source", "origin_tree", "proposal", "free_of_cases", "certificate"}
            ),
            "proven": change.verdict == "better",
            "watches": [watch.model_dump(mode="json") for watch in self._watches.of(change.id)],
            "diff": self.diff(change),
            "cost_usd": self._spend.change_usd(change.id),
        }

    def _update(self, change: Change, fields: dict[str, Any]) -> Change:
        if "reason" in fields:
            fields = {**fields, "reason": self._scrub(fields["reason"])}
        updated = Change.model_validate({**dict(change), **fields})
        if updated != change:
            self._db.execute(update(changes).where(changes.c.id == change.id).values(**_columns(updated)))
            # The change's stream is live, so the sealed figures and the shadow replies stay out of it.
            if shown := updated.model_dump(mode="json", include=fields.keys() - {"evidence", "shadow"}):
                self._record.append(change.id, ChangeAdvanced(fields=shown))
        return updated


def _columns(change: Change) -> dict[str, str]:
    return {"state": change.state, "body": change.model_dump_json()}
