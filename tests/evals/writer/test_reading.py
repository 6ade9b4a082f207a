"""Values in a request, and answers in a correction."""

import re

import pytest

from evals.cases.case import Case
from evals.writer.asking import target_in
from evals.writer.drafts import Situation, Taken
from evals.writer.labels import case_for
from evals.writer.templates import Template


@pytest.mark.parametrize(
    ("request_", "named", "draw", "filled"),
    [
        ("15% of $1,284.50, or 115?", {"a": 15, "b": 1284.5}, {"a": 7, "b": 15}, "7% of $15, or 115?"),
        (
            "17 Stühle zu 83,30 am 2021-03-17",
            {"n": 17, "p": 83.3},
            {"n": 4, "p": 1.5},
            "4 Stühle zu 1,5 am 2021-03-17",
        ),
        ("Count r in {rare}.", {"a": "r", "b": "rare"}, {"a": "\\1", "b": "r"}, "Count \\1 in {r}."),
        ("把12kg加上4, 18, 7", {"w": 12, "x": [4, 18, 7]}, {"w": 3, "x": [1, 2]}, "把3kg加上1, 2"),
    ],
)
def test_values_are_replaced_whole_and_in_one_pass(request_, named, draw, filled):
    template = Template.of(Situation(request_), {**named, "invented": 999, "class": None})
    assert (template.values, template.filled(request_, draw).request) == (named, filled)


def test_a_drawn_value_of_another_kind_or_format_is_dropped():
    template = Template.of(Situation("2 days after 4 May 2020?"), {"days": 2, "day": "4 May 2020"})
    assert template.fitted({"days": 9, "day": "30 June 1999"}) == {"days": 9, "day": "30 June 1999"}
    for drawn in ({"days": 9, "day": "1999-06-30"}, {"days": "9", "day": "3 May 1999"}, {"days": 9}, [9]):
        assert template.fitted(drawn) is None


def test_a_drawn_table_has_the_header_of_the_owners():
    template = Template.of(Situation("Add it up.", files={"a.csv": "fruit,count\npear,4"}), {})
    for text in ("fig,2", "fruit,count\nfig,2"):
        assert template.fitted({"file1": text}) == {"file1": "fruit,count\nfig,2"}


def test_a_rewording_has_just_the_same_values():
    template = Template.of(
        Situation("Days from 2019-03-04 to 2021-03-03?"), {"a": "2019-03-04", "b": "2021-03-03"}
    )
    assert template.is_rewording("On 2021-03-03, how long ago was 2019-03-04?")
    assert not template.is_rewording("Days since 2019-03-04?")
    assert not template.is_rewording("From 2019-03-04 to 2021-03-03 is 730 days.")


@pytest.mark.parametrize(
    ("remark", "target"),
    [
        ("Nein, [1416,10]", "1416.10"),
        ("[Nein, 1416,10]", "1416.10"),
        ("[No, it's 1416,10]", "1416.10"),
        ("Nein, [1416],10", "1416.10"),
        ("It is [1,694 days], not 1693.", "1694"),
        ("[3.267,04 EUR]", "3267.04"),
        ("[EUR 3,267.04]", "3267.04"),
        ("Non, [3 267,04 €]", "3267.04"),
        ("[CHF 3'267.04]", "3267.04"),
        ("[1.234.567]", "1234567"),
        ("[12,34,567]", "1234567"),
        ("[0,125]", "0.125"),
        ("不对。是[1,694天]", "1694"),
        ("[$12.30]", "12.30"),
        ("[12kg]", "12"),
        ("[12 miles]", "12"),
        ("Wrong, -[4]", "-4"),
        ("Not 14 but [4].", "4"),
        ("It should be [March 3, 2021].", "2021-03-03"),
        ("It should be March [3], 2021.", "2021-03-03"),
        ("Nein, am [03.04.2021].", "2021-04-03"),
        ("[4/13/2021]", "2021-04-13"),
        ("[2021年3月4日]", "2021-03-04"),
        ("At [3:45 pm]", "15:45"),
        ("The answer is [New South Wales].", "New South Wales"),
        ("[K2]", "K2"),
        ("No, [1,694]", "1694"),
        ("[3/4/2021]", None),
        ("[31.02.2021]", None),
        ("[3. März]", None),
        ("[3] March", None),
        ("[2] million", "2000000"),
        ("[1,5 Mio.]", "1500000.0"),
        ("[Apollo 11]", None),
        ("[1,23,4]", None),
        ("it's [12 or 13]", None),
        ("[I cannot see how you got to that at all]", None),
    ],
)
def test_a_quoted_answer_is_a_target_only_if_it_can_be_read_in_one_way(remark, target):
    before, quoted, after = re.split(r"[][]", remark)
    assert target_in(quoted, before + quoted + after, "?", "en_GB") == target


@pytest.mark.parametrize(
    ("request_", "quoted", "target"),
    [
        ("How long was the war?", "1,694 days", "1694"),
        ("What is 6,776 over 4,0?", "1,694", "1.694"),
        ("Was kosten 20 Stühle zu 84,70?", "1.694", "1694"),
        ("A quarter of 6.7760?", "1.694", "1.694"),
    ],
)
def test_the_request_tells_a_thousand_from_a_fraction(request_, quoted, target):
    assert target_in(quoted, quoted, request_, "en") == target


def test_where_the_request_does_not_tell_the_owners_locale_does():
    assert target_in("1,694", "Nein, 1,694", "Wie viel?", "de_DE") == "1.694"


def test_an_answer_that_could_be_guessed_makes_no_case():
    assert case_for("Half of 25?", "12.5").checks[0].tolerance * 10_000 == 51
    assert case_for("In tonnes?", "0.004") is None


def test_a_near_copy_is_known_in_other_words():
    taken = Taken([Case(input="Take 7 from 1,250.", target="1243")])
    assert taken.has_values(["1250", "7"]) and not taken.has_values(["125", "7"])
