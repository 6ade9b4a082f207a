"""Lets the improvement loop work with nobody present, until it has nothing left to do."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from pawl.base.errors import NotReady
from pawl.cli.following import follow
from pawl.service import Pawl
from pawl.store.changes.initiative.campaigns import End
from pawl.store.changes.procedures import procedures, unanswered
from pawl.store.changes.states import OPEN
from pawl.store.store import Store
from pawl.views.initiative import ENDS
from workers.worker import SWEEP_SECONDS

OFFER_SECONDS = 4 * SWEEP_SECONDS
FAILURES_TO_STOP = 3


def run(pawl: Callable[..., Any], store: Store, rounds: int) -> str:
    """Returns what came of it, in words. It goes by the store alone, so a second call goes on from a stop."""
    pawl("autonomy", "medium", "gate")  # Nobody chats with this agent, so a canary would never end.
    deadline = time.monotonic() + OFFER_SECONDS
    if campaign := store.campaigns.foreground():
        _follow(store, campaign.id)
    while True:
        end: End = "rounds"
        if (left := rounds - len(store.changes.all())) > 0:
            end = _follow(store, pawl("improve", "--rounds", str(left), "--no-wait")["id"])
        # Nobody is there to approve one, and two that wait would end every later campaign.
        for change in (waiting := store.changes.all(*OPEN)):
            pawl("cancel" if change.state == "running" else "reject", change.id)
        if waiting or end not in ("nothing_to_do", "rounds"):
            continue
        while not procedures(store).all() and time.monotonic() < deadline:
            time.sleep(1)  # The worker looks for repeated work only now and then.
        if not (offers := unanswered(store)):
            return f"{ENDS[end]} {_outcome(store)}"
        _follow(store, pawl("improve", "--weakness", offers[0].weakness.id, "--no-wait")["id"])


def _follow(store: Store, name: str) -> End:
    """Print a campaign's progress, and return why it ended. Raises `NotReady` if another would end alike."""
    end = asyncio.run(follow(Pawl(store), name)).end
    assert end
    latest = [each.end for each in store.campaigns.all()][-FAILURES_TO_STOP:]
    if end in ("paused", "daily_cap", "stopped") or latest == ["failures"] * FAILURES_TO_STOP:
        raise NotReady(f"The loop did not finish. {ENDS[end]} The same command goes on from here.")
    return end


def _outcome(store: Store) -> str:
    states = Counter(
        "proved, but left to the owner" if each.passed and each.state == "rejected" else each.state
        for each in store.changes.all()
    )
    changes = "; ".join(f"{count} {state}" for state, count in states.items()) or "none"
    return (
        f"Rules in force: {len(store.rules.in_force())}. Rules with cases: {len(store.rule_families.by_suite())}. "
        f"Procedures offered: {len(procedures(store).all())}. Changes: {changes}."
    )
