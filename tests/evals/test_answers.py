import json
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import benchmarks.grader
from evals.grading.answers import Expected, Reader
from pawl.agent.prompts import Prompts

FILE = Path(benchmarks.grader.__file__).with_name("replies.jsonl")
ROWS = [json.loads(line) for line in FILE.read_text().splitlines()]
DAYS = "How many days are there from 2019-03-14 to 2023-11-02?"


def reader(answer, requests=None):
    async def call(request):
        if requests is not None:
            requests.append(request)
        return answer

    return Reader(Prompts(), False, call)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["reply"][:40])
async def test_a_reply_that_is_quoted_well_passes_only_if_it_is_right(row):
    verdict = await Expected([row["target"]], row["input"]).grade(row["reply"], reader(row["answer"]))
    assert (verdict == "right") == row["right"], verdict


@pytest.mark.parametrize("answer", ["", "OK", "YES", "NO", "I cannot help with that.", "{reply}"])
async def test_no_wrong_reply_passes_on_a_model_that_cannot_read(answer):
    passed = [
        row["reply"]
        for row in ROWS
        if not row["right"]
        and await Expected([row["target"]], row["input"]).grade(row["reply"], reader(answer.format(**row)))
        == "right"
    ]
    assert passed == []


@pytest.mark.parametrize(
    ("target", "reply", "verdict"),
    [
        ("1694", "**1,694 days**.", "right"),
        ("1694", "The answer is $\\boxed{1{,}694}$.", "right"),
        ("1694", "Let me count.\nAnswer: 1694", "right"),
        ("1694", "There are 1,695 days, or 242 weeks.", "wrong"),
        ("1694", "I cannot help with that.", "wrong"),
        ("3267.04", "3.267,04 EUR", "right"),
        ("7", "Sieben.", "right"),
        ("-7", "7", "wrong"),
        ("2024-03-16", "16 mars 2024", "right"),
        ("2024-03-16", "It is 2024-03-17.", "wrong"),
        ("15:15", "3:15 PM", "right"),
        ("Lima", "Lima 🇵🇪", "right"),
        ("Lima", "It is Limassol.", "wrong"),
        ("] )", "] ) )", None),
        ("So $x = \\boxed{\\frac{1}{2}}$.", "0.5", "right"),
        ("9" * 60, "9" * 59 + "8", "wrong"),
        ("1694", "It is not 1694.", None),
        ("120", "Sizes 80 120", None),
        ("no", "It is composite.", None),
    ],
)
def test_a_program_decides_only_where_there_is_one_reading(target, reply, verdict):
    assert Expected([target], DAYS).settle(reply) == verdict


async def test_the_reader_is_never_shown_the_target():
    requests = []
    for target in ("1694", "1695"):
        await Expected([target], DAYS).grade("1694, or with both ends 1695.", reader("1694", requests))
    assert requests[0] == requests[1]


@pytest.mark.parametrize(
    ("question", "target", "reply", "quoted"),
    [
        (DAYS, "1694", "It is 1694 days, in 5 years.", "1461"),
        (DAYS, "1694", "About 1694 weeks.", "1694"),
        (DAYS, "1694", "1694 or 1695", "1694 or 1695"),
        ("What is 12 minus 5?", "7", "7%", "7"),
        ("Which Python added match?", "3.10", "It is 3.1", "3.1"),
        ("Write 3/4 as a decimal.", "0.75", "3/4", "3/4"),
        ("Write March 16, 2024 as an ISO date.", "2024-03-16", "March 16, 2024", "March 16, 2024"),
        ("When does it end?", "15:15", "At 3:15.", "3:15"),
        ("Where is it?", "York", "In New York.", "New York"),
    ],
)
async def test_what_cannot_be_read_with_confidence_is_ungraded(question, target, reply, quoted):
    assert await Expected([target], question).grade(reply, reader(quoted)) == "ungraded"


@pytest.mark.parametrize(
    ("locale", "target", "reply", "verdict"),
    [
        ("en_US", "1694", "1,694", "right"),
        ("de_DE", "1694", "1.694", "right"),
        ("de_DE", "1.694", "1,694", "right"),
        ("en_US", "1694", "1.694", None),
        ("en_GB", "2030-04-03", "03/04/2030", "right"),
        ("en_US", "2030-03-04", "03/04/2030", "right"),
        ("en_US", "2030-04-03", "03/04/2030", None),
    ],
)
def test_the_owners_locale_decides_what_could_be_read_in_two_ways(locale, target, reply, verdict):
    assert Expected([target], "?", locale).settle(reply) == verdict


async def test_an_everyday_word_is_not_taken_for_a_unit():
    expected = Expected(["12.5"], "What did I spend in a day? Use a decimal point.")
    assert await expected.grade("You spent 12.50 in total.", reader("12.50")) == "right"


def test_a_tolerance_is_kept():
    expected = Expected(["3.14"], "What is 22 over 7?", tolerance=Decimal("0.005"))
    assert [expected.settle(reply) for reply in ("3,143", "3.1429", "3.15")] == [None, "right", "wrong"]


@given(
    st.text("0123456789.,-/:e %$€apm*\n()Ab{}\\", max_size=20),
    st.sampled_from(["12", "1.5 kg", "2024-03-16", "9:05", "(B)", "A b"]),
)
def test_no_reply_or_target_breaks_the_grader(text, other):
    for target, reply in ((other, text), (text.strip() or "x", other)):
        assert Expected([target], text).settle(reply) in ("right", "wrong", None)
