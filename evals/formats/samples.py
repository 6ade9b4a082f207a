"""Converts a row with an input and an expectation (Pawl's, Inspect AI's, OpenAI evals' or a table's) to case fields."""

import re
from string import ascii_uppercase
from typing import Any

from evals.formats.attachments import attached_files
from evals.formats.chats import chat_fields, is_json_chat
from evals.formats.json_text import parse_json
from evals.formats.names import folded, layout_of
from evals.formats.problems import Problem, Source, Unsupported, listed, shown
from evals.formats.values import Fields, as_list, as_text, is_blank
from evals.grading.answers.markup import final_answer

MAX_ANSWER_WORDS = 30
"""A longer target was written for a model to judge by, unless the case itself holds its words."""

_STRUCTURED = ("checks", "earlier", "files", "fixtures", "twin", "choices", "tags", "metadata")
_SUSPECT_TARGETS = {
    r"(?:not-)?(?:equals|i?contains[a-z-]*|regex|llm-rubric):.+": "an assertion. If so, call its column `__expected`.",
    r"#(?:N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)|#{5,}": "a spreadsheet's error. Check its formula.",
    r"-?\d(?:[.,]\d+)?[eE][-+]\d+": "a number with an exponent, which a spreadsheet may have rounded. Check it.",
    r"\d\d?([/.])\d\d?\1\d{4}": "a date that is graded as text. To have it read as a date, write it as 2024-01-31.",
}
_UNSUPPORTED = {
    name: remedy
    for names, remedy in [
        ("sandbox setup", "Every case runs in Pawl's own sandbox; give it `files` instead."),
        ("image images imageurl audio video", "Cases are text only; remove it."),
        ("tools functions", "Give the case `fixtures` instead."),
        ("weight threshold", "A case passes or fails as a whole; remove it."),
        (
            "tolerance regex pattern contains equals negate ignorecase anyof jsonschema rubric criteria "
            "scorer grader assertion assertions",
            "Write it as one of the case's `checks`.",
        ),
    ]
    for name in names.split()
}


def sample_fields(row: Fields, source: Source, *, is_twin: bool = False) -> dict[str, Any]:
    """The row in Pawl's own layout."""
    columns = (None, None) if is_twin else (source.input_column, source.target_column)
    layout = layout_of(tuple(row), *columns)
    given = {
        role: _decoded(role, row[name]) for role, name in layout.roles.items() if not is_blank(row[name])
    }
    for name in layout.others:
        if folded(name) in _UNSUPPORTED and not is_blank(row[name]):
            raise Unsupported(f"{shown(name)} is not supported. {_UNSUPPORTED[folded(name)]}")
    source.ignore(layout.others)
    for note in layout.notes:
        source.note(note)
    if "input" not in given:
        raise Problem(f"{shown(layout.roles['input'])} is empty. Fill it in, or remove the row.")

    fields = _conversation(given)
    fields.update((role, given[role]) for role in ("id", "fixtures", "must_pass") if role in given)
    targets = [final_answer(as_text(each, "a target")) for each in as_list(given.get("target"))]
    if choices := _choices(given.get("choices") or [row[name] for name in layout.choices]):
        fields["input"] += _offered(choices)
        targets = _letters(targets, choices)
    fields |= _expectations(targets, as_list(given.get("checks")), row, source)
    fields["files"] = attached_files(given.get("files"), source, row.line)
    _refuse_prose(targets, fields)
    fields["tags"] = tags_of(given.get("tags"), given.get("metadata"), source)
    if isinstance(flag := fields.get("must_pass"), str):
        fields["must_pass"] = flag.strip().lower() == "x" or flag.strip()  # A spreadsheet's tick.
    if twin := given.get("twin"):
        fields["twin"] = sample_fields(twin, source, is_twin=True) if isinstance(twin, Fields) else twin
    return fields


def tags_of(tags: object, metadata: object, source: Source) -> list[str]:
    """A case's tags: its own, and the `tags` and `category` of its metadata, whose other fields are ignored."""
    groups = [tags]
    if isinstance(metadata, dict):
        groups += [metadata.get("tags"), metadata.get("category")]
        source.ignore(f"metadata.{name}" for name in metadata if name not in ("tags", "category"))
    elif not is_blank(metadata):
        source.ignore(["metadata"])
    every: list[Any] = []
    for group in groups:
        every += re.split(r"[,;|]", group) if isinstance(group, str) else as_list(group)
    return list(dict.fromkeys(as_text(tag, "a tag").strip() for tag in every if not is_blank(tag)))


def decoded_json(text: str, what: str) -> Any:
    """Parse JSON inside a cell or a string. Its line numbers are dropped, as they are not the file's."""
    try:
        values = parse_json(text)
    except Problem as problem:
        raise Problem(f"in {what}, {problem}") from problem
    if len(values) != 1:
        raise Problem(f"{what} must hold one JSON value. Put them in a list.")
    return _without_lines(values[0][1])


def _without_lines(value: Any) -> Any:
    if isinstance(value, Fields):
        value.line = 0
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _without_lines(item)
    return value


def _decoded(role: str, value: Any) -> Any:
    structured = role in _STRUCTURED and isinstance(value, str) and value.lstrip().startswith(("[", "{"))
    return (
        decoded_json(value, f"`{role}`") if structured or (role == "input" and is_json_chat(value)) else value
    )


def _conversation(given: dict[str, Any]) -> dict[str, Any]:
    asked = given["input"]
    if not isinstance(asked, list):
        asked = [{"role": "user", "content": as_text(asked, "the input")}]
    messages = [{"role": "system", "content": given["system"]}] if "system" in given else []
    for exchange in as_list(given.get("earlier")):
        is_pair = isinstance(exchange, dict) and exchange.keys() == {"user", "assistant"}
        if not is_pair or any(map(is_blank, exchange.values())):
            raise Problem("each of `earlier` must have text for `user` and `assistant`, and nothing else.")
        messages += [
            {"role": role, "content": as_text(exchange[role], role)} for role in ("user", "assistant")
        ]
    return chat_fields(messages + asked)


def _expectations(targets: list[str], checks: list[Any], row: Fields, source: Source) -> dict[str, Any]:
    if not targets and not checks:
        raise Problem(
            f"this case has no target; it has {listed(name for name in row if not is_blank(row[name]))}. "
            "Give it a `target` or `checks`, or pass --target-column."
        )
    for pattern, looks_like in _SUSPECT_TARGETS.items():
        if any(re.fullmatch(pattern, target) for target in targets):
            source.note(f"the target looks like {looks_like}", row.line)
    if len(targets := list(dict.fromkeys(targets))) > 1:
        return {"checks": [{"type": "answer", "any_of": targets}, *checks]}
    return {"target": targets[0] if targets else None, "checks": checks}


def _refuse_prose(targets: list[str], fields: dict[str, Any]) -> None:
    """Refuse a long prose target: no reply would repeat it word for word, so every right one would fail."""
    for words in (target.split() for target in targets):
        if words == (first := words[:MAX_ANSWER_WORDS]):
            continue
        given = set(re.findall(r"\w+", str([fields.get(each) for each in ("input", "earlier", "files")])))
        if 2 * sum(given.issuperset(re.findall(r"\w+", word)) for word in first) < len(first):
            raise Unsupported(
                f"the target is prose of {len(words)} words, and not an answer to compare. Give the final answer "
                "alone, a `rubric` to judge by it, or an `equals` check to have it repeated."
            )


def _choices(given: object) -> list[str]:
    if isinstance(given, str):  # Inspect AI's rule for a cell.
        given = given.split("," if "," in given else None)
    choices = ["" if each is None else as_text(each, "a choice").strip() for each in as_list(given)]
    while choices and not choices[-1]:
        choices.pop()
    if "" in choices or len(choices) > len(ascii_uppercase):
        raise Problem("a case can have up to 26 choices, and none may be empty. Correct them.")
    return choices


def _offered(choices: list[str]) -> str:
    lines = "\n".join(f"{letter}) {choice}" for letter, choice in zip(ascii_uppercase, choices, strict=False))
    return f'\n\n{lines}\n\nEnd your reply with "Answer:" and the letter of your choice.'


def _letters(targets: list[str], choices: list[str]) -> list[str]:
    if not targets:
        return []
    by_letter = dict(zip(ascii_uppercase, choices, strict=False))
    target = targets[0]
    found = [letter for letter, choice in by_letter.items() if target.upper() == letter or target == choice]
    if len(targets) > 1 or (not found and re.fullmatch(r"[A-Z](?:[, ]+[A-Z])+", target)):
        raise Unsupported("several correct choices could mean any of them or all. Keep one.")
    if len(found) != 1:
        fits = "could be more than one" if found else "is neither the letter nor the text of one"
        raise Problem(f"the target {shown(target)} {fits} of the choices. Give the letter, such as A.")
    return found
