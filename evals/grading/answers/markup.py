"""Strips the Markdown, LaTeX and stock phrases that a reply wraps around a value."""

import contextlib
import json
import re

import regex

_LATEX = [
    (r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}", r"\1"),
    (r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}", r"\1/\2"),
    (r"\{,\}|,\\!", ","),
    (r"\\[,; ]", " "),
    (r"\\([$%])", r"\1"),
]
_EMOJI = r"[\p{Extended_Pictographic}\p{Regional_Indicator}\ufe0f\s]+"
_WRAPPERS = [
    regex.compile(pattern, regex.DOTALL | regex.IGNORECASE)
    for pattern in (
        r"(.+?)[.!。]",
        r"```\w*\n(.+?)```",
        r"(?|\*\*(.+)\*\*|\*(.+)\*|__(.+)__|`(.+)`|\"(.+)\"|'(.+)'|“(.+)”|\$(.+)\$|\\[(\[](.+)\\[)\]])",
        r"\\boxed\{(.+)\}",
        r"\**(?:the )?(?:final |correct )?answer\**(?: is\b:?|:)(?:\*\*(?=\s))?(.+)",
        r"#### (.+)",
        rf"(?|{_EMOJI}(.+)|(.+?){_EMOJI})",
    )
]
_LAST_LINE = re.compile(r"\n\**(?:final )?answer\**:[^\n]+\Z", re.IGNORECASE)
_FINAL = re.compile(r"\n\s*#### *([^\n]+)\Z|\\boxed\{((?:[^{}]|\{[^{}]*\})+)\}(?!.*\\boxed)", re.DOTALL)
LONGEST_WRAPPED = 2000


def without_latex(text: str) -> str:
    for pattern, plain in _LATEX:
        text = re.sub(pattern, plain, text)
    return text


def unwrapped(text: str) -> list[str]:
    """The text, and then what is left each time that one wrapper is taken off. Any of them may be the value."""
    forms = [text := text.strip()]
    # A case with choices asks for such a last line.
    if (last := _LAST_LINE.search(text)) and len(re.findall(r"(?i)answer\**(?: is|:)", text)) == 1:
        forms.append(text := last[0].strip())
    while len(text) <= LONGEST_WRAPPED and (inner := _inside(text)):
        forms.append(text := inner)
    return forms


def final_answer(target: str) -> str:
    """The answer in a target that shows its working: GSM8K's `#### 18`, or MATH's `\\boxed{18}`."""
    found = _FINAL.search(target := target.strip())
    return (found[1] or found[2]).strip() if found else target


def _inside(text: str) -> str | None:
    with contextlib.suppress(ValueError, RecursionError):
        match json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=tuple):
            case [("answer" | "result", str(value))]:
                return value.strip()
    return next((found[1].strip() for each in _WRAPPERS if (found := each.fullmatch(text))), None)
