"""Acting on the tripwires. It needs neither Temporal nor a model, so it runs whenever there is news."""

from datetime import UTC, datetime

from evals.canary.decision import MAX_TURNS, PAST_TURNS, Decision, decide
from runtime.signatures import tool_name
from substrate import rollback
from substrate.changes import OPEN
from substrate.store import Store
from substrate.trees import changed_paths
from substrate.watches import Watch


def review(store: Store) -> None:
    """Look at the watches that are getting traffic: those of the incumbent, and the canary."""
    with store.db.transaction():
        for watch in store.watches.running():
            if watch.kind != "probation" or watch.version == store.incumbent():
                review_watch(store, watch.id)


def review_rating(store: Store, turn: str) -> None:
    """A rating counts even if the turn's canary has ended, for as long as the change has yet to hold."""
    with store.db.transaction():
        row = store.traffic.of(turn)
        if row and row.watch and (watch := store.watches.get(row.watch)).outcome:
            decision, change = _decide(store, watch), store.changes.get(watch.change)
            store.watches.update(watch, reading=decision.reading)
            watched = any(
                each.change == change.id and not each.kept for each in store.watches.running("probation")
            )
            undecided = change.candidate == watch.version and (watched or change.state in OPEN)
            if undecided and decision.outcome == "tripped":
                rollback.withdraw(store, change.id, decision.why)
        review(store)


def review_watch(store: Store, watch_id: str) -> Watch:
    with store.db.transaction():
        # Read afresh: acting on one watch can end others.
        watch = store.watches.get(watch_id)
        if watch.outcome:
            return watch
        decision = _decide(store, watch)
        if watch.kind == "probation":
            return _on_probation(store, watch, decision)
        watch = _store(store, watch, decision)
        if watch.outcome == "tripped":
            rollback.withdraw(store, watch.change, watch.why)
        elif watch.outcome and watch.kind == "canary":
            store.changes.advance(watch.change, state="running", reason=watch.why)
        elif watch.outcome:
            _end_recheck(store, watch)
        return watch


def _decide(store: Store, watch: Watch) -> Decision:
    paths = changed_paths(store.versions.tree(watch.control), store.versions.tree(watch.version))
    return decide(
        watch,
        store.traffic.since(watch.since, MAX_TURNS),
        store.traffic.history(watch.control, watch.since, PAST_TURNS),
        [name for path in paths if (name := tool_name(path))],
        datetime.now(UTC),
    )


def _store(store: Store, watch: Watch, decision: Decision) -> Watch:
    return store.watches.update(
        watch, reading=decision.reading, share=decision.share, outcome=decision.outcome, why=decision.why
    )


def _on_probation(store: Store, watch: Watch, decision: Decision) -> Watch:
    if decision.outcome == "tripped":
        watch = _store(store, watch, decision)
        rollback.withdraw(store, watch.change, watch.why)
        return watch
    # A recheck compares with the last version that held, so it may be about any change since.
    if store.watches.running("recheck"):
        return store.watches.update(watch, reading=decision.reading)
    if decision.doubt and watch.version == store.incumbent():
        store.watches.open("recheck", watch.change, watch.version, watch.control, watch.terms)
        store.notices.tell(
            f"{watch.change} is being checked again, as {decision.doubt}. Until that is settled, version "
            f"{watch.control[:12]} answers {1 - watch.terms.share:.0%} of the {watch.terms.unit}s. "
            f"`pawl approve {watch.change}` keeps the change, and `pawl rollback` undoes it."
        )
    elif decision.doubt:
        store.watches.update(watch, doubts_since=store.traffic.last_number())
        return review_watch(store, watch.id)  # The version on top of it answers for both.
    return _store(store, watch, decision)


def _end_recheck(store: Store, recheck: Watch) -> None:
    for watch in store.watches.of(recheck.change):
        store.watches.update(watch, doubts_since=store.traffic.last_number())
    store.notices.tell(f"{recheck.change} answers every turn again, and stays on probation. {recheck.why}")
