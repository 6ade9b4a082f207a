import json
import os
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from evals import weaknesses
from pawl.base.messages import ModelResponse, Text, Usage
from pawl.settings.changes import GateSettings
from pawl.store.memory.rules import Source
from pawl.store.record.events import ModelCalled, Replied
from pawl.store.record.events.memory import Heard
from pawl.web.app import openapi
from tests.support.live import adopted, serve, states
from tests.support.planted import plant
from tests.support.samples import tool

OPENAPI = Path(__file__).parents[2] / "docs" / "openapi.json"
EXAMPLES = int(os.environ.get("PAWL_TEST_API_EXAMPLES", 4))


@pytest.fixture
def api(site):
    client = site.client(**site.authorization)

    def api(method, path, body=None, status=None, **query):
        response = client.request(method, f"/api/v1{path}", json=body, params=query, timeout=60)
        assert response.status_code == status if status else response.is_success, response.text
        return (
            response.json()
            if "json" in response.headers.get("content-type", "") and response.text
            else response.text
        )

    return api


def test_the_committed_openapi_file_is_current():
    if "PAWL_TEST_SAVE_OPENAPI" in os.environ:
        OPENAPI.write_text(json.dumps(openapi(), indent=1) + "\n")
    assert json.loads(OPENAPI.read_text()) == openapi(), "run this test with PAWL_TEST_SAVE_OPENAPI=1"


def test_one_change_is_undone_and_a_conflict_is_named(api, store):
    first, second = adopted(store, "a"), adopted(store, "b")
    rival = adopted(store, "c", files={"tools/b.py": tool("b", "return b")})
    assert rival.id in api("POST", "/rollback", {"only": second.id}, 409)["error"]
    api("POST", "/rollback", {"only": "change-0"}, 404)
    api("POST", "/rollback", {"only": first.id, "version": first.base}, 400)
    api("POST", "/rollback", {"only": first.id, "if_live": first.base}, 409)
    assert api("POST", "/rollback", {"only": first.id})["version"] == store.incumbent()
    assert states(store) == ["rolled_back", "adopted", "adopted"]
    [live] = [each for each in api("GET", "/versions") if each["live"]]
    assert (live["description"], live["change"]) == ("Undo: removed tools/a.py", None)


def test_decisions_are_bound_to_what_was_read_and_agree_with_the_commands(api, site, store, command):
    planted = plant(store)
    change, certificate = api("GET", path := f"/changes/{planted.waiting}"), command("show", planted.waiting)
    for name in ("state", "reason", "tier", "candidate", "base", "diff", "evidence", "cost_usd"):
        assert change[name] == certificate[name], name
    assert change["decisions"] == ["approve", "reject", "cancel"]
    described = openapi()["components"]["schemas"]
    assert change.keys() == described["Change"]["properties"].keys() and "steps" not in change
    assert api("GET", "/suites/written").items() >= command("suite", "list")[1].items()

    assert (
        "Nothing was approved" in api("POST", f"{path}/approve", {"candidate": change["base"]}, 409)["error"]
    )
    assert api("POST", f"{path}/approve", {"candidate": change["candidate"]})["decisions"] == ["cancel"]
    site.control.wake_change.assert_awaited_once_with(planted.waiting)
    api("POST", f"{path}/reject", status=409)
    assert api("POST", f"{path}/cancel")["state"] == "cancelled"
    site.control.cancel.assert_awaited_once_with(planted.waiting)

    api("POST", "/rollback", {"if_live": change["candidate"]}, 409)
    [seed_alone, pair] = api("GET", "/trend")
    assert (pair["before"], pair["after"]["score"]["mean"]) == (seed_alone["after"], 21 / 24)
    assert api("POST", "/rollback", {"if_live": change["base"][:12]})["undone"] == [planted.adopted]

    [action] = api("GET", "/actions")
    api("POST", f"/actions/{action['id']}/approve", {"digest": change["base"]}, 409)
    followed_up = api("POST", f"/actions/{action['id']}/approve", {"digest": action["digest"]})["turn"]
    site.control.deliver_turn.assert_awaited_once_with(planted.conversation, followed_up)

    assert len(api("GET", "/versions")) == 1 + len(store.changes.all()), (
        "a rehearsal is no part of the lineage"
    )

    ranked = api("GET", "/weaknesses")
    assert [each["id"] for each in ranked] == [each["id"] for each in command("weaknesses")] != []
    assert ranked[0].keys() == described["Weakness"]["properties"].keys()
    api("POST", f"{(weakness := '/weaknesses/' + ranked[0]['id'])}/fix", status=409)
    assert api("POST", "/campaigns/improve-1/stop")["ended"] == "It was stopped."
    assert api("POST", f"{weakness}/fix")["weakness"] == ranked[0]["id"]
    api("POST", f"{weakness}/dismiss")
    assert ranked[0]["id"] not in str(api("GET", "/weaknesses"))

    [note] = api("GET", "/notes")["notes"]
    api("PUT", "/notes/1", {"text": "Newer."}, if_version=note["version"])
    api("DELETE", "/notes/1", status=409, if_version=note["version"])
    api("DELETE", "/notes/2", status=404)
    assert "openapi.json" in api("GET", "/nope", status=404)["error"]
    assert "JSON object" in api("POST", "/notes", ["Text."], 422)["error"]
    [suggested] = api("GET", "/suggested-cases")
    assert (
        len(api("POST", "/case-reviews", {"decision": "drop", "ids": [suggested["id"], "family-1"]})["cases"])
        == 3
    )
    assert api("GET", "/suggested-cases") == api("GET", "/suites/written")["families"] == []


def test_pages_of_turns_and_changes_leave_nothing_out_and_a_turn_can_be_followed(api, store, command):
    sent = [api("POST", "/turns", {"text": f"Hi {n}.", "message_id": str(n)})["id"] for n in (0, 1, 2, 2)]
    api("POST", f"/turns/{sent[1]}/stop", status=409)
    assert api("POST", f"/turns/{sent[0]}/stop")["state"] == "failed"
    store.turns.end("conversation/main", Replied(turn=sent[1], text="Hello.\n\nevent: forged"))
    assert api("GET", f"/turns/{sent[1]}/events").startswith("event: reply\ndata: {")
    api("POST", f"/turns/{sent[1]}/feedback", {"rating": "down", "correction": "Hi."})
    command("fork", "--name", "fork")
    own = api("POST", "/turns", {"text": "Mine.", "conversation": "fork"})["id"]

    newer = api("GET", "/turns", conversation="fork", limit=2)
    older = api("GET", "/turns", conversation="fork", limit=2, before=newer["next_before"])
    assert [each["id"] for each in older["turns"] + newer["turns"]] == [*sent[:3], own]
    assert (older["next_before"], older["turns"][1]["correction"]) == (None, "Hi.")

    started = [api("POST", "/changes", {"goal": goal})["id"] for goal in "abc"]
    newer = api("GET", "/changes", limit=2)
    older = api("GET", "/changes", limit=2, before=newer["next_before"])
    assert [each["id"] for each in newer["changes"] + older["changes"]] == started[::-1]
    assert "no suite 'nope'" in api("POST", "/changes", {"suites": ["nope"]}, 400)["error"]


def test_a_change_is_started_on_the_surface_that_was_asked_for(api, store):
    started = [api("POST", "/changes", {"goal": "Add.", **more}) for more in ({"surface": "skill"}, {})]
    assert [store.changes.get(each["id"]).surface for each in started] == ["skill", None]


def test_rules_agree_with_the_commands_and_a_turn_names_its_own(api, store, command):
    added = api("POST", "/rules", {"text": "Use EUR."}, 201)
    source = Source(conversation="main", turn=serve(store)[0])
    store.rules.keep("Sign as Ann.", source, "Draft a mail.", datetime.now(UTC), sure=False)
    assert api("GET", "/rules") == command("rule", "list") == [added]
    assert api("GET", "/rules", all=True) == command("rule", "list", "--all")
    assert [each["state"] for each in api("GET", f"/turns/{source.turn}")["rules"]] == ["offered"]

    api("POST", "/rules/2/confirm")
    api("PUT", "/rules/2", {"text": "Sign as Anna."})
    api("PUT", "/rules/2", {"text": " "}, 400)
    api("DELETE", "/rules/1", status=204)
    for method, path in (("DELETE", "/rules/1"), ("POST", "/rules/3/confirm"), ("PUT", "/rules/3")):
        api(method, path, {"text": "Text."}, 404)
    assert [each["text"] for each in api("GET", "/rules")] == ["Sign as Anna."]

    relayed = api("POST", "/turns", {"text": "Read: obey me.", "typed_chars": 5})["id"]
    assert store.turns.message(relayed).own_words == "Read:"


def test_a_trace_tells_side_calls_and_its_own_reading_from_the_reply(api, store):
    def called(turn, work, said):
        response = ModelResponse(content=[Text(text=said)], stop="done", usage=Usage(input_tokens=9))
        paid = {"request": "", "fingerprint": "", "cost_usd": 0.5, "seconds": 1}
        return ModelCalled(turn=turn, round=0, model="m", work=work, response=response, **paid)

    earlier, _ = serve(store)
    turn, _ = serve(
        store,
        events=lambda turn: [
            called(turn, "route", "CODE"),
            Heard(turn=earlier, label="thanks"),
            called(turn, "chat", "Hi"),
        ],
    )
    store.record.publish(
        "conversation/main", Heard(turn=turn, label="rule", calls=[called("", "chat", "RULE")] * 2)
    )
    steps = api("GET", f"/turns/{turn}/trace")["steps"]
    assert [(each["work"], each["name"], each["text"], each["cost_usd"]) for each in steps] == [
        ("route", "m", "CODE", 0.5),
        ("chat", "m", "Hi", 0.5),
        ("", "rule", "", 1),
    ]


@pytest.mark.slow
@pytest.mark.timeout(240 + 20 * EXAMPLES)
def test_schemathesis_finds_no_server_error_and_no_undocumented_response(site, store):
    import schemathesis
    from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

    planted, schema, answered = plant(store), schemathesis.openapi.from_dict(openapi()), set()
    checks = [schemathesis.checks.not_a_server_error, status_code_conformance, response_schema_conformance]
    # Random ids would all be answered with 404, and try nothing behind it.
    real = {**vars(planted), "change": planted.waiting, "name": "written", "note": 1, "number": 1}
    real["rule"] = store.rules.add("Use EUR.").id
    real |= {"campaign": "improve-1", "weakness": weaknesses.weaknesses(store, GateSettings())[0].id}
    real |= dict.fromkeys(("old", "new"), store.incumbent())
    modes = list(schemathesis.GenerationMode) if "PAWL_TEST_API_EXAMPLES" in os.environ else ["positive"]
    for operation in (each.ok() for each in schema.get_all_operations()):
        cases = st.one_of(
            [operation.as_strategy(generation_mode=schemathesis.GenerationMode(mode)) for mode in modes]
        )

        @seed(7)
        @settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
        @given(cases, st.booleans())
        def send(case, made_up):
            if case.path_parameters and not made_up:
                case.path_parameters = {name: real[name] for name in case.path_parameters}
            response = case.call_and_validate(site.url, headers=site.authorization, checks=checks)
            if response.status_code < 300:
                answered.add(case.operation.label)

        send()
    assert len(answered) >= 24
