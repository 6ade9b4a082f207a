"""The answer that a correction gives. A model points to it, and this reads it: no target sooner than a wrong one."""

import re
from datetime import date

from evals.writer.labels import MOST_WORDS, plain
from evals.writer.values import MONTHS, values_in

_FIGURE = re.compile(
    r"(?<![A-Za-z\d])(?:(?<![\w.])[-\u2212])?[$€£¥]?(?:(?<![\w.])\.)?"
    r"\d+(?:[-.,:/'\u2019年月]\d+|[ \u00a0\u202f]\d{3}(?!\d))*"
)
_SPACER = r"[ \u00a0\u202f'\u2019]"
_YEAR_FIRST = re.compile(r"(\d{4})[-./年](\d\d?)[-./月](\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)([-./])(\d\d?)\2(\d{4})")
_IS_NO_UNIT = re.compile(
    rf"(?:st|nd|rd|th)? ?(?:(?:of )?(?:{MONTHS})|k|bn|mio|mrd|mil|thousand|[mb]ill?[ijh]?(?:[oóõ][ne]|ar)\w*)\b"
    r"| ?(?:[千万萬億亿]|тыс|млн|млрд)",
    re.IGNORECASE,
)
"""After a figure, these make it part of a date, or of a larger number."""
_GROUPS_BY_COMMAS = re.compile(r"(?i)\b(?:the|what|how|which|it|that|and)\b|[\u3040-\u9fff\uac00-\ud7af]")
"""Signs of a language in which 1,694 is no fraction."""


def target_in(quoted: str, remark: str, request: str) -> str | None:
    """`quoted` is a piece of `remark`. A figure that it cuts short is read whole."""
    whole = re.search(rf"(?<!\d)(?<!\d[.,]){re.escape(quoted)}(?![.,]?\d)", remark)
    start = whole.start() if whole else remark.index(quoted)
    end = start + len(quoted)
    figures = [each for each in _FIGURE.finditer(remark) if each.start() < end and start < each.end()]
    for slot in values_in(remark):
        at = remark.find(slot.text)
        holds_all = all(at <= each.start() and each.end() <= at + len(slot.text) for each in figures)
        if slot.kind in ("date", "time") and figures and holds_all:
            return str(slot.value)
    if not figures:
        return plain(quoted.rstrip("!。")) if len(quoted.split()) <= MOST_WORDS else None
    [figure, *others] = figures
    # "Apollo 11" is a name, and "Summe 11" a number.
    may_be_a_name = figure[0].isdigit() and re.search(r"\b[A-Z][a-z]+ $", remark[start : figure.start()])
    is_an_ordinal = re.match(r"\. \w", remark[figure.end() : end])
    if others or may_be_a_name or is_an_ordinal or _IS_NO_UNIT.match(remark, figure.end()):
        return None
    return _date(figure[0]) or _number(figure[0], f"{request}\n{remark}")


def _date(figure: str) -> str | None:
    if found := _YEAR_FIRST.fullmatch(figure):
        year, month, day = map(int, found.groups())
    elif found := _YEAR_LAST.fullmatch(figure):
        day, month, year = map(int, found.group(1, 3, 4))
        if found[2] != "." and day != month and max(day, month) <= 12:
            return None
        day, month = (month, day) if month > 12 else (day, month)
    else:
        return None
    try:
        return str(date(year, month, day))
    except ValueError:
        return None


def _number(figure: str, context: str) -> str | None:
    """Where 1,694 or 1.694 could be either, the owner's other figures decide, and failing those their language."""
    readings = _readings(figure)
    if len(set(readings.values())) > 1:
        others = (_readings(each) for each in _FIGURE.findall(context))
        marks = {mark for each in others if len(each) == 1 for mark in each}
        if not marks and "," in figure and _GROUPS_BY_COMMAS.search(context):
            marks = {"."}
        return readings[marks.pop()] if len(marks) == 1 else None
    return next(iter(readings.values()), None)


def _readings(figure: str) -> dict[str, str]:
    """Its value under each decimal mark with which it is well formed."""
    sign, digits = "-" * (figure[0] in "-\u2212"), figure.lstrip("-\u2212$€£¥")
    found = {}
    for mark, other in (".,", ",."):
        grouped = "|".join(rf"[1-9]\d{{0,2}}(?:{each}\d{{3}})+" for each in (f"[{other}]", _SPACER))
        in_lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if mark == "." else ""
        if read := re.fullmatch(rf"(\d*|{grouped}{in_lakhs})(?:[{mark}](\d+))?", digits):
            whole = re.sub(r"\D", "", read[1]) or "0"
            found[mark] = plain(f"{sign}{whole}.{read[2]}" if read[2] else f"{sign}{whole}")
    return found
