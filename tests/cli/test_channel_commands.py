import json

import pytest
from typer.testing import CliRunner

from pawl.base.errors import BadInput, PawlError
from pawl.cli import app
from pawl.store.conversations.people import Address

SECRET = "whsec_" + "a2V5" * 10
ADD = ("add", "hook", "--kind", "webhook", "--set", "port=8787")


@pytest.fixture
def channel(store):
    def channel(*arguments, plain=False):
        words = ["channel", *arguments, *([] if plain else ["--json"])]
        done = CliRunner().invoke(app, words, env={"PAWL_HOME": str(store.home.path)}, catch_exceptions=False)
        return done.stdout if plain else json.loads(done.stdout)

    store.vault.put("hook_secret", SECRET, ["channel:hook"])
    return channel


def test_a_channel_is_added_paired_opened_disabled_and_removed(channel, store):
    for command in (ADD, ("pair", "hook", "--sender", "ann"), ("open", "hook"), ("disable", "hook"), ADD):
        channel(*command)
    store.outbox.put(Address(channel="hook", to="ann"), "Hi.", "key")
    store.outbox.end(store.outbox.next("hook", "ann"), "unconfirmed", "No answer.")
    [facts] = channel("list")
    assert (facts["state"], facts["open"]) == ("disabled", True)
    assert facts["paired"] == [{"sender": "ann", "role": "owner", "trust_name": False}]
    assert "unconfirmed. No answer." in channel("list", plain=True)
    assert channel("enable", "hook")["enabled"] and not channel("close", "hook")["open"]
    assert channel("unpair", "hook")["unpaired"] == ["ann"]
    assert channel("pair", "hook", "--guest")["role"] == "guest"
    channel("remove", "hook", "--yes")
    assert channel("list") == []
    with pytest.raises(BadInput, match="pawl secret set hook_secret --for channel:hook"):
        channel(*ADD)


def test_bad_input_gets_its_cause_and_changes_nothing(channel, store):
    channel(*ADD)
    store.vault.put("weak_secret", "not a webhook's key", ["channel:weak"])
    before = channel("list")
    for arguments, cause in [
        (("add", "hook", "--kind", "pigeon"), "no kind of channel"),
        (("add", "My Hook", "--kind", "webhook"), "lower-case"),
        (("add", "hook", "--kind", "webhook", "--set", "port=high"), "port"),
        ((*ADD, "--set", "colour=red"), "This kind has"),
        (("add", "weak", *ADD[2:]), "whsec_"),
        (("pair", "other"), "There are: hook"),
        (("pair", "hook", "--sender", ""), "sender"),
        (("unpair", "hook", "--sender", "bob"), "not paired"),
        (("remove", "hook"), "--yes"),
    ]:
        with pytest.raises(PawlError, match=cause):
            channel(*arguments)
    assert channel("list") == before


def test_an_owner_whose_name_can_be_forged_is_paired_unchecked_only_on_request(channel):
    channel("add", "lobby", "--kind", "irc", "--set", "host=127.0.0.1", "--set", "nick=pawl")
    with pytest.raises(BadInput, match="--trust-name"):
        channel("pair", "lobby", "--sender", "Ada!a@h")
    channel("pair", "lobby", "--sender", "Ada!a@h", "--trust-name")
    assert "can be forged: ada!a@h" in channel("list", plain=True)
