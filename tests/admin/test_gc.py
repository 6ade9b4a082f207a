import os
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import delete, select, update

from evals.cases import suites
from evals.cases.case import Case
from evals.episodes import plans, results
from evals.episodes.results import Episode
from pawl.admin.gc import files
from pawl.admin.gc.collection import collect, give_back
from pawl.base.errors import NotReady
from pawl.settings.loading import Settings
from pawl.settings.weights import Base, Recipe
from pawl.store.conversations.people import Address, guest
from pawl.store.db.schema import episodes, events, payloads, versions
from pawl.store.record.events import Replied
from pawl.store.record.verify import verify_signed
from pawl.store.schedules.tasks import Tasks
from pawl.store.versions.weights import Adapters, naming
from tests.support.live import adopted, serve
from tests.support.schedules import add_task
from workers.guardian import daily_gc

SETTINGS = Settings()


def later(days):
    return datetime.now(UTC) + timedelta(days=days)


def removed(store, days, settings=SETTINGS, **options):
    found = collect(store, settings, now=later(days), **options)
    return {kind: each.items for kind, each in found.items() if each.items}


def play(store, run, scope="sealed", text="Hello"):
    """An episode of the incumbent's, with its result."""
    case, version = Case(input=f"A {scope} case", target="1"), store.incumbent()
    suites.add(store, "suite", [case], scope)
    store.record.open_stream(stream := f"{run}/{case.id}/{version}", scope)
    store.turns.start(stream, "turn", version, text)
    store.record.anchor(stream)
    store.turns.end(stream, Replied(turn="turn", text="1"))
    figures = dict.fromkeys(("tokens", "effort", "cost_usd", "seconds"), 0)
    rest = dict.fromkeys(("ruling", "failure", "fault")) | {"refused": False, "reply": "1", "score": 1}
    body = Episode(case=case.id, version=version, stream=stream, **figures, **rest).model_dump_json()
    place = {"run": run, "case_id": case.id, "version": version, "finished_at": later(0).timestamp()}
    store.db.execute(episodes.insert().values(**place, uses_case=True, body=body))
    return stream


def test_old_transcripts_go_and_what_anything_needs_stays(store):
    turn, _ = serve(store)
    ended, open_ = adopted(store, "a"), store.changes.request("owner", "Under way")
    plans.save(store, run := f"{ended.id}/trial", Case(input="A plan", target="1"))
    old = [play(store, run, text="Long " * 200_000), play(store, "eval-1", "practice")]
    kept = [play(store, "eval-2", "practice"), play(store, f"{open_.id}/trial")]
    for stream in (old[0], kept[1]):
        store.workspaces.scratch(stream)
    lasting = [store.workspaces.live(), store.workspaces.of(guest("ann")), store.workspaces.path(kept[1])]
    add_task(store, tasks=(rehearsed := Tasks.thrown_away_with(store.db, old[0])), prompt="Go.", every="1h")
    before = store.db.size()[0]

    assert removed(store, 6) == {}
    expected = {"episode_streams": 2, "scratch_workspaces": 1}
    assert removed(store, 31, dry_run=True) == removed(store, 31) == expected
    give_back(store)

    assert (removed(store, 62), rehearsed.all()) == ({}, [])
    assert store.db.is_postgresql or store.db.size()[0] < before - 900_000
    assert verify_signed(store).problems == []
    assert [bool(store.turns.started(each, "turn")) for each in (*old, *kept)] == [False, False, True, True]
    assert sorted(store.home.workspaces.iterdir()) == sorted(lasting)
    assert (results.count(store, run), plans.load(store, run, Case).input) == (1, "A plan")
    assert store.artifacts.get(ended.certificate) and store.turns.message(turn).text.startswith("Hi")


def test_events_that_vanish_as_if_pruned_fail_verify_and_nothing_is_pruned_over_them(store):
    harmed, sound = play(store, "eval-1"), play(store, "eval-2")
    all_of_it = select(events.c.id).where(events.c.stream == harmed)
    store.db.execute(delete(payloads).where(payloads.c.event.in_(all_of_it)))
    store.db.execute(delete(events).where(events.c.stream == harmed, events.c.seq == 1))
    with pytest.raises(NotReady, match="does not verify"):
        removed(store, 31)
    assert "event 1 is missing" in verify_signed(store).problems[0]
    assert store.turns.started(sound, "turn")


def test_an_artifact_goes_only_when_it_is_found_unused_twice(store):
    inner, lost, again = (store.artifacts.put(content) for content in (b"inner", b"lost", b"again"))
    outer = store.artifacts.put(f'{{"part": "{inner}"}}'.encode())
    serve(store, f"It is in {outer}")
    assert removed(store, 0) == {}
    store.artifacts.put(b"again")
    assert removed(store, 1) == {"unused_artifacts": 1}
    assert [store.artifacts.get(each) for each in (inner, again)] == [b"inner", b"again"]
    with pytest.raises(NotReady):
        store.artifacts.get(lost)


def test_an_adapter_stays_while_a_rollback_or_a_decision_could_need_it(store, tmp_path):
    def train(number):
        header = b'{"a.lora_A.weight": {"data_offsets": [0, 1]}}'
        return Adapters(store.artifacts).add(
            len(header).to_bytes(8, "little") + header + bytes([number]),
            base=Base(name="m", id="m", embedded=True),
            revision=None,
            config={},
            recipe=Recipe(),
            change="ended",
            trained_at=later(0),
            turns=[],
            episodes=[],
            losses=[],
        )

    ids, seed = [train(number) for number in range(3)], store.incumbent()
    for adapter, state in zip(ids, ("rejected", "inconclusive", "rolled_back"), strict=True):
        version = store.versions.commit(
            {**store.versions.tree(seed), "weights.toml": naming(adapter)}, seed, "A"
        )
        store.changes.conclude(store.changes.request("owner", "Train").id, state, "", candidate=version)
    store.db.execute(update(versions).where(versions.c.id == version).values(was_adopted=True))
    (written := tmp_path / "served" / f"pawl-{ids[0]}").mkdir(parents=True)
    settings = Settings(weights={"folder": written.parent})
    assert (removed(store, 29), removed(store, 31, settings), written.exists()) == (
        {},
        {"adapters": 1},
        False,
    )
    newest = train(3)
    assert Adapters(store.artifacts).ids() == [*ids[1:], newest]


def test_the_daily_collection_clears_the_folders_once_a_day(store, monkeypatch):
    monkeypatch.setattr(files, "MAX_LOG_BYTES", 10)
    monkeypatch.setattr(files, "MOST_LOOSE_BYTES", 10)
    seed = store.incumbent()
    adopted(store, "a")
    stale, used, live = (
        store.versions.checkout(*each) for each in ((seed, "all"), (seed, "loop"), (store.incumbent(), "all"))
    )
    for path in (stale, used, live):
        os.utime(path, (0, 0))
    store.versions.checkout(seed, "loop")
    store.home.logs.mkdir()
    with (log := store.home.logs / "worker.log").open("ab", buffering=0) as writer:
        writer.write(b"Old words. The newest")
        daily_gc.collect_if_due(store, SETTINGS)
        writer.write(b"And it goes on")
        daily_gc.collect_if_due(store, SETTINGS)
    assert (log.read_bytes(), log.with_suffix(".log.1").read_bytes()) == (b"And it goes on", b"The newest")
    assert sorted(store.home.checkouts.iterdir()) == sorted([used, live])
    assert list(store.home.repository.glob("objects/pack/*.pack"))
    assert (store.versions.checkout(seed) / "agent.py").exists()


def test_a_workers_host_leaves_the_database_alone(store):
    stream = play(store, "eval-1")
    store.workspaces.scratch(stream)
    store.home.owner_token.unlink()
    assert removed(store, 31) == {"scratch_workspaces": 1}


def test_the_outbox_forgets_what_it_sent_and_not_what_waits(store):
    for key in ("sent", "waits"):
        store.outbox.put(Address(channel="chat", to="me"), key, key)
    store.outbox.end(store.outbox.next("chat", "me"), "sent")
    assert (removed(store, 31), removed(store, 31)) == ({"sent_texts": 1}, {})
    assert (store.outbox.has("sent"), store.outbox.next("chat", "me").text) == (True, "waits")
