"""Settles the decimal mark of targets such as `1,234`, which is 1234 in English and 1.234 in German.

A target's decimal mark is the point. A table can come from a spreadsheet that writes a comma, and its
other targets and its separator are the only signs of that.
"""

import re
from collections.abc import Sequence

from evals.formats.problems import Problem, Source, shown

_AMOUNT = re.compile(r"([-+\u2212]?[$€£¥]?-?)([0-9](?:[0-9.,' \u00a0\u202f\u2019]*[0-9])?)(\s?[%$€£¥]?)")
_SPACERS = r"['\u00a0\u202f\u2019]"
_WITH_POINT = re.compile(rf"(?:\d+|[1-9]\d{{0,2}}(?:(?:,|{_SPACERS})\d{{3}})+)(?:\.\d+)?")
# At most two points in a whole number: with three it is more likely an IP address.
_WITH_COMMA = re.compile(
    rf"\d+(?:,\d+)?|[1-9]\d{{0,2}}(?:(?:(?:[. ]|{_SPACERS})\d{{3}})+,\d+|(?:\.\d{{3}}){{1,2}}|(?:{_SPACERS}\d{{3}})+)"
)


def with_decimal_points(
    targets: Sequence[tuple[int, str]], separator: str | None, source: Source
) -> list[str]:
    """The targets, given with their lines, rewritten only where grading would misread a number."""
    if separator is None:
        for line, target in targets:
            _note_comma(target, line, source)
        return [target for _, target in targets]
    signs: dict[str, int] = {}
    for line, target in targets:
        marks = list(_readings(target))
        # `1.234.567` could be a version, so it takes a comma to show the comma convention.
        if marks == ["."] or (marks == [","] and "," in target):
            signs.setdefault(marks[0], line)
    return [_settled(target, line, signs, separator, source) for line, target in targets]


def _readings(target: str) -> dict[str, str]:
    """The target's value under each decimal mark that it fits."""
    if len(target) > 50 or not (amount := _AMOUNT.fullmatch(target)):
        return {}
    before, digits, after = amount.groups()
    readings = {}
    if _WITH_POINT.fullmatch(digits):
        readings["."] = before + re.sub(_SPACERS, "", digits) + after
    if _WITH_COMMA.fullmatch(digits):
        readings[","] = before + re.sub(r"[^\d,]", "", digits).replace(",", ".") + after
    return readings


def _settled(target: str, line: int, signs: dict[str, int], separator: str, source: Source) -> str:
    readings = _readings(target)
    if len(set(readings.values())) > 1:
        marks = list(signs) or (["."] if separator == "," and "," not in target else [])
        if len(marks) != 1:
            whole, decimal = re.sub(r"[.,]", "", target), re.sub(r"[.,](\d+)", r".\g<1>0", target)
            raise Problem(
                f"the target {shown(target)} could be thousands or a decimal, and the other targets do not show "
                f"which. Write {shown(whole)}, or add a zero: {shown(decimal)}.",
                line,
            )
        number = readings[marks[0]]
    elif set(readings) == {","}:
        if "," not in target and list(signs) != [","]:
            return target
        if "." in signs or (separator == "," and re.fullmatch(r"\d+,\d+", target)):
            other = f", and line {signs['.']} has a decimal point" if "." in signs else ""
            raise Problem(
                f"the target {shown(target)} could be a decimal or a list{other}. "
                f"Write {shown(readings[','])}, or put a space after the comma.",
                line,
            )
        number = readings[","]
    else:
        number = readings.get(".", target)
    if number != target:
        source.note("rewrote a target in the form 1234.5, from a decimal comma or grouped digits.", line)
    return number


def _note_comma(target: str, line: int, source: Source) -> None:
    """Warn of a comma in a JSON or YAML target. Nothing is rewritten, as those formats have one convention."""
    if "," in target and "," in (readings := _readings(target)):
        meaning = "separates thousands" if "." in readings else "makes it text, not a number"
        source.note(f"the comma in this target {meaning}. Write a decimal with a point.", line)
