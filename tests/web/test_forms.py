"""What the console's forms do, with no browser."""

from tests.support.live import adopted, states
from tests.web.test_guard import signed_in


def test_a_text_that_follows_a_lost_response_is_sent_and_a_repeat_is_not(site, store):
    client, key = signed_in(site)
    for text in ("One.", "One.", "Two."):
        assert (
            client.post("/chat?c=main", data={"key": key, "message_id": "same", "text": text}).status_code
            == 303
        )
    assert [store.turns.message(turn).text for _, turn in store.turns.unanswered()] == [
        "One.",
        "Two.",
    ]


def test_rolling_back_a_change_keeps_the_later_ones(site, store):
    (client, key), (first, *_) = signed_in(site), [adopted(store, name) for name in "abc"]
    sent = client.post(
        f"/changes/{first.id}/roll-back", data={"key": key, "live": store.incumbent()}, timeout=60
    )
    assert (sent.status_code, states(store)) == (303, ["rolled_back", "adopted", "adopted"])
