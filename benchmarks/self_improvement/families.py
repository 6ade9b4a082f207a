"""The everyday families. They were written here, for kinds of request that small models are known to get wrong."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from random import Random

from evals.cases.case import Case

NUMBER = r"-?\d[\d,]*(?:\.\d+)?"
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


@dataclass(frozen=True)
class Family:
    name: str
    draw: Callable[[str], Iterator[Case]]
    """The same cases for the same seed."""
    shape: str = NUMBER
    """What any answer looks like. The vote reads replies with it."""

    def cases(self, seed: str, count: int, unlike: Iterable[Case] = ()) -> list[Case]:
        """None is a rewording of another, or of one in `unlike`."""
        taken, found = {case.facts for case in unlike}, dict[str, Case]()
        for case in itertools.islice(self.draw(f"{self.name} {seed}"), 50 * count):
            if case.facts not in taken and found.setdefault(case.facts, case) and len(found) == count:
                return list(found.values())
        raise ValueError(f"{self.name} does not have {count} different cases")


def templated(name: str, write: Callable[[Random], tuple[str, object]], shape: str = NUMBER) -> Family:
    def draw(seed: str) -> Iterator[Case]:
        rng = Random(seed)
        while True:
            question, answer = write(rng)
            yield Case(input=question, target=str(answer))

    return Family(name, draw, shape)


def _day(rng: Random) -> date:
    return date(2015, 1, 1) + timedelta(rng.randrange(5000))


def _days_between(rng: Random) -> tuple[str, object]:
    start, days = _day(rng), rng.randint(40, 1200)
    end = start + timedelta(days)
    wordings = [
        f"How many days are there from {start} to {end}?",
        f"My lease began on {start} and ended on {end}. How many days apart are those dates?",
        f"How many days after {start} is {end}?",
    ]
    return rng.choice(wordings), days


def _weekday(rng: Random) -> tuple[str, object]:
    day = _day(rng)
    wordings = [
        f"What day of the week is {day}?",
        f"The inspection is dated {day}. Which weekday is that?",
        f"Which day of the week does {day} fall on?",
    ]
    return rng.choice(wordings), WEEKDAYS[day.weekday()]


def _order_total(rng: Random) -> tuple[str, object]:
    count, cents = rng.randint(113, 989), rng.randint(1101, 9899)
    goods, price = rng.choice(["tiles", "hinges", "planks", "lamps", "sockets"]), f"${cents / 100:.2f}"
    wordings = [
        f"What do {count} {goods} cost at {price} each?",
        f"I am ordering {count} {goods} at {price} apiece. What is the total?",
        f"We sold {count} {goods} for {price} each. How much did we take?",
    ]
    return rng.choice(wordings), f"{count * cents / 100:.2f}"


def _house_style(rng: Random) -> tuple[str, object]:
    """A habit of the owner's. No model can know it: it has to be learnt from the failures."""
    day = _day(rng)
    written = f"{day.day} {day:%B %Y}"
    wordings = [
        f"Write {written} the way I file dates.",
        f"I need {written} in my filing format.",
        f"Put this date in my filing format: {written}",
    ]
    return rng.choice(wordings), f"{day:%Y.%m.%d}"


DAYS_BETWEEN = templated("days-between", _days_between)
EVERYDAY = [
    DAYS_BETWEEN,
    templated("weekday", _weekday, "|".join(WEEKDAYS)),
    templated("order-total", _order_total),
    templated("house-style", _house_style, r"\d+[./-]\d+[./-]\d+"),
]
