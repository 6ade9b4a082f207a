"""Finds the values in a request that can vary, and draws others of the same shape. Neither needs a model."""

import calendar
import contextlib
import re
import string
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from random import Random
from typing import Literal

Kind = Literal["date", "time", "numbers", "year", "number", "text"]
Value = date | Decimal | str | tuple[Decimal, ...]
Draw = tuple[Value, ...]
"""A value for each slot."""

MAX_SLOTS = 10
TRIES_FOR_AN_ORDER = 200

MONTHS = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in calendar.month_name[1:])
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_COMPARISON = re.compile(
    r"(?=.*\b(?:(?:larg|bigg|small|great|high|low|earli|lat|old|young)e(?:r|st)|less|first)\b)(?:is\b|.*\bor\b)",
    re.IGNORECASE | re.DOTALL,
)
"""Matches a request that compares its values. Their order is its answer, so a draw must not keep it."""
_FOUND = re.compile(
    rf"""(?<![\w.:/])(?:
      (?P<date>\d{{4}}-\d\d-\d\d | (?:{MONTHS})\ {_DAY},?\ \d{{4}} | {_DAY}\ (?:of\ )?(?:{MONTHS}),?\ \d{{4}})
    | (?P<time>(?:[01]?\d|2[0-3]):[0-5]\d(?:\ ?[ap]m)?)
    | (?P<numbers>\d{{1,9}}(?:,\ \d{{1,9}}){{3,50}})(?![.,]?\d)
    | (?P<number>(?:\d{{1,3}}(?:,\d{{3}}){{1,5}}|\d{{1,18}})(?:\.\d{{1,9}})?(?:st|nd|rd|th)?)
      (?![.,:/]?\d|\ (?:decimal|significant))
    | (?P<weekday>(?:mon|tues|wednes|thurs|fri|satur|sun)day)
    | (?<=letter\ )["']?(?P<letter>[a-z])(?![a-z])
    )(?!\d)""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class Slot:
    kind: Kind
    text: str
    """As the request has it. Every value is written in the same style."""
    value: Value
    choices: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Wording:
    """A request, cut at its values."""

    parts: tuple[str | tuple[int, Slot], ...]

    def filled(self, values: Draw) -> str:
        return self._joined(lambda at, slot: written(slot, values[at]))

    def blanked(self, names: Sequence[str]) -> str:
        return self._joined(lambda at, _: f"{{{names[at]}}}")

    def _joined(self, fill: Callable[[int, Slot], str]) -> str:
        return "".join(part if isinstance(part, str) else fill(*part) for part in self.parts)


@dataclass(frozen=True)
class Template:
    slots: tuple[Slot, ...]
    wording: Wording
    words: Mapping[str, Sequence[str]]

    @classmethod
    def of(cls, request: str, words: Mapping[str, Sequence[str]] | None = None) -> "Template":
        """Cut a request into slots. `words` gives further pieces that may vary, with their replacements."""
        slots: dict[Value, Slot] = {}
        for _, slot in _find(request, words or {}):
            slots.setdefault(slot.value, slot)
        kept = tuple(slots.values())[:MAX_SLOTS]
        return cls(kept, _cut(request, kept, words or {}), words or {})

    @property
    def original(self) -> Draw:
        return tuple(slot.value for slot in self.slots)

    @property
    def names(self) -> list[str]:
        kinds = [slot.kind for slot in self.slots]
        return [f"{kind}{kinds[: at + 1].count(kind)}" for at, kind in enumerate(kinds)]

    @property
    def shape(self) -> str:
        """A key that is shared by requests that differ only in their values."""
        return " ".join(self.wording.blanked(self.names).casefold().split())

    def reworded(self, text: str) -> Wording | None:
        """`text` as another wording of the request. None unless it has just the request's values."""
        theirs = {slot.value for _, slot in _find(text, self.words)}
        return _cut(text, self.slots, self.words) if theirs == set(self.original) else None

    def draw(self, rng: Random, varying: Iterable[int]) -> Draw:
        """Draw new values, or the original if none fit. Each kind keeps its order, so an end follows its start."""
        varying, compares = set(varying), _COMPARISON.match(self.wording.filled(self.original))
        for _ in range(TRIES_FOR_AN_ORDER):
            values = list(self.original)
            for at in sorted(varying):
                values[at] = self._another(rng, at, values, free=bool(compares))
            if len(set(values)) == len(values) and (compares or self._in_order(values)):
                return tuple(values)
        return self.original

    def _another(self, rng: Random, at: int, values: list[Value], *, free: bool) -> Value:
        slot = self.slots[at]
        match slot.value:
            case date() as day:
                first = next(index for index, each in enumerate(self.slots) if each.kind == "date")
                was, now = self.slots[first].value, values[first]
                assert isinstance(was, date) and isinstance(now, date)
                gap = (day - was).days
                shift = (
                    rng.randint(-4000, 4000)
                    if at == first or free
                    else rng.randint(abs(gap) // 3, abs(gap) * 2 + 20)
                )
                ordinal = now.toordinal() + (-shift if gap < 0 else shift)
                return date.fromordinal(min(max(ordinal, date(1000, 1, 1).toordinal()), date.max.toordinal()))
            case Decimal() as number:
                return number + rng.randint(-40, 40) if slot.kind == "year" else _like(rng, number)
            case tuple() as numbers:
                return tuple(_like(rng, rng.choice(numbers)) for _ in numbers)
            case _ if slot.kind == "time":
                return f"{rng.randrange(24):02}:{rng.randrange(60):02}"
        return rng.choice(slot.choices)

    def _in_order(self, values: list[Value]) -> bool:
        for kind in ("date", "time", "year", "number"):
            pairs = [
                (slot.value, new) for slot, new in zip(self.slots, values, strict=True) if slot.kind == kind
            ]
            # Among many numbers, an order is unlikely to be meant, and too unlikely to be drawn.
            if len(pairs) <= 3 or kind == "date":
                ordered = [new for _, new in sorted(pairs)]
                if ordered != sorted(set(ordered)):
                    return False
        return True


def values_in(text: str) -> list[Slot]:
    return [slot for _, slot in _find(text, {})]


def written(slot: Slot, value: Value) -> str:
    if value == slot.value:
        return slot.text
    match value:
        case date() if "-" not in slot.text:
            name = calendar.month_name[value.month]
            assert isinstance(slot.value, date)
            short = calendar.month_name[slot.value.month].casefold() not in slot.text.casefold()
            day = _ordinal(value.day) if re.search(r"\d[a-z]", slot.text) else str(value.day)
            pieces = [
                (MONTHS, name[:3] if short else name),
                (rf"\b{_DAY}\b", day),
                (r"\d{4}", str(value.year)),
            ]
            text = slot.text
            for pattern, piece in pieces:
                text = re.sub(pattern, piece, text, count=1, flags=re.IGNORECASE)
            return text
        case Decimal():
            if slot.text[-1].isalpha():
                return _ordinal(int(value))
            return f"{value:,f}" if "," in slot.text else f"{value:f}"
        case tuple():
            return ", ".join(map(str, value))
        case str() if slot.kind == "time" and slot.text[-1].isalpha():
            hour = int(value[:2])
            return f"{(hour - 1) % 12 + 1}:{value[3:]} {'am' if hour < 12 else 'pm'}"
    return str(value)


def _cut(text: str, slots: Sequence[Slot], words: Mapping[str, Sequence[str]]) -> Wording:
    places, parts, done = {slot.value: at for at, slot in enumerate(slots)}, list[str | tuple[int, Slot]](), 0
    for start, slot in _find(text, words):
        if slot.value in places:
            parts += [text[done:start], (places[slot.value], slot)]
            done = start + len(slot.text)
    return Wording((*parts, text[done:]))


def _find(text: str, words: Mapping[str, Sequence[str]]) -> Iterator[tuple[int, Slot]]:
    found = [
        (match.start(), Slot("text", match[0], word, tuple(choices)))
        for word, choices in words.items()
        for match in re.finditer(rf"(?<!\w){re.escape(word)}(?!\w)", text)
    ]
    for match in _FOUND.finditer(text):
        assert match.lastgroup
        with contextlib.suppress(ValueError):  # The 31st of February.
            found.append((match.start(match.lastgroup), _read(match.lastgroup, match[match.lastgroup])))
    done = 0
    for start, slot in sorted(found, key=lambda pair: (pair[0], -len(pair[1].text))):
        # A 0 or a 1 is nearly always part of the question, as in "1 mile is how many feet".
        if start >= done and slot.value not in (0, 1):
            done = start + len(slot.text)
            yield start, slot


def _read(group: str, text: str) -> Slot:
    figures = [int(each) for each in re.findall(r"\d+", text)]
    match group:
        case "date" if "-" in text:
            return Slot("date", text, date.fromisoformat(text))
        case "date":
            month = next(at for at in range(1, 13) if calendar.month_abbr[at].casefold() in text.casefold())
            return Slot("date", text, date(figures[1], month, figures[0]))
        case "time":
            hour = figures[0] % 12 + 12 * ("p" in text.casefold()) if text[-1].isalpha() else figures[0]
            return Slot("time", text, f"{hour:02}:{figures[1]:02}")
        case "numbers":
            return Slot("numbers", text, tuple(map(Decimal, figures)))
        case "weekday":
            return Slot("text", text, text.capitalize(), tuple(calendar.day_name))
        case "letter":
            return Slot("text", text, text, tuple(string.ascii_lowercase))
    kind: Kind = "year" if re.fullmatch(r"(?:19|20)\d\d", text) else "number"
    return Slot(kind, text, Decimal(re.sub(r"[^\d.]", "", text)))


def _like(rng: Random, number: Decimal) -> Decimal:
    """A random number with as many digits and decimal places."""
    _, digits, exponent = number.as_tuple()
    return Decimal(rng.randrange(max(10 ** (len(digits) - 1), 2), 10 ** len(digits))).scaleb(int(exponent))


def _ordinal(number: int) -> str:
    return f"{number}{'th' if number % 100 in (11, 12, 13) else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"
