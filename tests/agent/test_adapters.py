"""Serving each version with its own adapter. Real vLLM is not run."""

from dataclasses import replace
from datetime import timedelta

import pytest

from activities.fixed_point import FixedPointActivities, Reach
from activities.payloads import ChangeRef
from evals.cases import suites
from evals.cases.case import Case
from evals.episodes import results
from evals.episodes.episode import run_episode
from evals.trial import plan_trial
from pawl.admin.erasure import erase
from pawl.admin.erasure.secrets import scrub
from pawl.agent.context import RoundAccess
from pawl.agent.models import lora
from pawl.agent.models.model import fingerprint
from pawl.agent.models.routing import route
from pawl.agent.protocol import CALL
from pawl.agent.round import run_turn
from pawl.base.errors import BadInput, ModelDenied
from pawl.base.messages import Message, ModelRequest, Text
from pawl.settings.loading import load_settings
from pawl.store.conversations.people import OWNER, guest
from pawl.store.versions import weights
from tests.local.fakes import KEY, ScriptedEngine, serving
from tests.support.adapters import MODEL, ON_VLLM, Vllm, add_adapter
from tests.support.live import adopted, serve, told
from tests.support.samples import products
from tests.support.trainer import safetensors
from workers.wiring import make_runtime

pytestmark = pytest.mark.settings(**ON_VLLM)
HELLO = ModelRequest(messages=[Message(role="user", content=[Text(text="Hello")])])


@pytest.fixture
def model():
    server = Vllm()
    yield server
    server.close()


def version(store, files):
    return store.versions.commit(
        {**store.versions.tree(store.incumbent()), **files}, store.incumbent(), "Test"
    )


async def call(runtime, version):
    return await route(runtime, version, "chat")[0].call(HELLO, "test")


async def said(runtime, version):
    return (await call(runtime, version)).response.content[0].text


async def test_versions_are_served_side_by_side_and_through_restarts(runtime, settings, store, model):
    versions = [store.incumbent(), *(version(store, add_adapter(store, each)) for each in ("dates", "sums"))]
    expected = ["Heard: Hello", "I know dates.", "I know sums."]
    assert [await said(runtime, each) for each in versions * 2] == expected * 2
    assert sum(request.path.endswith("/load_lora_adapter") for request in model.requests) == 2

    model.loaded.clear()
    assert [await said(runtime, each) for each in versions] == expected
    next_worker = make_runtime(settings, store, runtime.sandbox)
    assert await said(next_worker, versions[1]) == "I know dates."
    assert list(model.loaded.values()) == ["dates"]


async def test_the_adapter_that_was_used_longest_ago_is_unloaded(runtime, store, model, monkeypatch):
    monkeypatch.setattr(lora, "KEPT_LOADED", 2)
    a, b, c = (version(store, add_adapter(store, each)) for each in "abc")
    assert [await said(runtime, each) for each in (a, b, a, c)] == [f"I know {each}." for each in "abac"]
    assert sorted(model.loaded.values()) == ["a", "c"]
    assert sorted(path.name for path in (store.home.path / "adapters").iterdir()) == sorted(model.loaded)


async def test_a_server_that_will_not_load_it_is_never_asked_for_the_base_instead(runtime, store, model):
    model.takes_adapters = False
    with pytest.raises(ModelDenied, match="VLLM_ALLOW_RUNTIME_LORA_UPDATING"):
        await call(runtime, version(store, add_adapter(store)))
    assert [request.path for request in model.requests] == ["/v1/load_lora_adapter"]


async def test_the_embedded_server_takes_the_same_calls(store, real_sandbox):
    files, engine = add_adapter(store), ScriptedEngine()
    with serving(engine) as client:
        provider = {"base_url": str(client.base_url), "api_key": KEY}
        settings = load_settings(store.home, {"model": f"local:{MODEL}", "provider": provider})
        runtime, adapted = make_runtime(settings, store, real_sandbox), version(store, files)
        await call(runtime, adapted)
        await call(runtime, store.incumbent())
        engine.adapters.clear()
        await call(runtime, adapted)
    [(name, folder)] = engine.adapters.items()
    assert [request.adapter for request in engine.requests] == [name, None, name]
    assert (folder / weights.TENSORS_FILE).read_bytes() == safetensors("nothing")


async def test_no_response_is_shared_or_replayed_across_adapters(runtime, store, scope):
    first, second = (add_adapter(store, each) for each in ("dates", "sums"))

    async def answer(stream, files, shares_with):
        store.record.open_stream(stream, "practice")
        store.turns.start(stream, "turn", version(store, files), "Hello")
        await run_turn(runtime, RoundAccess(stream, scope.workspace, [], shares_with=shares_with), "turn")
        return store.record.latest(stream, ["model_called"], 1)[0].payload

    calls = [
        await answer("first", first, None),
        await answer("same", first | {"SELF.md": "Changed."}, "first"),
        await answer("second", second, "first"),
        await answer("none", {}, "first"),
    ]
    assert [each.shared for each in calls] == [False, True, False, False]
    assert len({each.fingerprint for each in calls}) == len({each.request for each in calls}) == 3
    assert (
        (await call(runtime, store.incumbent())).fingerprint
        == fingerprint(HELLO)
        == "5a4087914a6a5ebda017677c5dd1b2fa"
    )


def test_a_harness_cannot_put_an_adapter_in_a_request():
    asked = CALL.validate_python({"op": "model", "request": {**HELLO.model_dump(), "adapter": "0" * 64}})
    assert asked.request == HELLO


async def test_an_adapter_for_another_model_is_not_applied_and_the_owner_is_told_once(
    runtime, store, monkeypatch
):
    live = version(store, add_adapter(store, base="org/earlier"))
    monkeypatch.setattr(store, "incumbent", lambda: live)
    assert [await said(runtime, live) for _ in range(2)] == ["Heard: Hello"] * 2
    [notice] = store.notices.take_unseen()
    assert "trained for org/earlier, and the model is now org/base" in notice

    hosted = replace(runtime, model=replace(runtime.model, name="org/earlier", base=None))
    assert route(hosted, live, "chat")[0].adapter is None
    assert "takes no adapter" in store.notices.take_unseen()[0]


async def test_a_guest_is_never_answered_with_an_adapter(runtime, store, tmp_path):
    adopted(store, "dates", files=add_adapter(store, "dates"))
    replies = []
    for name, sender in (("main", OWNER), ("visit", guest("chat:bob"))):
        turn, stream = store.turns.receive(name, "Hello", sender=sender), f"conversation/{name}"
        store.turns.start_live(stream, turn)
        replies.append((await run_turn(runtime, RoundAccess(stream, tmp_path, []), turn)).text)
    assert ["I know dates" in reply for reply in replies] == [True, False]


async def test_an_adapter_that_learnt_from_an_erased_turn_is_not_applied(runtime, store):
    learnt = [serve(store, conversation=name)[0] for name in ("main", "private")]
    serve(store, conversation="other")
    live = adopted(store, "dates", files=add_adapter(store, "dates", turns=learnt)).candidate
    await run_episode(runtime, "eval", suites.enrol(store, "loose", products(1))[0].case, live)
    erase(store, "other")
    assert results.kept(runtime, live, timedelta(days=1))
    assert await said(runtime, live) == "I know dates."
    erase(store, "private")
    assert (await said(runtime, live), "has been erased" in told(store)) == ("Heard: Hello", True)
    assert not list(store.home.path.glob("adapters/*/*")) and not results.kept(
        runtime, live, timedelta(days=1)
    )


async def test_an_adapter_that_learnt_a_secret_before_it_was_set_is_withdrawn(runtime, store):
    suites.add(store, "doors", [case := Case(input="Open the door with hunter2hunter2.", target="Open")])
    pasted, harmless = serve(store, "It is hunter2hunter2.", "private")[0], serve(store)[0]
    sources = {
        "a chat": {"turns": [pasted]},
        "a case": {"episodes": [f"eval/{case.id}/{store.incumbent()}"]},
        "dates": {"turns": [harmless]},
    }
    versions = [version(store, add_adapter(store, knows, **of)) for knows, of in sources.items()]
    serve(store, "After the training: hunter2hunter2.")
    assert [await said(runtime, each) for each in versions] == [f"I know {each}." for each in sources]

    store.vault.put("door", "hunter2hunter2", ["tool:door"])
    scrub(store, store.vault.hidden())

    assert [await said(runtime, each) for each in versions] == ["Heard: Hello"] * 2 + ["I know dates."]
    assert len(list(store.home.path.glob(f"adapters/*/{weights.TENSORS_FILE}"))) == 1


async def test_a_case_that_is_sealed_after_an_adapter_learnt_it_in_chat_proves_nothing(gate, store):
    rated, before, after, *others = cases = products(8)
    serve(store, f"A friend asks: {before.input}")
    turn, _ = serve(store, rated.input, rating=lambda _: "up")
    serve(store, after.input)
    change = await gate.build(add_adapter(store, turns=[turn]))
    suites.add(store, "products", cases, "sealed")
    await plan_trial(gate.runtime, gate.settings.gate, change)
    assert set(gate.plan(change).sealed) == {each.id for each in (after, *others)}


@pytest.mark.parametrize(
    ("base", "state"),
    [(Reach.MADE_AN_EDIT_THAT_DID_NOT_REPAIR_IT, "running"), (Reach.REPAIRED_IT, "rejected")],
)
async def test_an_adapter_is_not_rejected_for_failing_in_another_way_than_the_base(
    gate, store, monkeypatch, base, state
):
    change = await gate.build(add_adapter(store))

    async def repair(self, stream, version, *_):
        return base if version == change.base else Reach.MADE_NO_EDIT

    monkeypatch.setattr(FixedPointActivities, "_repair", repair)
    check = FixedPointActivities(gate.runtime, gate.settings.policy).check_fixed_point
    assert (await check(ChangeRef(change=change.id))).state == state


def test_a_folder_is_another_base_once_its_weights_are_replaced(store, tmp_path):
    settings = load_settings(store.home, {"model": f"local:{tmp_path}"})
    before = settings.base
    (tmp_path / "model.safetensors").touch()
    assert settings.base.id != before.id


async def test_the_build_takes_only_an_adapter_trained_here_for_this_model(gate, store):
    real = add_adapter(store)
    manifest = store.artifacts.get(weights.named(real))
    forged = store.artifacts.put(manifest + b" ")  # As a tool's output would be stored.
    for files, refusal in [
        ({weights.PATH: weights.naming(forged)}, "no adapter trained here"),
        (
            {weights.PATH: weights.naming(weights.Adapter.model_validate_json(manifest).tensors)},
            "no adapter trained",
        ),
        (add_adapter(store, base="org/other"), "trained for org/other"),
        ({weights.PATH: 'adapter = "../../pawl.db"'}, "holds only"),
        ({weights.PATH: real[weights.PATH] + "scale = 9"}, "holds only"),
    ]:
        change = await gate.build(files)
        assert (change.state, refusal in change.reason) == ("rejected", True), change.reason
    assert weights.Adapters(store.artifacts).defect(real, gate.runtime.model.base) is None


def test_only_whole_safetensors_of_lora_matrices_within_the_limit_are_stored(store, monkeypatch):
    stored = weights.Adapters(store.artifacts)
    for tensors in (b"", b"PK\x03\x04 a pickle", safetensors("")[:-1], safetensors("", "lm_head.weight")):
        with pytest.raises(BadInput, match="not a whole safetensors"):
            stored.add(tensors)
    monkeypatch.setattr(weights, "MAX_BYTES", 10)
    with pytest.raises(BadInput, match=r"Lower `weights\.rank`"):
        stored.add(safetensors(""))
    assert stored.ids() == []
