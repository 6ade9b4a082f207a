"""Compares a reply with a target that is a number, with or without a unit."""

import contextlib
import functools
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Self

from evals.grading.answers import vocabulary
from evals.grading.answers.figures import Figure, figures, in_digits, mark_of, shown_mark
from evals.grading.answers.target import Quote, Verdict, agreed
from evals.grading.answers.vocabulary import PERCENT, Units, dimensions

if TYPE_CHECKING:
    import pint


@dataclass(frozen=True)
class Quantity:
    written: Figure
    question: str
    locale: str
    tolerance: Fraction

    @classmethod
    def read(cls, target: str, question: str, locale: str, tolerance: Fraction) -> Self | None:
        """Parse a target that is one number, with a decimal point. One with a leading zero, such as 007, is none."""
        match figures(target):
            case [only] if (only.start, only.end) == (0, len(target)) and "." in only.readings:
                return None if re.match(r"0\d", only.digits) else cls(only, question, locale, tolerance)
        return None

    def appears_in(self, reply: str) -> bool:
        apart = re.sub(r"[, /-]", "; ", reply)  # "80 120" and "3,4" may each be two numbers.
        found = (figure for text in (*in_digits(reply), apart) for figure in figures(text))
        return any(self._equals(value, figure.units) for figure in found for value in figure.values)

    def compare(self, quote: Quote) -> Verdict:
        for text in in_digits(quote.text):
            if len(found := figures(text)) == 1 and Quote(text, "", quote.spare).is_just(
                found[0].start, found[0].end
            ):
                return self._compare_in_place(found[0], quote.reply)
        return "ungraded"

    def _compare_in_place(self, quoted: Figure, reply: str) -> Verdict:
        """Judge the figure as the reply has it, since a quote may leave out its sign, magnitude or unit."""
        for text in in_digits(reply):
            found = figures(text)
            same = [
                each
                for each in found
                if each.values & quoted.values or (each.digits == quoted.digits and quoted.factor == 1)
            ]
            if same := [each for each in same if each.units & quoted.units] or same:
                mark = shown_mark(found) or shown_mark(self._given) or mark_of(self.locale)
                return agreed({self._judge(each, mark) for each in same})
        return "ungraded"

    def _judge(self, figure: Figure, mark: str) -> Verdict:
        if not self._equals(figure.value(mark), figure.units):
            fits_otherwise = any(self._equals(value, figure.units) for value in figure.values)
            return "ungraded" if fits_otherwise else "wrong"
        if self.written.units:
            return "right"
        in_doubt = self._is_in_another_unit(figure, mark) or self._form_may_count(figure)
        return "ungraded" if in_doubt else "right"

    def _equals(self, value: Fraction, units: Units) -> bool:
        ours, wanted = self.written.units, self.written.value(".")
        if ours and units and not ours & units:
            candidates = _converted(value, units, ours)
        else:
            candidates = [value, value / 100] if PERCENT in units and not ours else [value]
        return any(abs(each - wanted) <= self.tolerance for each in candidates)

    def _is_in_another_unit(self, figure: Figure, mark: str) -> bool:
        """Whether the unit differs from the one asked for: one that the question names with no figure before it."""
        if not figure.units:
            return False
        asked = self._asked_units()
        if PERCENT in figure.units and self._equals(figure.value(mark), frozenset()):
            return bool(self._given) and PERCENT not in asked
        return bool(dimensions(asked) & dimensions(figure.units)) and not asked & figure.units

    def _form_may_count(self, figure: Figure) -> bool:
        """Whether the notation may matter: 3.1 is not version 3.10, and 3/4 does not answer "3/4 as a decimal"."""
        ours = self.written
        if (figure.digits, figure.factor) == (ours.digits, ours.factor):
            return False
        if not self._given:
            return not figure.units and re.fullmatch(re.escape(figure.digits) + "0+", ours.digits) is not None
        [first, *others] = self._given
        repeats = not others and (figure.digits, figure.factor) == (first.digits, first.factor)
        return repeats and ("," in ours.digits or first.readings.get(".") != ours.readings["."])

    @functools.cached_property
    def _given(self) -> list[Figure]:
        return figures(self.question)

    def _asked_units(self) -> Units:
        rest = self.question
        for figure in reversed(self._given):
            rest = f"{rest[: figure.start]} {rest[figure.end :]}"
        # Short words are left out, as "an" is a year in French.
        words = re.findall(r"(?<![\w'])(?:[^\W\d]{4,}|[kcm][mgl]|ft|lb|oz|min|day)(?!\w)|%", rest.casefold())
        names = vocabulary.units()
        return frozenset(
            unit for word in words for unit in names.get(word.removesuffix("age"), names.get(word, ()))
        )


def _converted(value: Fraction, units: Units, into: Units) -> list[Fraction]:
    found = []
    for source in units:
        for wanted in into:
            (dimension, _, name), (other, _, wanted_name) = source.partition("-"), wanted.partition("-")
            if dimension == other != "currency":
                with contextlib.suppress(AttributeError, TypeError):  # Pint's errors for units that it lacks.
                    amount = _registry().Quantity(value, name.replace("-", " "))
                    found.append(Fraction(amount.to(wanted_name.replace("-", " ")).magnitude))
    return found


@functools.cache
def _registry() -> "pint.UnitRegistry[Fraction]":
    import pint  # Slow to import, and seldom needed.

    return pint.UnitRegistry(non_int_type=Fraction)
