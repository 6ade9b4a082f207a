"""The names of units, magnitudes, weekdays and months in many languages, from the Unicode CLDR through Babel."""

import functools
from collections import defaultdict
from collections.abc import Iterator

from babel import Locale

LANGUAGES = (
    "en",
    "de",
    "fr",
    "es",
    "it",
    "pt",
    "nl",
    "pl",
    "cs",
    "sv",
    "da",
    "ru",
    "uk",
    "tr",
    "ja",
    "zh",
    "ko",
)
"""Where two share a word, as they do "billion", the earlier decides."""
PERCENT = "concentr-percent"
_EVERYDAY = {"in", "point", "points"}
"""Units by name, but seldom by use."""
Units = frozenset[str]
"""All that one name can mean, as CLDR's ids, such as `length-mile`. An id begins with its dimension."""


@functools.cache
def units() -> dict[str, Units]:
    """The units by lower-case name: their full names in every language, and the English abbreviations."""
    meanings = defaultdict(set)
    for name, unit in _unit_names():
        if name := name.replace("{0}", "").strip().casefold():
            meanings[name].add(unit)
    return {name: frozenset(found) for name, found in meanings.items() if name not in _EVERYDAY}


@functools.cache
def magnitudes() -> dict[str, int]:
    """Words such as "million" and "万", in lower case."""
    found = {"k": 10**3, "bn": 10**9, "lakh": 10**5, "lakhs": 10**5, "crore": 10**7, "crores": 10**7}
    for language in LANGUAGES:
        for length in Locale(language).compact_decimal_formats.values():
            for size, form in (each for plural in length.values() for each in plural.items()):
                word = form.suffix[0].replace("'", "").strip().rstrip(".").casefold()
                if len(word) > 2 or not word.isascii():  # "m" and "t" are more often units.
                    found.setdefault(word, int(size) // 10 ** max(form.pattern.count("0") - 1, 0))
    return found


@functools.cache
def calendar_names() -> dict[str, list[str]]:
    """For each English weekday and month, its abbreviation and its name in the other languages."""
    english, found = Locale("en"), {}
    for table in ("days", "months"):
        names = getattr(english, table)["format"]
        for number, name in names["wide"].items():
            others = [getattr(Locale(each), table)["stand-alone"]["wide"][number] for each in LANGUAGES]
            found[name.casefold()] = [names["abbreviated"][number], *others]
    return found


def dimensions(found: Units) -> set[str]:
    return {unit.partition("-")[0] for unit in found}


def _unit_names() -> Iterator[tuple[str, str]]:
    for language in ("en_GB", *LANGUAGES):
        # Babel formats with this table, and has no call that reads with it.
        for unit, lengths in Locale.parse(language)._data["unit_patterns"].items():
            for length in ("long", "short") if language.startswith("en") else ("long",):
                forms = lengths.get(length, {})
                yield from ((forms[plural], unit) for plural in forms if plural != "per")
    english = Locale("en")
    for code, symbol in english.currency_symbols.items():
        name = english.currencies[code].split()[-1]
        yield from (
            (each, f"currency-{code}") for each in (symbol, symbol[-1], code, name, f"{name}s") if each != "F"
        )
    yield "chf", "currency-CHF"
