import shutil

import pytest
from sqlalchemy import delete, select, update

from pawl.base.encoding import digest
from pawl.base.errors import NotReady
from pawl.store.db.fulltext import TextIndex
from pawl.store.db.schema import events, inbox, payloads, served, streams
from pawl.store.db.schema.memory import passages
from pawl.store.record.chain import ROOT, genesis, link
from pawl.store.record.events import Replied
from pawl.store.record.events.operations import SigningStarted
from pawl.store.record.signing import Signer
from pawl.store.record.verify import verify, verify_signed
from tests.support.samples import wait_until

MAIN = "conversation/main"


def talk(store, reply="Reply"):
    turn = store.turns.receive("main", "Message")
    store.turns.start_live(MAIN, turn)
    store.turns.end(MAIN, Replied(turn=turn, text=reply))


def heads(store):
    return store.db.rows(select(streams))


def go_back(store, earlier):
    """To a state that once was the whole record, as an old copy of the database would."""
    for stream in earlier:
        later = select(events.c.id).where(events.c.stream == stream.id, events.c.seq > stream.head_seq)
        for row in store.db.rows(select(passages).where(passages.c.event.in_(later))):
            TextIndex(store.db, "passage_words").remove(row.number)
        for column in (payloads.c.event, served.c.turn, inbox.c.turn, passages.c.event, events.c.id):
            store.db.execute(delete(column.table).where(column.in_(later)))
        store.db.execute(update(streams).where(streams.c.id == stream.id).values(stream._asdict()))


def rewrite(store, old, new):
    """With every hash and anchor computed anew."""
    renamed = {old: new}
    for stream in sorted(heads(store), key=lambda each: each.id == ROOT):
        previous = genesis(stream.id, stream.scope, stream.forked_from)
        query = select(events, payloads).join(payloads).where(events.c.stream == stream.id)
        for row in store.db.rows(query.order_by(events.c.seq)):
            body = row.body
            for before, after in renamed.items():
                body = body.replace(before.encode(), after.encode())
            hashes = {"payload_digest": digest(row.salt + body)}
            previous = renamed[row.hash] = link(previous, row._asdict() | hashes)
            store.db.execute(update(payloads).where(payloads.c.event == row.id).values(body=body))
            store.db.execute(update(events).where(events.c.id == row.id).values(hash=previous, **hashes))
        store.db.execute(update(streams).where(streams.c.id == stream.id).values(head_hash=previous))


@pytest.fixture
def earlier(store):
    talk(store, "Pay 10")
    Signer(store).sign()
    state = heads(store)
    talk(store)
    Signer(store).sign()
    return state


def test_what_is_not_signed_yet_is_counted_and_is_no_alarm(store):
    never = verify_signed(store)
    assert (never.problems, never.head, never.unsigned) == ([], None, never.events)
    Signer(store).sign()
    signed = verify_signed(store)
    assert (signed.problems, signed.unsigned) == ([], 0)
    talk(store)
    store.turns.receive("main", "Not answered, so not anchored")
    behind = verify_signed(store)
    assert (behind.problems, behind.unsigned) == ([], behind.events - signed.events)
    Signer(store).sign(anchor=False)
    assert verify_signed(store).unsigned == 1
    Signer(store).sign()
    assert verify_signed(store).unsigned == 0
    assert (store.home.signing / "key").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("harm", "problem"),
    [
        (go_back, "cut short"),
        (lambda store, _: rewrite(store, "Pay 10", "Pay 99"), "rewritten"),
        (lambda store, _: (store.home.signing / "head.json").unlink(), "cannot be read"),
        (lambda store, _: (store.home.signing / "head.json").write_text("{}"), "not a signed head"),
        (lambda store, _: (store.home.signing / "key").unlink(), "missing or damaged"),
        (lambda store, _: shutil.rmtree(store.home.signing), "key and head are not in"),
        (lambda store, _: store.record.append(ROOT, SigningStarted(public_key="00" * 32)), "Another key"),
    ],
)
def test_harm_that_the_hashes_miss_is_found_and_stays_until_the_owner_accepts_it(
    store, earlier, harm, problem
):
    harm(store, earlier)
    assert verify(store.db).problems == []
    assert problem in " ".join(verify_signed(store).problems)
    for _ in range(3):
        talk(store)
        with pytest.raises(NotReady, match="Nothing more is signed"):
            Signer(store).sign()
    assert verify_signed(store).problems
    Signer(store).reset()
    talk(store)
    Signer(store).sign()
    assert (verify_signed(store).problems, verify_signed(store).unsigned) == ([], 0)
    assert store.record.latest(ROOT, ["signing_started"], 1)[0].payload.reset != "Nothing was wrong."


def test_a_head_that_was_edited_to_fit_is_refused(store, earlier):
    head = Signer(store).head()
    go_back(store, earlier)
    [root] = [each for each in earlier if each.id == ROOT]
    edited = head.model_copy(update={"seq": root.head_seq, "hash": root.head_hash})
    (store.home.signing / "head.json").write_text(edited.model_dump_json())
    assert "does not fit" in verify_signed(store).problems[0]


def test_a_kept_head_finds_what_someone_with_the_whole_home_did(store, earlier):
    kept = Signer(store).head()
    talk(store)
    assert verify_signed(store, kept).problems == []
    shutil.rmtree(store.home.signing)
    assert verify_signed(store, kept).problems == []  # As on a worker's host.
    go_back(store, earlier)
    Signer(store).reset()
    assert verify_signed(store).problems == []
    assert ["another key" in each for each in verify_signed(store, kept).problems] == [True, False]


def test_a_crash_between_making_the_key_and_announcing_it_is_no_alarm(store, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(store.record, "append", lambda *_: 1 / 0)
        Signer(store).sign()
    assert verify_signed(store).problems == []
    key = Signer(store).head().public_key
    assert Signer(store).sign().public_key == key


def test_a_workers_home_makes_no_key(store):
    store.home.owner_token.unlink()
    with Signer(store).keeping_up():
        talk(store)
    Signer(store).sign_unless_kept()
    assert not store.home.signing.exists()


def test_the_keeper_signs_by_itself_and_leaves_nothing_unsigned(store, monkeypatch):
    monkeypatch.setattr("pawl.store.record.signing.SIGN_SECONDS", 0.01)
    with Signer(store).keeping_up():
        wait_until(lambda: verify_signed(store).unsigned == 0)
        talk(store)
        wait_until(lambda: verify_signed(store).unsigned == 0)
        store.turns.receive("main", "Not answered")
    assert verify_signed(store).unsigned == 0
