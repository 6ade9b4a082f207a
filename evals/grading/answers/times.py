"""Compares a reply with a target that is a date or a time of day."""

import contextlib
import re
from dataclasses import dataclass
from datetime import date, datetime
from typing import Self

from babel import Locale

from evals.grading.answers.figures import in_digits
from evals.grading.answers.target import Quote, Verdict, agreed
from evals.grading.answers.vocabulary import LANGUAGES

LONGEST_DATE = 60
_CLOCK = re.compile(
    r"(?<![\d:.])(?P<hour>[01]?\d|2[0-3])(?:[:.h](?P<minute>[0-5]\d)(?::00)?|(?= ?[ap]\.?m\b))(?![\d:])"
    r"(?:\s?(?P<half>[ap])\.?m\b\.?| ?(?:h|uhr)\b)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Day:
    day: date
    question: str
    locale: str

    @classmethod
    def read(cls, target: str, question: str, locale: str) -> Self | None:
        """Parse a target that is an ISO date. One in any other format may be testing that format."""
        with contextlib.suppress(ValueError):
            if str(day := date.fromisoformat(target)) == target:
                return cls(day, question, locale)
        return None

    def appears_in(self, reply: str) -> bool:
        return any(self.day.day in _integers(text) for text in in_digits(reply))

    def compare(self, quote: Quote) -> Verdict:
        found = dates(quote.text, self.locale, self.day.year)
        if not found or not _integers(quote.text) <= _integers(quote.reply):
            return "ungraded"
        if self.day not in found:
            return "wrong"
        years = {number for number in _integers(quote.reply) if number > 999}
        has_its_year = self.day.year in (years or _integers(self.question))
        given = _integers(self.question)
        only_restated = (
            {self.day.day, self.day.year} <= given <= {self.day.day, self.day.month, self.day.year}
        )
        form_may_count = only_restated and str(self.day) not in quote.text
        return "right" if found[0] == self.day and has_its_year and not form_may_count else "ungraded"


@dataclass(frozen=True)
class Clock:
    written: re.Match[str]
    question: str

    @classmethod
    def read(cls, target: str, question: str) -> Self | None:
        found = _CLOCK.fullmatch(target)
        return cls(found, question) if found and (":" in target or found["half"]) else None

    def appears_in(self, reply: str) -> bool:
        return any((_minutes(each) - _minutes(self.written)) % 720 == 0 for each in _CLOCK.finditer(reply))

    def compare(self, quote: Quote) -> Verdict:
        """Judge the time as the reply has it, since a quote may leave out "pm"."""
        found = list(_CLOCK.finditer(quote.text))
        if len(set(map(_minutes, found))) != 1:
            return "ungraded"
        if not (quote.is_just(found[0].start(), found[-1].end()) or dates(quote.text, "en")):
            return "ungraded"
        digits = found[0].group("hour", "minute")
        in_place = (each for each in _CLOCK.finditer(quote.reply) if each.group("hour", "minute") == digits)
        return agreed({self._judge(each) for each in in_place})

    def _judge(self, found: re.Match[str]) -> Verdict:
        if (apart := abs(_minutes(found) - _minutes(self.written))) == 0:
            repeats = [each[0] for each in _CLOCK.finditer(self.question)] == [found[0]]
            return "ungraded" if repeats and found[0] != self.written[0] else "right"
        return (
            "ungraded" if apart == 720 and any(map(_may_be_either_half, (found, self.written))) else "wrong"
        )


def clock_in(text: str) -> str | None:
    """The time that the whole text is, as 15:45."""
    found = Clock.read(text, "")
    return "{:02}:{:02}".format(*divmod(_minutes(found.written), 60)) if found else None


def dates(text: str, locale: str, year: int | None = None) -> list[date]:
    """The dates that the whole text can be, the locale's day and month order first. `year` is the default year."""
    if len(text) > LONGEST_DATE or not re.search(r"\d" if year else r"\d{4}", text) or _CLOCK.fullmatch(text):
        return []
    if re.match(r"\d{4}-\d\d-\d\d", text):
        with contextlib.suppress(ValueError):
            return [datetime.fromisoformat(text).date()]
    return _parsed(text, locale, year)


def _parsed(text: str, locale: str, year: int | None) -> list[date]:
    from dateparser.date import DateDataParser  # Slow to import.

    pattern = Locale.parse(locale).date_formats["short"].pattern
    orders = ["MDY", "DMY"] if pattern.startswith("M") else ["DMY", "MDY"]
    if re.match(r"\d{4}\D", text):
        orders = ["YMD"]
    elif re.fullmatch(r"\d\d?\.\d\d?\.\d+", text):  # No country puts the month first with points.
        orders = ["DMY"]
    settings = {
        "PARSERS": ["absolute-time"],
        "REQUIRE_PARTS": ["day", "month"] if year else ["day", "month", "year"],
        "RELATIVE_BASE": datetime.combine(date(year or 2000, 1, 1), datetime.min.time()),
    }
    parsers = (DateDataParser(list(LANGUAGES), settings={**settings, "DATE_ORDER": each}) for each in orders)
    found = (parser.get_date_data(text).date_obj for parser in parsers)
    return list(dict.fromkeys(each.date() for each in found if each))


def _integers(text: str) -> set[int]:
    return {int(each) for each in re.findall(r"(?<!\d)\d{1,4}(?!\d)", text)}


def _minutes(clock: re.Match[str]) -> int:
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] in "pP")
    return 60 * hour + int(clock["minute"] or 0)


def _may_be_either_half(clock: re.Match[str]) -> bool:
    return not clock["half"] and not clock["hour"].startswith("0") and int(clock["hour"]) <= 12
