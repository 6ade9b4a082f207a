"""Values in a request, and answers in a correction."""

import re
from datetime import date
from random import Random

import pytest

from evals.cases.case import Case
from evals.writer.drafts import Taken
from evals.writer.labels import case_for
from evals.writer.targets import target_in
from evals.writer.values import Template


@pytest.mark.parametrize(
    ("request_", "shape"),
    [
        ("Days from 2019-03-04 to March 3rd, 2021?", "days from {date1} to {date2}?"),
        (
            "What is 15% of $1,284.50, to 2 decimal places?",
            "what is {number1}% of ${number2}, to 2 decimal places?",
        ),
        ("The median of 4, 18, 7, 22, 9.", "the median of {numbers1}."),
        (
            "It is 3:45 pm on Monday. And in 90 minutes?",
            "it is {time1} on {text1}. and in {number1} minutes?",
        ),
        (
            "Count the letter 'r' in K2, v1.2.3 and 1 mile",
            "count the letter '{text1}' in k2, v1.2.3 and 1 mile",
        ),
        ("The 21st prime after 1998, on 4 Sep 2020", "the {number1} prime after {year1}, on {date1}"),
        ("Is {this} 2021-02-31 or 12kg?", "is {this} 2021-02-31 or {number1}kg?"),
    ],
)
def test_drawn_values_are_written_as_the_owner_wrote_theirs(request_, shape):
    template, rng = Template.of(request_), Random(1)
    assert (template.shape, template.wording.filled(template.original)) == (shape, request_)
    for _ in range(50):
        draw = template.draw(rng, range(len(template.slots)))
        assert Template.of(template.wording.filled(draw)).original == draw


def test_an_end_still_follows_its_start():
    template, rng = Template.of("Until 2024-05-09, from 2024-05-01, take 7 from 31."), Random(1)
    draws = {template.draw(rng, range(4)) for _ in range(100)}
    assert len(draws) == 100
    assert all(end > start and small < large for end, start, small, large in draws)


def test_a_comparison_goes_both_ways():
    template, rng = Template.of("Which is larger, 9.11 or 9.9?"), Random(1)
    assert {one < other for one, other in (template.draw(rng, range(2)) for _ in range(30))} == {True, False}


def test_a_rewording_has_just_the_same_values():
    template = Template.of("Days from 2019-03-04 to 2021-03-03?")
    wording = template.reworded("On 3 March 2021, how long ago was 2019-03-04?")
    assert (
        wording.filled((date(2000, 1, 2), date(2001, 5, 6))) == "On 6 May 2001, how long ago was 2000-01-02?"
    )
    assert template.reworded("Days since 2019-03-04?") is None
    assert template.reworded("From 2019-03-04 to 2021-03-03 is 730 days.") is None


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


def test_a_near_copy_is_known_in_other_words_and_formats():
    taken = Taken([Case(input="On 3 March 2021, how long ago was 4 Mar 2019?", target="730")])
    assert taken.has_values((date(2019, 3, 4), date(2021, 3, 3)))
    assert not taken.has_values((date(2019, 3, 5), date(2021, 3, 3)))
