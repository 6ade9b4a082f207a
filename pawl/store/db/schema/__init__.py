"""The tables as they are today. Every change here needs a migration; a test compares the two."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)

# One row: who this agent is, the version that serves new turns, and the one that drift is measured from.
agent = Table(
    "agent",
    metadata,
    Column("id", Text, primary_key=True),
    Column("split_key", Text, nullable=False),
    Column("owner_token_digest", Text, nullable=False),
    Column("incumbent", Text, ForeignKey("versions.id"), nullable=False),
    Column("anchor", Text, ForeignKey("versions.id"), nullable=False),
)

streams = Table(
    "streams",
    metadata,
    Column("id", Text, primary_key=True),
    Column("scope", Text, nullable=False),
    Column("forked_from", Text),
    Column("head_seq", BigInteger, nullable=False),
    Column("head_hash", Text, nullable=False),
)

events = Table(
    "events",
    metadata,
    Column("id", Text, primary_key=True),
    Column("stream", Text, ForeignKey("streams.id"), nullable=False),
    Column("seq", BigInteger, nullable=False),
    Column("at", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("key", Text),
    Column("payload_digest", Text, nullable=False),
    Column("hash", Text, nullable=False),
    UniqueConstraint("stream", "seq"),
    UniqueConstraint("stream", "key"),
    Index(
        None, "stream", "kind", "seq"
    ),  # Finds the latest of a rare kind without a walk through the stream.
)

# Apart from `events`, and salted, so that content can be erased while the chain still holds.
payloads = Table(
    "payloads",
    metadata,
    Column("event", Text, ForeignKey("events.id"), primary_key=True),
    Column("salt", LargeBinary, nullable=False),
    Column("body", LargeBinary, nullable=False),
)

artifacts = Table(
    "artifacts",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

artifact_versions = Table(
    "artifact_versions",
    metadata,
    Column("name", Text, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("digest", Text, ForeignKey("artifacts.digest"), nullable=False),
)

# All that is needed to make the same git commit again.
versions = Table(
    "versions",
    metadata,
    Column("id", Text, primary_key=True),
    Column("parent", Text, ForeignKey("versions.id")),
    Column("tree", Text, ForeignKey("artifacts.digest"), nullable=False),
    Column("message", Text, nullable=False),
    Column("committed_at", BigInteger, nullable=False),
    Column("was_adopted", Boolean, nullable=False),
)

# The tree that each exported directory started from: the base against which its edits are read.
exports = Table(
    "exports",
    metadata,
    Column("directory", Text, primary_key=True),
    Column("tree", Text, ForeignKey("artifacts.digest"), nullable=False),
    Column("changes_before", Integer, nullable=False),
)

# Messages that have been acknowledged and not yet answered.
inbox = Table(
    "inbox",
    metadata,
    Column("turn", Text, ForeignKey("events.id"), primary_key=True),
    Column("conversation", Text, nullable=False),
)

changes = Table(
    "changes",
    metadata,
    Column("id", Text, primary_key=True),
    Column("number", Integer, nullable=False, unique=True),
    Column("state", Text, nullable=False, index=True),
    Column("body", Text, nullable=False),
)

watches = Table(
    "watches",
    metadata,
    Column("id", Text, primary_key=True),
    Column("change", Text, ForeignKey("changes.id"), nullable=False, index=True),
    Column("running", Boolean, nullable=False, index=True),
    Column("body", Text, nullable=False),
)

# One row for each live turn: what the tripwires read, so that they need not go through the record.
served = Table(
    "served",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("turn", Text, ForeignKey("events.id"), nullable=False, unique=True),
    Column("conversation", Text, nullable=False),
    Column("version", Text, nullable=False, index=True),
    Column("watch", Text, index=True),
    Column("body", Text, nullable=False),
)

spend = Table(
    "spend",
    metadata,
    Column("id", Text, primary_key=True),
    Column("day", Text, nullable=False, index=True),
    Column("stream", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("micro_usd", BigInteger, nullable=False),
    Column("settled", Boolean, nullable=False),
)

spend_totals = Table(
    "spend_totals",
    metadata,
    Column("day", Text, primary_key=True),
    Column("purpose", Text, primary_key=True),
    Column("model", Text, primary_key=True),
    Column("change", Text, primary_key=True, index=True),  # Empty outside a change.
    Column("micro_usd", BigInteger, nullable=False),
)

# A case outlives its suites, so that removing one and adding it again cannot seal a case that was seen.
cases = Table(
    "cases",
    metadata,
    Column("id", Text, primary_key=True),
    Column("facts", Text, nullable=False, index=True),
    Column("sealed", Boolean, nullable=False),
    Column("gives_evidence", Boolean, nullable=False),
    Column("body", Text, nullable=False),
)

suite_cases = Table(
    "suite_cases",
    metadata,
    Column("suite", Text, primary_key=True),
    Column("case_id", Text, ForeignKey("cases.id"), primary_key=True),
    Column("label", Text),
    Column("tags", JSON, nullable=False),
    Column("must_pass", Boolean, nullable=False),
)

suite_generators = Table(
    "suite_generators",
    metadata,
    Column("suite", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("source", Text, nullable=False),
)

episodes = Table(
    "episodes",
    metadata,
    Column("run", Text, primary_key=True),
    Column("case_id", Text, ForeignKey("cases.id"), primary_key=True),
    Column("version", Text, ForeignKey("versions.id"), primary_key=True, index=True),
    Column("conditions", Text),
    Column("uses_case", Boolean, nullable=False),
    Column("finished_at", Float, nullable=False),
    Column("body", Text, nullable=False),
)

# The lifetime error budget: one row for each sealed trial that was ever opened.
trial_ledger = Table(
    "trial_ledger",
    metadata,
    Column("trial", Text, primary_key=True),
    Column("number", Integer, nullable=False, unique=True),
    Column("threshold", Float, nullable=False),
    Column("verdict", Text),
)

shelves = Table(
    "shelves",
    metadata,
    Column("shelf", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("body", Text, nullable=False),
)

counters = Table(
    "counters",
    metadata,
    Column("name", Text, primary_key=True),
    Column("labels", Text, primary_key=True),  # A JSON list.
    Column("value", Float, nullable=False),
)
