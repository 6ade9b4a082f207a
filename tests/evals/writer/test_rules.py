"""A rule's family: its checks, its measurements and its end. The scripted model is no evidence of any gain."""

import json
from unittest.mock import AsyncMock, Mock

import jsonschema
import pytest

from activities.initiative import AttemptRef, CampaignRef, InitiativeActivities
from evals import weaknesses
from evals.cases import suites
from evals.cases.case import Case
from evals.cases.catalogue import Catalogue
from evals.cases.checks import Form, Program
from evals.cases.written import Family, families
from evals.episodes.episode import run_episode
from evals.grading.conduct import has_form
from evals.writer import asking, conduct, prompts
from evals.writer.asking import Asker
from evals.writer.requests import fulfil
from pawl.admin.erasure import erase
from pawl.improve.propose import evidence
from pawl.store.changes import adoption
from pawl.store.changes.complaints import Complaints
from pawl.store.changes.initiative.campaigns import AMBIENT
from pawl.store.changes.weaknesses import Weakness
from pawl.store.conversations.attachments import File
from pawl.store.conversations.people import guest
from pawl.store.memory.rule_commands import IN_SHELL, listing
from pawl.store.memory.rules import quoted
from pawl.views import memory
from pawl.views.suites import summaries
from tests.support.family import clone_of
from tests.support.hearing import hear
from tests.support.model_server import text, tool_call
from tests.support.samples import GOOD, NOTE, products
from tests.support.writer import SIGN, SignOff, complain, entry

pytestmark = pytest.mark.settings(gate={"practice_cases": 3})
ENDS = "def check(reply, files, calls):\n    return reply.endswith('Bye, Al')"


@pytest.fixture(autouse=True)
def _small_families(monkeypatch):
    monkeypatch.setattr(conduct, "CASES", 24)


@pytest.fixture
def pin_next(gate, store):
    async def pin_next():
        await hear(gate.runtime)
        return await fulfil(gate.runtime, Complaints(store).for_next_rule().id)

    return pin_next


@pytest.fixture
def loop(gate, store):
    activities = InitiativeActivities(gate.runtime, gate.settings.gate, AsyncMock())

    async def until_it_rests_or_changes():
        await hear(gate.runtime)
        while (plan := await activities.plan_step(CampaignRef(campaign=AMBIENT))).do in (
            "measure",
            "write_cases",
        ):
            if plan.do == "measure":
                await activities.measure_practice(AttemptRef(campaign=AMBIENT, attempt=plan.attempt))
            else:
                await fulfil(gate.runtime, plan.attempt)
        return plan

    return until_it_rests_or_changes


def agent(reply, writer=None):
    """A script in which the agent gives `reply(request)` to the requests of the rule's family."""
    writer = writer or SignOff()
    return lambda request: (
        writer(request) or (text(reply(request)) if "Explain" in request.question else None)
    )


@pytest.mark.parametrize(
    ("answers", "kind"),
    [
        ({"program": ENDS}, "program"),
        ({"program": "def check(reply, files, calls):\n    return True"}, "menu"),
        (
            {
                "program": "def check(reply, files, calls):\n    return 1 / 0",
                "menu": entry("contains", "About"),
            },
            "judge",
        ),
        ({"menu": entry("contains", "Nowhere")}, "judge"),
        ({"menu": entry("rhymes", "/")}, "judge"),
        ({"menu": entry("contains", "Al"), "judge": "yes"}, None),
    ],
)
async def test_the_first_kind_of_check_that_passes_its_controls_is_used(
    pin_next, store, model, answers, kind
):
    model.script = SignOff(**answers)
    complain(store, "Explain tides.", SIGN, reply="About tides.")
    done = await pin_next()
    assert (done.state, memory.rules(store)[0].check) == ("written" if kind else "unwritable", kind)
    assert Complaints(store).for_next_rule() is None


async def test_a_check_must_pass_the_reply_that_the_owner_let_stand(pin_next, gate, store, model):
    model.script = SignOff(menu=entry("contains", "that"))
    complain(store, "Explain tides.", reply="About tides.", rating=None)
    said = complain(store, SIGN, reply="About tides. Bye, Al", rating=None)
    await hear(gate.runtime)
    store.turns.rate(said, "up", None)
    await pin_next()
    assert memory.rules(store)[0].check == "judge"


async def test_a_request_that_gives_the_rule_away_is_no_case(pin_next, store, model):
    written = [f"Explain topic {number}." for number in range(12)]
    batches = iter(["Explain rain, and end with Bye, Al.", "\n".join(written)])
    model.script = SignOff(requests=lambda _: next(batches, "No more."))
    complain(store, "Explain tides.", reply="About tides.", rating=None)
    complain(store, SIGN, reply="About tides. Bye, Al", rating=None)
    members = store.cases.members((await pin_next()).suite)
    assert {suites.load(store, each.case)[0].input for each in members} == {"Explain tides.", *written}
    asked = [each.question for each in model.requests if each.system == prompts.REQUESTS.system]
    assert asked and not any("Bye" in each for each in asked)


async def test_a_family_has_the_owners_requests_that_the_rule_applies_to_and_no_guests(
    pin_next, store, model
):
    model.script = SignOff()
    for request in ("Explain rain.", "What is 2 plus 2?"):
        complain(store, request, rating=None)
    complain(store, "Explain my guest secret.", SIGN, sender=guest("eve"))
    members = store.cases.members((await pin_next()).suite)
    own = [
        (case.input, each.sealed)
        for each in members
        if "topic" not in (case := suites.load(store, each.case)[0]).input
    ]
    assert (own, len(members)) == ([("Explain rain.", False)], 25)
    assert "guest secret" not in json.dumps(model.requests)


@pytest.mark.parametrize(("refers_back", "earlier"), [("yes", ["Explain tides."]), ("no", [])])
async def test_a_rule_about_a_follow_up_is_tested_after_the_turn_that_it_follows(
    pin_next, store, model, refers_back, earlier
):
    model.script = SignOff(refers_back=refers_back)
    complain(store, "Explain tides.", reply="About tides.", rating=None)
    complain(store, "Explain that again.", SIGN, reply="About tides, again.")
    members = store.cases.members((await pin_next()).suite)
    written = [case for each in members if "topic" in (case := suites.load(store, each.case)[0]).input]
    assert [[turn.user for turn in case.earlier] for case in written] == [earlier] * 24


@pytest.mark.parametrize(("rules", "does"), [([SIGN], "rest"), ([], "change")])
async def test_failed_starter_cases_start_no_change_once_the_owner_has_a_suite(
    loop, store, model, monkeypatch, rules, does
):
    failing = Weakness(
        id="w", kind="failing_cases", summary="", goal="Do better.", weight=1, cases=["c"], suites=["starter"]
    )
    monkeypatch.setattr(weaknesses, "weaknesses", lambda *_: [failing])
    model.script = agent(lambda _: "About it. Bye, Al")
    for rule in rules:
        store.rules.add(rule)
    store.campaigns.order(on=True)
    assert (await loop()).do == does


async def test_a_kept_rule_is_measured_once_and_only_with_initiative(loop, gate, store, model):
    model.script = agent(lambda request: "About it. Bye, Al" if SIGN in request.system else "About it.")
    store.rules.add(SIGN)
    assert ((await loop()).do, model.requests) == ("stop", [])
    store.campaigns.order(on=True)
    assert (await loop()).why == "Nothing to do."
    calls = len(model.requests)
    assert ((await loop()).why, len(model.requests)) == ("Nothing to do.", calls)
    [rule] = memory.as_json(memory.rules(store))
    assert (rule["kept_rate"], [(each["kept"], each["cases"]) for each in rule["measurements"]]) == (
        1,
        [(3, 3)],
    )
    assert "kept in 3 of 3 tests" in listing(store, IN_SHELL)

    await gate.install(NOTE)
    await loop()
    first, second = memory.rules(store)[0].measurements
    assert (first.version != second.version, second.version) == (True, store.incumbent())


@pytest.mark.parametrize("reply", ["About it.", "Bye, Al"])
async def test_a_broken_rule_or_an_undone_task_is_a_weakness_until_the_rule_goes(
    loop, gate, store, model, reply
):
    model.script = agent(lambda _: reply)
    rule = store.rules.add(SIGN)
    store.campaigns.order(on=True)
    change = store.changes.get((await loop()).attempt)
    [shown] = memory.rules(store)
    assert (shown.kept_rate, change.suites, SIGN in change.goal) == (0, [shown.suite], True)
    assert change.surface == "note"

    store.rules.remove(rule.id)
    assert (store.changes.get(change.id).state, store.cases.suite_names()) == ("cancelled", [])
    assert weaknesses.weaknesses(store, gate.settings.gate) == []


@pytest.mark.parametrize("how", ["replaced", "edited", "taken back"])
async def test_a_rule_that_goes_out_of_force_takes_its_family_along(pin_next, gate, store, model, how):
    model.script = SignOff()
    turn = complain(store, "Explain tides.", SIGN)
    await pin_next()
    if how == "replaced":
        store.rules.replace(store.rules.add("Never sign."), [store.rules.get(1)])
    elif how == "edited":
        store.rules.edit(1, "Never sign.")
    else:
        store.turns.rate(turn, "up", None)
    await hear(gate.runtime)
    assert (store.cases.suite_names(), store.rule_families.all()) == ([], {})
    assert bool(Complaints(store).for_next_rule()) == (how != "taken back")


@pytest.mark.parametrize("rule_goes", [True, False])
async def test_an_erasure_takes_the_cases_and_a_rule_that_stays_gets_new_ones(
    pin_next, store, model, rule_goes
):
    model.script = SignOff()
    complain(store, "Explain my private matter.", SIGN if rule_goes else None)
    if not rule_goes:
        store.rules.add("Sign as Al.")
    await pin_next()
    erase(store, "owner")
    stored = b"".join(each.read_bytes() for each in store.home.path.glob("pawl.db*"))
    assert (suites.every_case(store), b"private matter" in stored, SIGN.encode() in stored) == (
        [],
        False,
        False,
    )
    assert Complaints(store).for_next_rule() is None if rule_goes else (await pin_next()).state == "written"


async def test_a_clone_gets_a_rules_cases_only_with_the_rule(pin_next, gate, store, model):
    model.script = SignOff()
    complain(store, "Explain my private matter.", SIGN)
    suite = (await pin_next()).suite

    def cloned(name, *extras):
        clone = clone_of(store, gate.settings, name, extras=extras)
        stored = b"".join(each.read_bytes() for each in clone.home.path.glob("pawl.db*"))
        return list(clone.rule_families.by_suite()), len(clone.cases.all()), b"Bye, Al" in stored

    assert (cloned("bare"), cloned("knowing", "memory")) == (([], 0, False), ([suite], 25, True))
    store.rules.remove(1)
    assert cloned("later", "memory") == ([], 0, False)


async def test_a_clone_without_the_workspace_writes_its_own_cases_for_a_rule_on_files(
    pin_next, gate, store, model
):
    model.script = SignOff()
    complain(store, "Explain rain.", rating=None)
    complain(store, "Explain this.", SIGN, files=[File("a.txt", b"My diary")])
    await pin_next()
    clone = clone_of(store, gate.settings, "knowing", extras=["memory"])
    assert (clone.cases.all(), clone.rule_families.all(), Complaints(clone).for_next_rule().pins) == (
        [],
        {},
        1,
    )


@pytest.mark.parametrize("menu", [entry("ends_with", "Bye, Al"), entry("none")])
async def test_the_proposer_is_told_the_broken_rule_and_nothing_of_its_check(
    pin_next, gate, store, model, menu
):
    model.script = SignOff(menu=menu)
    store.rules.add(SIGN)
    members = store.cases.members((await pin_next()).suite)
    store.cases.unseal([members[0].facts])
    told = []
    for reply in ("About it.", "Bye, Al"):
        model.script = agent(lambda _, reply=reply: reply)
        episode = await run_episode(gate.runtime, f"run-{len(told)}", members[0].case, store.incumbent())
        told.append(evidence.trace(store, episode)["why"])
    assert told == [f"It broke the owner's rule: {quoted(store.rules.get(1))}.", "It left the task undone."]


async def test_the_list_says_why_a_rule_is_not_tested_until_it_is_reworded(pin_next, store, model):
    model.script = SignOff(
        program="def check(reply, files, calls):\n    return bool(files)", menu=entry("none"), judge="no"
    )
    store.rules.add("Save each answer in a file.")
    reason = (await pin_next()).reason
    assert "needs a live reply that has kept it" in reason
    assert listing(store, IN_SHELL) == f"1. Save each answer in a file.  [not tested]\n\n{reason}"
    store.rules.edit(1, SIGN)
    assert "not tested" not in listing(store, IN_SHELL)


def test_listing_suites_reads_the_families_once(gate, store, monkeypatch):
    for name in "abc":
        suites.add(store, name, [case := Case(input=name, target="1", tags=["model-labelled"])])
        backed = {"check": "menu"} if name == "a" else {}
        families(store).put(
            name, Family(id=name, suite=name, origin="written", verified="", cases=[case.id], **backed)
        )
    monkeypatch.setattr(Family, "model_validate_json", read := Mock(wraps=Family.model_validate_json))
    listed = summaries(Catalogue.of(gate.runtime, gate.settings.gate))
    assert ([each.stored for each in listed[:3]], read.call_count) == ([1, 0, 0], 3)


async def test_the_model_is_held_to_the_menu(gate, model, monkeypatch):
    model.script = SignOff(menu=f"```json\n{entry('max_words', 30)}\n```")
    monkeypatch.setattr(asking, "call_once", call := AsyncMock(wraps=asking.call_once))
    assert await Asker(gate.runtime, "menu").form("Be brief.", 0) == Form(kind="max_words", value="30")
    fits = jsonschema.Draft202012Validator(call.call_args.args[-1].output_schema).is_valid
    assert all(fits(json.loads(each)) for _, each in prompts.MENU.examples)
    wrong = [entry("rhymes", "a"), entry("max_words", "few"), entry("list", "a"), entry("contains")]
    assert not any(fits(json.loads(each)) for each in wrong)


@pytest.mark.slow
async def test_a_rules_family_vetoes_a_later_change_that_breaks_it(pin_next, gate, store, model):
    model.script = agent(lambda request: "About it." + " Bye, Al" * ("multiply" not in request.tools))
    store.rules.add(SIGN)
    suite = (await pin_next()).suite
    gate.add_suite("products", products())
    change = await gate.attempt(GOOD, ["products"])
    assert (change.state, [each.suite for each in change.evidence.families if each.harmed]) == (
        "rejected",
        [suite],
    )


@pytest.mark.parametrize("menu", [entry("ends_with", "Bye, Al"), entry("none")])
async def test_a_gain_that_rests_on_a_judge_says_so_and_waits_for_the_owner(
    pin_next, gate, store, model, menu
):
    signs = agent(
        lambda request: "About it." + " Bye, Al" * ("carefully" in request.system), SignOff(menu=menu)
    )
    model.script = signs
    store.rules.add(SIGN)
    change = await gate.attempt(NOTE, [(await pin_next()).suite])
    proof, by_a_judge = change.evidence, menu == entry("none")
    why = adoption.why_ask(store, change) or ""
    assert (change.verdict, bool(proof.judged), "judge" in why) == ("better", by_a_judge, by_a_judge)
    pairs = [each for each in proof.notes if each.startswith("Case ")]
    assert bool(pairs) == by_a_judge
    assert all(
        f"{side}: About it. Bye, Al" in pair for side, pair in zip(proof.judged_sides, pairs, strict=True)
    )


async def test_a_program_sees_the_files_made_and_the_calls_and_its_source_is_not_told(gate, model):
    source = "def check(reply, files, calls):\n    return files == {'out.txt': 'a'} and calls[0]['name'] == 'shell'"
    for content, score in (("a", 1), ("b", 0)):
        model.answers(
            tool_call("shell", command=f"printf {content} > out.txt; ln -s in.txt link"), text("Done.")
        )
        episode = await gate.episode(
            Case(input="Do it.", files={"in.txt": "x"}, checks=[Program(source=source)])
        )
        assert (episode.score, "out.txt" in (episode.failure or "")) == (score, False)


@pytest.mark.parametrize(
    ("kind", "value", "right", "wrong"),
    [
        ("contains", "EUR", "It is 5eur.", "In Europe."),
        ("contains", "EUR | €", "It is €5.", "It is | $5."),
        ("lacks", "very", "Every day.", "Very nice."),
        ("starts_with", "Hi", "**Hi** Al", "Oh, hi"),
        ("ends_with", "Bye, Al", "So.\n*Bye, Al.*", "Bye, Al. Or not."),
        ("max_words", "3", "It's - so - good.", "这是四字"),
        ("min_words", "2", "Two words", "One ..."),
        ("max_sentences", "2", "It is 3.5 km. Go!", "Go. Now. Run."),
        ("max_lines", "2", "a\n\nb", "a\nb\nc"),
        ("list", "", "1. a\n2. b", "a - b - c"),
        ("no_list", "", "a - b", "- a"),
        ("no_emoji", "", "© 2 #", "Fine 🙂"),
    ],
)
def test_the_menu(kind, value, right, wrong):
    assert [has_form(Form(kind=kind, value=value), each) for each in (right, wrong)] == [True, False]
