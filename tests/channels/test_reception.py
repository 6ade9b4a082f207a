from datetime import timedelta

import pytest

from pawl.channels import inbound, uploads
from pawl.store.channels import pairing
from pawl.store.channels.pairing import Pairing
from pawl.store.channels.registry import Channels
from pawl.store.conversations import attachments
from pawl.store.conversations.attachments import File
from pawl.store.conversations.people import OWNER
from pawl.store.conversations.turns import MAX_MESSAGE_CHARS
from pawl.store.record.events import TurnFailed
from tests.support.chat_service import answer, conversation_of
from tests.support.live import told
from tests.support.samples import kinds, until


def sender_of(store, turn):
    return store.turns.message(turn).sender


async def test_f01_a_message_that_cannot_be_stored_leaves_no_trace_and_is_taken_again(
    chat, store, monkeypatch
):
    with monkeypatch.context() as full_disk, pytest.raises(ZeroDivisionError):
        full_disk.setattr("pawl.store.channels.arrivals.Arrivals.add", lambda *_: 1 / 0)
        chat.say("Book the dentist.", id="500")
    assert store.turns.unanswered() == []
    assert chat.say("Book the dentist.", id="500")


async def test_f01_a_message_that_a_crash_left_is_handed_over_before_a_newer_one(running, chat):
    first = chat.say("One.")
    await running.stop()
    running.control.reset_mock()
    await running.start()
    second = chat.say("Two.")
    await until(lambda: running.control.deliver_turn.await_count == 2)
    assert [each.args[1] for each in running.control.deliver_turn.await_args_list] == [first, second]


async def test_f02_a_redelivery_after_a_restart_gets_no_second_turn_or_reply(running, chat, store):
    answer(store, chat.say("One.", id="501"), "First.")
    await chat.settled()
    await running.restart()
    assert chat.say("One.", id="501") is None
    answer(store, chat.say("Two.", id="502"), "Second.")
    assert await chat.settled() == [("ann", "First."), ("ann", "Second.")]


async def test_f02_an_id_is_a_repeat_only_within_its_channel_and_account(running, chat):
    other = await running.add("other")
    assert chat.say("One.", id="501") and other.say("One.", id="501")
    chat.inbox.save_cursor("502")
    await running.restart()
    assert chat.inbox.cursor() == "502"
    chat.account = "another bot"
    await running.restart()
    assert chat.say("One.", id="501") and chat.inbox.cursor() is None


async def test_f02_a_redelivered_stop_does_not_end_a_later_turn(running, chat, store):
    chat.say("One.")
    chat.say("/stop", id="stop")
    later = chat.say("Two.")
    await running.restart()
    chat.say("/stop", id="stop")
    assert [turn for _, turn in store.turns.unanswered()] == [later]


async def test_f06_stop_skips_the_queue_and_ends_only_its_senders_turn(chat, store):
    Channels(store).update("chat", open=True)
    guests, _, second = chat.say("Hi.", sender="bob"), chat.say("One."), chat.say("Two.")
    assert chat.say("/stop") is None
    assert [turn for _, turn in store.turns.unanswered()] == [guests, second]
    assert await chat.settled() == [("ann", "The user stopped this turn.")]


async def test_f06_stop_is_heard_under_the_subject_of_a_mail(chat, store):
    chat.say("One.")
    assert chat.say("Subject: Enough\n\n/stop") is None and store.turns.unanswered() == []


async def test_f02_a_channel_that_is_added_anew_does_not_read_on_from_the_old_one(chat, store):
    chat.inbox.save_cursor("last year")
    Channels(store).remove("chat")
    chat.add()
    assert chat.inbox.cursor() is None


async def test_a_stranger_is_refused_once_and_costs_no_turn_or_further_record(chat, store):
    assert chat.say("Hello?", sender="bob") is None
    await chat.settled()
    recorded = kinds(store, "channel/chat")
    assert [chat.say("Hello?", sender="bob") for _ in range(3)] == [None] * 3
    assert [(to, "private" in text) for to, text in await chat.settled()] == [("bob", True)]
    assert kinds(store, "channel/chat") == recorded


@pytest.mark.parametrize("role", ["owner", "guest"])
async def test_a_code_pairs_one_sender_once(chat, store, role):
    code = Pairing(store, "chat").invite(role)
    assert [chat.say(f"pair {code.lower()}", sender=each) for each in ("bob", "eve")] == [None, None]
    assert sender_of(store, chat.say("Hi.", sender="bob")).role == role
    assert chat.say("Hi.", sender="eve") is None


async def test_a_code_is_void_once_old_or_guessed_at_or_shown_in_a_group(chat, store, monkeypatch):
    code = Pairing(store, "chat").invite("owner")
    for _ in range(pairing.MAX_GUESSES):
        chat.say("pair 1111-1111", sender="bob")
    chat.say(f"pair {code}", sender="bob")
    code = Pairing(store, "chat").invite("owner")
    chat.say(f"pair {code}", sender="bob", group="club")
    chat.say(f"pair {code}", sender="bob")
    monkeypatch.setattr(pairing, "CODE_LASTS", timedelta(0))
    chat.say(f"pair {Pairing(store, 'chat').invite('owner')}", sender="bob")
    assert list(Channels(store).get("chat").members) == ["ann"]
    assert "wrong codes" in told(store) and "in a group" in told(store)


async def test_each_person_in_each_chat_has_a_conversation_and_the_owner_is_a_guest_in_a_group(chat, store):
    Channels(store).update("chat", open=True)
    turns = [chat.say("Hi.", sender=who, group=where) for who in ("ann", "bob") for where in (None, "club")]
    senders = [sender_of(store, turn) for turn in turns]
    assert senders[0] == OWNER and all(each.is_guest and not each.has_authority for each in senders[1:])
    assert (
        len({conversation_of(store, turn) for turn in turns}) == len({each.person for each in senders}) == 4
    )
    assert conversation_of(store, chat.say("Again.")) == conversation_of(store, turns[0])


async def test_where_a_name_can_be_forged_the_owner_is_unverified_and_a_stranger_gets_no_answer(
    running, store
):
    mail = await running.add("mail", authenticates=False)
    assert mail.say("Hello?", sender="bob") is None
    turn = mail.say("What is my balance?", attested=True)
    assert not sender_of(store, turn).is_guest and not sender_of(store, turn).has_authority
    answer(store, turn, "It is $12.")
    assert await mail.settled() == [("ann", "It is $12.")]


async def test_the_owner_s_name_is_not_believed_unless_the_server_has_checked_it(running, store):
    mail = await running.add("mail", authenticates=False)
    Channels(store).update("mail", open=True)
    turn = mail.say("Think hard.", attested=True)
    assert [mail.say(text) for text in ("Show my notes.", "/stop")] == [None, None]
    assert [each for _, each in store.turns.unanswered()] == [turn]
    assert told(store).count("was not read") == 1


async def test_an_unchecked_name_is_paired_as_the_owner_only_if_they_take_the_risk(running, store):
    mail, pairing = await running.add("mail", authenticates=False), Pairing(store, "mail")
    code = pairing.invite("owner")
    mail.say(f"pair {code}", sender="bob")
    assert (await mail.heard("--trust-name")).chat == "bob" and mail.say("Hi.", sender="bob") is None
    mail.say(f"pair {code}", sender="bob", attested=True)
    mail.say(f"pair {pairing.invite('owner', trust_name=True)}", sender="cy")
    assert mail.say("Hi.", sender="bob", attested=True) and mail.say("Hi.", sender="cy")


async def test_guests_are_limited_and_the_owner_is_not(chat, store, monkeypatch):
    monkeypatch.setattr(inbound, "GUEST_MESSAGES_AN_HOUR", 2)
    monkeypatch.setattr(inbound, "ALL_GUESTS_AN_HOUR", 3)
    Channels(store).update("chat", open=True)
    taken = [bool(chat.say("Hi.", sender=who)) for who in ["bob"] * 4 + ["eve"] * 2 + ["ann"] * 4]
    assert taken == [True, True, False, False, True, False, *[True] * 4]
    assert sorted(to for to, text in await chat.settled() if "too many" in text) == ["bob", "eve"]


async def test_guests_files_are_limited_and_their_words_and_the_owner_s_files_are_not(
    chat, store, monkeypatch
):
    monkeypatch.setattr(uploads, "MAX_BYTES", 25_000)
    Channels(store).update("chat", open=True)
    files = [File("a", b"x" * 10_000)]
    taken = [bool(chat.say("Look.", sender=who, files=files)) for who in ("bob", "eve", "cy", "ann")]
    assert taken == [True, True, False, True] and chat.say("Hi.", sender="cy")
    assert (await chat.heard("as many files")).chat == "cy"


async def test_only_the_owner_is_told_why_a_turn_failed(chat, store):
    Channels(store).update("chat", open=True)
    for turn in (chat.say("Hi."), chat.say("Hi.", sender="bob")):
        answer(store, turn, ending=TurnFailed(turn=turn, cause="outage", reason="The cap of $5 is spent."))
    assert {to: "$5" in text for to, text in await chat.settled()} == {"ann": True, "bob": False}


async def test_an_unfit_message_is_refused_with_its_cause_and_holds_up_nothing(chat, store):
    many = [File("a", b"")] * (attachments.MAX_FILES + 1)
    unfit = [chat.say("x" * (MAX_MESSAGE_CHARS + 1)), chat.say(" "), chat.say("", files=many)]
    assert [*unfit, chat.say("", problem="The photo is too big.")] == [None] * 4
    causes = zip(["limit is", "empty", "at most", "photo"], await chat.settled(), strict=True)
    assert all(cause in text for cause, (_, text) in causes)
    message = store.turns.message(chat.say("Half \ud83d.", files=[File("../a\ud83d.txt", b"hello")]))
    assert (message.text, store.artifacts.get(message.files[0].artifact)) == ("Half ?.", b"hello")


async def test_a_reaction_rates_the_turn_of_whoever_asked(running, chat, store):
    Channels(store).update("chat", open=True)
    answer(store, turn := chat.say("Hi."))
    await chat.settled()
    await until(lambda: running.control.deliver_turn.await_count == 1)
    chat.react(chat.sent[0], "up", sender="bob", chat="ann")
    chat.react(chat.sent[0], "down")
    [rated] = store.record.latest(store.record.get(turn).stream, ["feedback_given"], 9)
    assert (rated.payload.turn, rated.payload.rating) == (turn, "down")
