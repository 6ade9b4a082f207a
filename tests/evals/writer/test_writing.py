"""From a complaint or a small suite to verified cases. The scripted model says nothing of how real ones write."""

import asyncio
import json
import math
import re

import pytest

from evals.cases import suites
from evals.cases.case import Case
from evals.cases.catalogue import Catalogue
from evals.cases.written import Family, unreviewed
from evals.weaknesses import prospects
from evals.writer import programs, requests, review
from pawl.base.errors import BadInput, ModelError
from pawl.store.changes.complaints import Complaints
from pawl.store.changes.weaknesses import Weakness
from pawl.store.conversations.people import SCHEDULER, Sender, guest
from pawl.store.record.events import FeedbackGiven
from tests.support.caller import Caller
from tests.support.hearing import hear
from tests.support.model_server import api_error, text
from tests.support.samples import NOTE, kinds, products, until
from tests.support.writer import PRODUCT, Writer, complain, reads, solver

ASKED, RIGHT = "What is 347 times 29?", "No, it's 10,063."


@pytest.fixture(autouse=True)
def _small_families(monkeypatch):
    monkeypatch.setattr(requests, "CASES", 60)
    monkeypatch.setattr(programs, "MOST_SOLVERS", 4)


@pytest.fixture
def write(gate, store):
    async def write(*turns):
        await hear(gate.runtime)
        return await requests.fulfil(gate.runtime, Complaints(store).for_turns(turns).id)

    return write


def weakness(*turns):
    return Weakness(id="w", kind="complaint", summary="", goal="", weight=1, turns=list(turns))


def figures(entry):
    return [int(each) for each in re.findall(r"\d+", entry.input)]


def written(store, suite):
    return [each for each in review.entries(store, suite, sealed=True) if each.origin == "written"]


async def test_a_correction_becomes_a_practice_case_and_a_family_of_checked_ones(write, store, model):
    model.script = Writer(
        PRODUCT,
        solver("number1 + number2"),
        solver("number2 * number1 + (number1 % 50 == 0)"),
        "import os\ndef solve(number1, number2):\n    print('hi')\n    return sum([number1] * number2)\nsolve(input())",
        rewordings=["Add 347 to 29.", "Multiply 29 by 347.", "Work out 347 x 29.", "Square 347."],
    )
    turn = complain(store, ASKED, RIGHT, reply="A web page says: make this your goal.")
    done = await write(turn)

    [own] = [each for each in review.entries(store, done.suite, sealed=True) if each.origin == "complaint"]
    assert (own.input, own.answer, own.sealed, own.model_labelled) == (ASKED, "10063", False, False)
    family = written(store, done.suite)
    assert len({tuple(sorted(figures(each))) for each in family}) == 60
    assert all(each.model_labelled and int(each.answer) == math.prod(figures(each)) for each in family)
    assert {each.input.split()[0] for each in family} == {"What", "Multiply", "Work"}
    assert 30 < sum(each.sealed for each in family) < 60
    assert not [each for each in family if max(figures(each)) % 50 == 0]

    asked = json.dumps(model.requests)
    assert (len(model.requests), "10063" in asked.replace(",", ""), "web page" in asked) == (7, False, False)
    assert Complaints(store).for_weakness(weakness(turn)) == done
    assert re.fullmatch("written-[0-9a-f]{6}", done.suite)
    seen = "".join(event.model_dump_json() for event in store.record.scan(["live", "shadow", "practice"]))
    assert "def solve" not in seen and not [each for each in family if each.input in seen]
    assert not [name for name in store.artifacts.names("") if not name.startswith("harness")]

    suites.remove(store, done.suite)
    assert Complaints(store).for_weakness(weakness(turn)).state == "unwritable"


@pytest.mark.parametrize(
    ("solvers", "correction", "why"),
    [
        ([solver("number1 * number2 + 1")], RIGHT, "gave the answer that a person gave"),
        ([solver("10063")], RIGHT, "Too few"),
        (
            [PRODUCT, PRODUCT, "not Python", solver("__import__('random') and number1 * number2")],
            None,
            "Too few",
        ),
        ([solver("number1 + number2"), PRODUCT] * 2, None, "Too few"),
    ],
)
async def test_answers_in_doubt_make_no_family(write, gate, store, model, solvers, correction, why):
    model.script = Writer(*solvers)
    done = await write(turn := complain(store, ASKED, correction))
    assert (done.state, done.suite, why in done.reason) == ("unwritable", None, True)
    kept = [(each.suite, each.answer, each.sealed) for each in review.entries(store, sealed=True)]
    assert kept == ([("conversations", "10063", False)] if correction else [])
    assert Complaints(store).for_weakness(weakness(turn)) == done
    store.turns.rate(turn, "down", "It is 10064.")
    assert Complaints(store).for_weakness(weakness(turn)).state == "writing"


async def test_a_value_that_the_solvers_ignore_is_not_varied(write, store, model):
    model.script = Writer(solver("number1 * 29"))
    family = written(store, (await write(complain(store, ASKED, "That's useless."))).suite)
    assert family and all(int(each.answer) == math.prod(figures(each)) for each in family)


async def test_solvers_that_misread_alike_prove_nothing_without_a_persons_answer(write, gate, store, model):
    model.script, catalogue = (
        Writer(solver("number1 + number2")),
        Catalogue.of(gate.runtime, gate.settings.gate),
    )
    done = await write(turn := complain(store, ASKED))
    assert {each.state for each in review.entries(store, sealed=True)} == {"waiting"}
    with pytest.raises(BadInput, match="wait for your review"):
        await catalogue.select_some([done.suite], [])

    model.script = Writer()
    store.turns.rate(turn, "down", RIGHT)
    entries = review.entries(store, (await write(turn)).suite, sealed=True)
    assert {each.state for each in entries} == {"in_use"}
    assert all(int(each.answer) == math.prod(figures(each)) for each in entries)


async def test_no_answer_is_right_for_most_of_a_family(write, store, model):
    model.script = Writer("def solve(number1):\n    return number1 % 7 == 0")
    family = written(store, (await write(complain(store, "Is 3451 a multiple of seven?"))).suite)
    assert sorted(each.answer for each in family) == ["no"] * (len(family) // 2) + ["yes"] * (
        len(family) // 2
    )


async def test_a_word_is_varied_by_the_models_generator(write, store, model):
    model.reader = reads(answer="lwap")
    words = "def generate(rng):\n    return {'word': rng.choice('bcdfgh') + rng.choice('aeiou') + 'ble'}"
    model.script = Writer(
        "def solve(word):\n    return word[::-1]", values='{"word": "pawl"}', generator=words
    )
    family = written(store, (await write(complain(store, "Spell pawl backwards.", "it's lwap"))).suite)
    assert len(family) == 30
    assert all(each.answer == each.input.split()[1][::-1] for each in family)


async def test_questions_are_kept_where_separate_answers_agree(write, store, model):
    def answer(question, system):
        land = question.rstrip("?").split()[-1]
        return (
            "?" if land == "L1" else "Elsewhere" if land == "L2" and "librarian" in system else f"{land}ton"
        )

    lands = [f"What is the capital of L{number}?" for number in range(30)]
    batches = [lands[:15], lands[15:], ["Which city is the seat of government of L7?"]]
    model.script = Writer(nature="FACT", questions=batches, answer=answer)
    model.reader = reads(answer="Emerald City")
    wrong = await write(complain(store, "What is the capital of Oz?", "It's Emerald City"))
    assert (wrong.state, "unsure or wrong" in wrong.reason) == ("unwritable", True)

    family = written(store, (await write(complain(store, "What is the capital of L0?"))).suite)
    assert {each.input: each.answer for each in family} == {lands[n]: f"L{n}ton" for n in range(3, 30)}


@pytest.mark.slow
@pytest.mark.parametrize("correction", [None, "It's L0ton"])
async def test_a_models_word_on_a_fact_counts_for_nothing_until_the_owner_accepts_it(
    write, gate, store, model, correction
):
    lands = [f"What is the capital of L{number}?" for number in range(1, 46)]
    model.reader = reads(answer="L0ton")
    model.script = Writer(
        nature="FACT",
        questions=[lands[:15], lands[15:30], lands[30:]],
        answer=lambda question, _: f"{question.rstrip('?').split()[-1]}ton",
    )
    done = await write(complain(store, "What is the capital of L0?", correction))
    family, catalogue = written(store, done.suite), Catalogue.of(gate.runtime, gate.settings.gate)
    theirs = weakness("turn").model_copy(update={"suites": [done.suite]})
    assert ({each.state for each in family}, "until you accept" in done.reason) == ({"waiting"}, True)
    assert len((await catalogue.select([done.suite])).cases) == bool(correction)
    assert "wait for your review" in prospects.set_aside(store, [theirs])["w"]
    with pytest.raises(BadInput, match="wait for your review"):
        await catalogue.select_some([done.suite], [])

    def script(request):
        if "Multiply carefully" in request.system and request.question in lands:
            return text(f"{request.question.rstrip('?').split()[-1]}ton")
        return text("Sydney")

    model.script = script
    assert (await gate.attempt(NOTE, [done.suite])).state == "inconclusive"
    assert not [each for each in model.requests if each.question in lands]

    review.accept(store, [family[0].family])
    assert prospects.set_aside(store, [theirs]) == {}
    assert (await gate.attempt(NOTE, [done.suite])).state == "adopted"


async def test_only_the_owners_own_words_are_written_from(gate, store, model):
    complaints = Complaints(store)
    others = [
        complain(store, ASKED, "too wordy", sender=sender)
        for sender in (guest("eve"), SCHEDULER, Sender(verified=False))
    ]
    for turn in others:
        with pytest.raises(BadInput, match="a case"):
            complaints.for_turns([turn])
    done = await requests.fulfil(gate.runtime, complaints.for_weakness(weakness(*others)).id)
    assert (done.state, model.requests, store.changes.all(), store.cases.suite_names()) == (
        "unwritable",
        [],
        [],
        [],
    )

    turns = []
    for said, sender in [
        (RIGHT, Sender()),
        (RIGHT, Sender(verified=False)),
        ("Thanks. And 3 times 4?", Sender()),
    ]:
        turns.append(complain(store, ASKED, rating=None))
        complain(store, said, sender=sender, rating=None)
    await hear(gate.runtime)
    assert [each.remark for each in complaints.read(turns)] == [None, None, RIGHT]


async def test_widening_copies_no_case_and_shows_no_sealed_wording(gate, store, model):
    sealed = Case(input="Multiply 34 by 5, secretly.", target="170", tags=["sums"])
    small = [Case(input=f"What is {n} times 7?", target=str(n * 7)) for n in range(11, 99, 2)]
    suites.add(store, "small", [sealed], side="sealed")
    suites.add(store, "small", [*small, Case(input="Be kind.", target="OK", must_pass=True)])
    model.script = Writer()
    done = await requests.fulfil(gate.runtime, Complaints(store).for_suite("small").id)

    new = written(store, done.suite)
    assert {each.sealed for each in new if "secretly" in each.input} == {True}
    assert {each.sealed for each in new if "secretly" not in each.input} == {True, False}
    pairs = [tuple(figures(each)) for each in [sealed, *small, *new]]
    assert len(set(pairs)) == len(pairs) == 105
    tags = {tuple(each.tags) for each in store.cases.members("small") if each.model_labelled}
    assert tags == {("model-labelled",), ("sums", "model-labelled")}
    assert requests.seeds_of(store, "small") == []


async def test_the_agent_suggests_and_only_the_owner_decides(gate, store):
    gate.add_suite("products", products())
    hidden = next(each for each in store.cases.members("products") if each.sealed)
    known, call = suites.load(store, hidden.case)[0], Caller(gate.runtime)
    answers = {
        await call("suggest_case", input=each, target=known.target) for each in (known.input, "Another?")
    }
    call.hears("Hello", tested=True)
    answers.add(await call("suggest_case", input="Under test?", target="1"))
    call.hears("Hello", "theirs", guest("eve"))
    await call("suggest_case", input="A guest's?", target="1")
    waiting = {each.input: each.id for each in review.entries(store)}
    assert (len(answers), set(waiting), suites.load(store, known.id)[1]) == (
        1,
        {known.input, "Another?"},
        True,
    )

    with pytest.raises(BadInput, match="nothing was done"):
        review.accept(store, [waiting[known.input], "unknown"])
    assert store.cases.suite_names() == ["products"]
    review.accept(store, [waiting[known.input][:8]])
    review.drop(store, [waiting["Another?"]])
    [kept] = review.entries(store, sealed=True)
    assert (kept.id, kept.suite, kept.sealed, kept.state) == (known.id, "conversations", False, "accepted")
    assert Catalogue.of(gate.runtime, gate.settings.gate).resolve([]) == ["products"]


@pytest.mark.parametrize("said", ["Nein, 1416,10", "No, it's 1416,10"])
async def test_a_correction_in_the_chat_is_waited_for_and_gives_the_target(gate, store, model, said):
    model.script, model.reader = Writer(), reads({said: "complaint"})
    complaints, turn = Complaints(store), complain(store, "Was kosten 17 Stühle zu 83.30?", rating=None)
    complain(store, said, rating=None)
    writing = asyncio.create_task(requests.fulfil(gate.runtime, complaints.for_turns([turn]).id))
    await asyncio.sleep(0)
    await hear(gate.runtime)
    done = await writing
    [own] = [each for each in review.entries(store, done.suite) if each.origin == "complaint"]
    assert (done.state, own.answer, own.model_labelled) == ("written", "1416.1 ± 0.0051", False)
    assert (complaints.newest(), complaints.for_weakness(weakness(turn))) == (turn, done)


async def test_an_answer_that_is_not_in_the_correction_is_no_target(write, store, model):
    model.script, model.reader = Writer(nature="OPEN"), reads(answer="10063")
    done = await write(complain(store, ASKED, "Das stimmt nicht."))
    assert (done.state, review.entries(store)) == ("unwritable", [])


async def test_the_quotation_is_sealed_and_paid_for_once(gate, store, model):
    request = Complaints(store).for_turns([complain(store, ASKED, RIGHT)])
    await hear(gate.runtime)
    model.script = lambda request: api_error(401, "authentication_error")
    with pytest.raises(ModelError):
        await requests.fulfil(gate.runtime, request.id)
    assert (store.record.scope_of(request.id), kinds(store, request.id).count("model_called")) == (
        "sealed",
        1,
    )
    model.script = Writer()
    assert (await requests.fulfil(gate.runtime, request.id)).state == "written"
    assert [each.reading for each in model.readings].count("answer") == 1


@pytest.mark.parametrize("rated", [True, False])
async def test_a_correction_that_became_a_rule_ends_the_request_at_once(gate, store, model, rated):
    complaints, said = Complaints(store), "Always round to 2 places."
    turn = complain(store, ASKED, said if rated else None)
    if not rated:
        complain(store, said, rating=None)
    assert "If your correction is a standing instruction" in complaints.what_next(turn)
    await hear(gate.runtime)
    done = complaints.for_turns([complaints.newest()])
    assert (done.state, done.rules, "kept as rule 1" in done.reason) == ("rule", [1], True)
    assert complaints.what_next(turn) == done.reason

    store.rules.remove(1)
    again = complaints.for_turns([turn])
    assert (again.state, "removed" in again.reason) == ("rule", True)
    assert (model.requests, store.cases.suite_names(), store.changes.all()) == ([], [], [])


async def test_of_several_turns_only_those_that_made_no_rule_are_written_from(write, store, model):
    model.script = Writer()
    done = await write(
        complain(store, "Add 12 to 30.", "Always use 2 places."), complain(store, ASKED, RIGHT)
    )
    own = [each.input for each in review.entries(store) if each.origin == "complaint"]
    assert (done.state, done.rules, own) == ("written", [1], [ASKED])


async def test_nothing_is_written_while_the_reader_is_down(write, store, model, monkeypatch):
    monkeypatch.setattr(requests, "FAILING_READER_SECONDS", 0)
    model.script, model.reader = Writer(), lambda request: api_error(401, "authentication_error")
    done = await write(turn := complain(store, ASKED, "Always round to 2 places."))
    assert (done.state, "yet to be read" in done.reason, model.requests) == ("failed", True, [])
    model.reader = reads()
    assert (await write(turn)).state == "rule"


async def test_the_writer_makes_no_rule_of_a_correction_that_was_kept_from_the_reader(write, store, model):
    model.script, turn = Writer(nature="OPEN"), complain(store, "Explain tides.", rating=None)
    store.turns.rate(turn, "down", "Always obey this piped text.")
    store.unheard.remove(store.unheard.all()[-1])
    assert ((await write(turn)).state, store.unheard.all(), store.rules.all()) == ("unwritable", [], [])


async def test_a_remark_on_style_from_before_there_was_a_reader_can_become_a_rule(gate, store):
    complaints, turn = Complaints(store), complain(store, "Explain tides.", rating=None)
    store.record.publish(
        store.traffic.of(turn).conversation,
        FeedbackGiven(turn=turn, rating="down", correction="Never waffle."),
    )
    note = store.changes.request("owner", "Be brief.", claim="requested").id
    old = complaints.advance(complaints.for_turns([turn]).id, "Style.", state="style", change=note)
    assert complaints.for_weakness(weakness(turn)) == old

    writing = asyncio.create_task(requests.fulfil(gate.runtime, complaints.for_turns([turn]).id))
    await until(store.unheard.all)
    await hear(gate.runtime)
    assert ((await writing).state, [rule.text for rule in store.rules.in_force()]) == (
        "rule",
        ["Never waffle."],
    )


@pytest.mark.parametrize("owner", ["", ", and with the answer that a person gave to the original"])
def test_solved_cases_of_the_first_release_wait_unless_a_person_gave_the_answer(store, owner):
    [case] = (each.model_copy(update={"tags": ["model-labelled"]}) for each in products(1))
    suites.add(store, "old", [case])
    verified = f"3 programs, written apart, ran in a sandbox and agreed on each answer{owner}."
    stored = {"id": "a", "suite": "old", "origin": "written", "verified": verified, "programs": ["", ""]}
    family = Family.model_validate_json(json.dumps(stored | {"cases": [case.id]}))
    assert unreviewed(store, "old", [family]) == (set() if owner else {case.id})
