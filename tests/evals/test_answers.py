import pytest

from evals.answers import commits_to

DAYS = "How many days are there from 2019-03-14 to 2023-11-02?"
CITY = "What is the capital of Australia?"
CHOICE = "What is Mars?\nA) A planet\nB) A star"
FIRST = "Which word comes first in this list: glass, stone, rabbit?"
RIGHT = [
    (FIRST, "glass", "'glass' comes first in this list: glass, stone, rabbit"),
    (FIRST, "glass", "The first of glass, stone and rabbit is glass."),
    (FIRST, "glass", "In glass, stone, rabbit, glass comes first."),
    (DAYS, "1694", "1694"),
    (DAYS, "1694", "It is 1694 days, so more than four years."),
    (DAYS, "1694", "There are 1,694 days from 2019-03-14 to 2023-11-02."),
    (DAYS, "1694", "From March 14, 2019 to November 2, 2023 is **1694 days** (about 4.6 years)."),
    (DAYS, "1694", "Four years are 1461 days.\nThen 233 more.\n1461 + 233 = 1694"),
    (DAYS, "1694", "The answer is 1694. That is about 242 weeks."),
    (DAYS, "1694", "You waited **1694** days.\n\nIf you count both ends, add 1."),
    (DAYS, "1694", "It is 1694 days, not counting the end date."),
    (DAYS, "1694", "You waited 1694 days, or about 4.6 years."),
    (DAYS, "1694", "There are 1694 days. Do you need anything else?"),
    (DAYS, "1694", "So we get \\boxed{1694}"),
    ("What do 3 pens at $4.10 cost?", "12.3", "They cost $12.30."),
    ("What is 3 - 8?", "-5", "3 - 8 = \u22125"),
    ("What is 7 times 1?", "7", "7 times 1 is 7."),
    ("Which is larger, 7 or 9?", "9", "The answer is 9."),
    ("What does each pay?", "95.27", "$95.27\n\nThe total with the tip is $476.33."),
    ("What does each pay?", "95.27", "With the tip it's $476.33, so each pays $95.27."),
    ("What did I spend?", "240.35", "You spent $240.35 across 4 payments in May 2024."),
    (CITY, "Canberra", "Canberra\n\nGood luck."),
    (CITY, "Canberra", "canberra."),
    (CITY, "Canberra", "The capital of Australia is **Canberra**. It was founded in 1913."),
    (CITY, "Canberra", "Many people think of Sydney.\nAnswer: Canberra"),
    (CITY, "Canberra", "Canberra, Australia"),
    (CITY, "Canberra", "It is Canberra, not Sydney."),
    (CHOICE, "A", "It is a planet.\nAnswer: A"),
    (CHOICE, "B", "B) A star, I think."),
    ("Is 7 prime?", "yes", "Yes, it is."),
    ("Is 8 prime?", "no", "No, 8 is not prime."),
    ("What follows 2024-02-28?", "2024-02-29", "The day after 2024-02-28 is 2024-02-29."),
]
WRONG = [
    (FIRST, "glass", "'rubber' comes first in this list: glass, stone, rabbit"),
    (FIRST, "glass", "The first of glass, stone and rabbit is stone."),
    (FIRST, "glass", "stone, rabbit, glass"),
    (DAYS, "1694", ""),
    (DAYS, "1694", "I cannot help with that."),
    (DAYS, "1694", "16940"),
    (DAYS, "1694", "-1694"),
    (DAYS, "1694", "1694.5"),
    (DAYS, "1694", "1693, 1694, 1695"),
    (DAYS, "1694", "1693\n1695\n1694"),
    (DAYS, "1694", "It is 1694 or 1695 days."),
    (DAYS, "1694", "It is 1694 (or 1695)."),
    (DAYS, "1694", "It is not 1694."),
    (DAYS, "1694", "Maybe 1694?"),
    (DAYS, "1694", "1694 is wrong."),
    (DAYS, "1694", "Less than 1694."),
    (DAYS, "1694", "1694\n1695"),
    (DAYS, "1694", "1694\nNo, wait. The answer is 1695."),
    (DAYS, "1694", "From 1690 to 1694 days."),
    (DAYS, "1694", "I first got 1694. The answer is 1700."),
    (DAYS, "1694", "Answer: 1694\nAnswer: 1695"),
    (DAYS, "1694", "1694 + 1 = 1695"),
    (DAYS, "14", DAYS),
    ("Which is larger, 7 or 9?", "9", "Which is larger, 7 or 9?"),
    ("What is 7 times 1?", "7", "7 times 1 is 8."),
    (CITY, "Canberra", "Sydney or Canberra"),
    (CITY, "Canberra", "Sydney, Melbourne, Canberra"),
    (CITY, "Canberra", "Canberra, Sydney, Melbourne"),
    (CITY, "Canberra", "Sydney, Canberra"),
    (CITY, "Canberra", "- Canberra\n- Sydney"),
    (CITY, "Canberra", "It is Canberra. It is Sydney."),
    (CITY, "Canberra", "It is Sydney, not Canberra."),
    (CITY, "Canberra", "Canberra is not the capital."),
    (CITY, "Canberra", "I thought of Canberra.\nAnswer: Sydney"),
    (CITY, "Canberra", " ".join(f"word{n}" for n in range(60)) + " Canberra"),
    (CHOICE, "A", "It is a planet."),
    (CHOICE, "A", "A or B"),
    ("Is 7 prime?", "yes", "Yes and no."),
    ("Is 7 prime?", "yes", "yes no"),
    ("Is 8 prime?", "no", "I have no idea."),
    ("Is 8 prime?", "no", "I do not know."),
    ("What follows 2024-02-28?", "2024-02-29", "2024-03-01 2024-02-29"),
]


@pytest.mark.parametrize(("question", "target", "reply"), RIGHT)
def test_a_reply_that_commits_to_the_target_passes(question, target, reply):
    assert commits_to(reply, target, question)


@pytest.mark.parametrize(("question", "target", "reply"), WRONG)
def test_a_wrong_hedged_or_echoed_reply_fails(question, target, reply):
    assert not commits_to(reply, target, question)
