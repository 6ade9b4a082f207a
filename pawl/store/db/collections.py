"""Every collection of small documents, with what a restore and an erasure do to it.

All are in backups. Their names are stored, so they never change. A collection's model is in the module that uses it.
"""

from dataclasses import dataclass, replace
from typing import Literal

Erased = Literal["by_name", "by_content"]


@dataclass(frozen=True)
class Collection:
    name: str
    restored: bool
    """Whether a restore keeps it. Not if it is about the original's processes, folders, workflows or browsers."""
    erased: Erased | None
    """A document goes with a conversation if it is named after one of its streams, actions or turns, and with
    `by_content` also if it quotes it. Where this is None, `pawl.admin.erasure` edits what needs it."""

    def of(self, stream: str) -> "Collection":
        """A separate collection for that stream, restored and erased in the same way."""
        return replace(self, name=f"{self.name} {stream}")


ALL: list[Collection] = []


def _declare(name: str, *, restored: bool = True, erased: Erased | None = None) -> Collection:
    ALL.append(declared := Collection(name, restored, erased))
    return declared


ALLOWANCES = _declare("allowances")
APPROVED_ACTIONS = _declare("approved action", erased="by_name")
ATTEMPTS = _declare("attempts")
BIRTH = _declare("birth")
BUTTONS = _declare("button", erased="by_content")
CAMPAIGNS = _declare("campaigns")
CAMPAIGN_TABS = _declare("tabs")
CASES_JUDGED_ELSEWHERE = _declare("judged elsewhere")
CASE_FAMILIES = _declare("case-families")
CASE_REQUESTS = _declare("case-requests")
CHANNELS = _declare("channel")
CHANNEL_CURSORS = _declare("channel_cursors")
CHANNEL_STATES = _declare("channel_state")
CLONES = _declare("clones")
CONSOLE_LINKS = _declare("console link", restored=False)
CONSOLE_SESSIONS = _declare("console session", restored=False)
DELIVERY_COMPLAINTS = _declare("delivery_complaint")
DISMISSED_WEAKNESSES = _declare("dismissed_weaknesses", erased="by_content")
DRAFTS = _declare("draft", erased="by_name")
DRAWS = _declare("draws")
ERASED_IN_RELATIVES = _declare("known by, after an erasure")
FAILURES = _declare("failures", restored=False)
GRANTS = _declare("grant")
GUEST_UPLOADS = _declare("guest_uploads")
INHERITED_CASES = _declare("inherited")
INITIATIVE_ORDERS = _declare("initiative")
INVITATIONS = _declare("invitation")
LEFT_BY_ERASURE = _declare("left by an erasure")
MAIN_MODEL = _declare("main model")
MCP_SERVERS = _declare("server")
MCP_SIGN_INS = _declare("secret sign-ins")
"""A restore keeps them, as it does the secrets, for they may still work. A clone is given none."""
MOUNTS = _declare("mount")
NETWORK_RULES = _declare("network")
PACKAGES = _declare("packages")
PENDING_ACTIONS = _declare("pending action", erased="by_name")
PROCEDURES = _declare("procedures", erased="by_content")
RELAYED_NOTICES = _declare("relayed")
RESTATED_RULES = _declare("restated rules", erased="by_name")
RULES = _declare("rules")
RULE_FAMILIES = _declare("rule families")
RULES_FROM_CHANNELS = _declare("rules given in a chat")
SEARCH_PROVIDER = _declare("search")
SECRETS = _declare("secret")
SEEDS_EXPORTED = _declare("seeds exported")
SEEDS_OFFERED = _declare("seeds offered")
SEEDS_TAKEN_IN = _declare("seeds taken in")
SUGGESTED_CASES = _declare("suggested-cases", erased="by_content")
SUITE_RUNS = _declare("suite runs", restored=False)
TASKS = _declare("task")
TEMPORAL = _declare("temporal", restored=False)
TEST_TASKS = _declare("task of")
"""The scheduled tasks of tests: one collection for each stream that is not live. They never run."""
TURNS_WORKERS = _declare("worker", restored=False)
UNDOS_FROM_CHANNELS = _declare("undoings asked for in a chat")
UNFINISHED_CLONES = _declare("unfinished clones", restored=False)
UNHEARD = _declare("unheard")
UNREAD_REPORTS = _declare("unread reports", erased="by_name")
UNRECALLED_REPORTS = _declare("unrecalled reports", erased="by_name")
UNTOLD_RULES = _declare("untold rules")
UNUSED_ARTIFACTS = _declare("unused artifact")
VERSIONS_TO_START = _declare("versions to start")
WITHDRAWN_CASES = _declare("withdrawn cases")
WORKER_DEATHS = _declare("deaths")
WORKSPACE_HOST = _declare("workspace", restored=False)
