"""Works out from its name what a column or field stands for."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache

import regex

from evals.formats.problems import MAX_FIELDS, Problem, listed, shown

_NAMES = {
    "input": "input inputs question questions prompt query problem instruction messages userinput "
    "usermessage userprompt inputtext questiontext",
    "target": "target targets ideal answer answers expected expectedoutput expectedanswer expectedresponse "
    "expectedresult idealanswer correctanswer referenceanswer goldanswer groundtruth",
    "checks": "checks",
    "earlier": "earlier",
    "files": "files",
    "fixtures": "fixtures",
    "must_pass": "mustpass",
    "twin": "twin",
    "choices": "choices options",
    "system": "system systemprompt systemmessage",
    "id": "id caseid testid sampleid",
    "tags": "tags tag",
    "metadata": "metadata",
}
_ROLES = {name: role for role, names in _NAMES.items() for name in names.split()}
# These often mean something else, such as a model's old output, so they count only when nothing else does.
_LAST_RESORTS = {
    "input": ("task", "text", "request", "message", "user", "q"),
    "target": ("output", "response", "completion", "solution", "reference", "gold", "result", "a"),
}
_GRADING = ("checks", "earlier", "files", "fixtures", "must_pass", "twin", "choices", "system", "assert")
_TARGETS = ("target", "ideal", "answer", "expected")
_CHOICE = re.compile(r"(?:option|choice)?([a-j])")


@dataclass(frozen=True)
class Layout:
    roles: dict[str, str]
    """From each role to the name that has it."""
    choices: tuple[str, ...]
    """The columns A, B, C and so on."""
    others: tuple[str, ...]
    notes: tuple[str, ...]


def folded(name: str) -> str:
    """The name without case, spaces, punctuation or a remark in brackets, as in `Expected answer (EUR)`."""
    name = unicodedata.normalize("NFKC", name[:200]).casefold()
    return re.sub(r"(?<=\w)\s*\([^()]*\)\s*$|[\W_]", "", name)


def role_of(name: str) -> str | None:
    return _ROLES.get(folded(name))


def may_be(role: str, name: str, chosen: str | None) -> bool:
    if chosen is not None:
        return bool(name.strip()) and folded(name) == folded(chosen)
    return role_of(name) == role or folded(name) in _LAST_RESORTS[role]


def is_assertion_column(name: str) -> bool:
    return name.strip().lower().startswith("__expected")


def resembled(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is one typo away from, if any."""
    name = folded(name)
    for other in known:
        word = folded(other)
        if abs(len(word) - len(name)) <= 1 and (
            sorted(word) == sorted(name) or regex.fullmatch(f"(?:{word}){{e<=1}}", name)
        ):
            return other
    return None


def refuse_misspelling(name: str, known: Iterable[str]) -> None:
    if meant := resembled(name, known):
        raise Problem(
            f"{shown(name)} looks like {shown(meant)}, and ignoring it would change the grading. "
            "Correct it, or rename it if it is something else."
        )


def chosen_name(role: str, names: Collection[str], chosen: str) -> str:
    found = [chosen] if chosen in names else [name for name in names if may_be(role, name, chosen)]
    if len(found) != 1:
        raise Problem(f"--{role}-column {shown(chosen)} does not name one of {listed(names)}. Correct it.")
    return found[0]


@lru_cache(maxsize=64)  # A file's rows mostly have the same names.
def layout_of(names: tuple[str, ...], input_column: str | None, target_column: str | None) -> Layout:
    if len(names) > MAX_FIELDS:
        raise Problem(f"a case has more than {MAX_FIELDS} fields. Remove those that it does not need.")
    if "_expected" in names:
        raise Problem(
            "`_expected` could be promptfoo's `__expected` or a plain `expected`. Write one of those."
        )
    chosen = {"input": input_column, "target": target_column}
    roles = {role: chosen_name(role, names, name) for role, name in chosen.items() if name is not None}
    choices = _choice_columns([name for name in names if name not in roles.values()])
    free = [name for name in names if name not in roles.values() and name not in choices]
    for role in _NAMES:
        if role not in roles and (found := [name for name in free if role_of(name) == role]):
            roles[role] = _only(role, found)
    notes = []
    for role, last_resorts in _LAST_RESORTS.items():
        needed = role not in roles and (role == "input" or "checks" not in roles)
        if needed and (found := [name for name in free if folded(name) in last_resorts]):
            roles[role] = _only(role, found)
            notes.append(f"read {shown(roles[role])} as the {role}. Choose another with --{role}-column.")
    others = tuple(name for name in free if name not in roles.values())
    for name in others:
        refuse_misspelling(name, _GRADING if target_column else _GRADING + _TARGETS)
    if "input" not in roles:
        raise Problem(f"none of {listed(names)} is the input. Name it `input`, or pass --input-column.")
    return Layout(roles, choices, others, tuple(notes))


def _only(role: str, found: list[str]) -> str:
    if len(found) > 1 and role not in ("id", "tags"):
        remedy = f"Choose one with --{role}-column." if role in _LAST_RESORTS else "Keep one."
        raise Problem(f"{listed(found)} could each be the {role}. {remedy}")
    return found[0]


def _choice_columns(names: list[str]) -> tuple[str, ...]:
    by_letter = {match[1]: name for name in names if (match := _CHOICE.fullmatch(folded(name)))}
    letters = "".join(sorted(by_letter))
    in_order = len(letters) > 1 and "abcdefghij".startswith(letters)
    return tuple(by_letter[letter] for letter in letters) if in_order else ()
