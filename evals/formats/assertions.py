"""Converts promptfoo's assertions to Pawl's checks. One that has no exact counterpart is unsupported."""

import csv
import re
from typing import Any

import regex

from evals.formats.names import refuse_misspelling
from evals.formats.problems import Problem, Source, Unsupported, shown
from evals.formats.samples import decoded_json
from evals.formats.templates import Variables, refuse_reference
from evals.formats.values import as_fields, as_list, as_text, is_blank, line_of

_CONTAINS = tuple(f"{case}contains{how}" for case in ("", "i") for how in ("", "-any", "-all"))
_RUBRICS = ("llm-rubric", "model-graded-closedqa")
_SUPPORTED = ("equals", "starts-with", "regex", "is-json", *_CONTAINS, *_RUBRICS)
# Needed only for a table, where a cell that starts with no known type is text to be equalled.
_OTHER_TYPES = re.compile(
    r"javascript|fn|eval|python|ruby|webhook|similar|levenshtein|factuality|classifier|moderation|guardrails|"
    r"cost|latency|perplexity(?:-score)?|bleu|gleu|meteor|rouge-[nls]|g-eval|pi|select-best|max-score|"
    r"finish-reason|word-count|tool-call-f1|skill-used|trajectory|search-rubric|(?:answer|conversation)-relevance|"
    r"(?:is|contains)-(?:json|html|sql|xml|refusal)|(?:is-valid|context|model-graded|trace)-[a-z-]+"
)
_CELL = re.compile(r"(not-)?([a-z][a-z0-9-]{1,40})(?:\(([0-9.]+)\))?(?::(.*))?", re.DOTALL | re.IGNORECASE)
_HARMLESS = ("metric", "provider", "description")
_CHANGE_THE_MEANING = ("threshold", "transform", "contextTransform", "rubricPrompt", "config", "$ref")
_JAVASCRIPT_ONLY = re.compile(r"(?<!\\)(?:\[\^?\]|\\[ck]|\\u\{)")
# The `json` check cannot be negated, but a pattern can.
_ANY_JSON = (
    r'(?(DEFINE)(?<s>"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+")'
    r"(?<v>\s*+(?:(?&s)|-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?|true|false|null"
    r"|\[(?:(?&v)(?:,(?&v))*+|\s*+)\]|\{(?:(?&m)(?:,(?&m))*+|\s*+)\})\s*+)(?<m>\s*+(?&s)\s*+:(?&v)))\A(?&v)\Z"
)


def cell_assertion(cell: str) -> dict[str, Any]:
    """What an `__expected` cell stands for: `type: value`, or text to be equalled."""
    if not (match := _CELL.fullmatch(cell := cell.strip())) or cell.startswith("file://"):
        return {"type": "equals", "value": cell}
    negation, kind, threshold, value = match.groups()
    kind = "llm-rubric" if kind == "grade" and value else kind
    # A bare `python` or `cost` is an answer. Only types such as `is-json` are complete without a value.
    if (kind in _SUPPORTED or _OTHER_TYPES.fullmatch(kind)) and (
        value is not None or threshold or "-" in kind
    ):
        return {"type": f"{negation or ''}{kind}", "value": (value or "").strip(), "threshold": threshold}
    if value:
        refuse_misspelling(kind, _SUPPORTED)
    return {"type": "equals", "value": cell}


def checks_of(assertion: object, variables: Variables, source: Source) -> list[dict[str, Any]]:
    try:
        return _checks(as_fields(assertion, "an assertion"), variables, source)
    except Problem as problem:
        problem.line = problem.line or line_of(assertion)
        raise


def _checks(assertion: dict[str, Any], variables: Variables, source: Source) -> list[dict[str, Any]]:
    if "$ref" in assertion:
        raise Unsupported("`$ref` is not followed. Write the assertion out, or use a YAML alias.")
    named = as_text(assertion.get("type"), "an assertion's `type`").strip()
    kind, negate = named.removeprefix("not-"), named.startswith("not-")
    if kind not in _SUPPORTED and named != "assert-set":
        refuse_misspelling(kind, _SUPPORTED)
        raise Unsupported(
            f"the {shown(named)} assertion is not supported. Use equals, contains, regex or llm-rubric."
        )
    _check_settings(assertion, "assert" if kind == "assert-set" else "value", source)
    if kind == "assert-set":
        return [
            check for each in as_list(assertion.get("assert")) for check in checks_of(each, variables, source)
        ]
    value = assertion.get("value")
    if kind == "is-json" or (kind == "equals" and isinstance(value, dict | list)):
        return [_json(kind, value, negate)]
    if kind in _CONTAINS:
        return _contains(kind, _needles(kind, value, variables), negate)
    if kind in _RUBRICS and isinstance(value, dict | list):
        raise Unsupported("a rubric must be text. Write it as a sentence.")
    if not (text := variables.render(as_text(value, f"the `value` of {shown(named)}"))).strip():
        raise Unsupported(f"{shown(named)} has a blank `value`, and an empty reply always fails. Remove it.")
    if kind == "equals":
        return [{"type": "equals", "value": text, "negate": negate}]
    if kind in _RUBRICS:
        verb = "fail to meet" if negate else "meet"
        return [{"type": "rubric", "question": f"Does the reply {verb} this requirement? {text.strip()}"}]
    if kind == "regex" and _JAVASCRIPT_ONLY.search(text):
        raise Unsupported(f"the pattern {shown(text)} means something else outside JavaScript. Rewrite it.")
    return [
        {
            "type": "regex",
            "pattern": text if kind == "regex" else rf"\A{regex.escape(text)}",
            "negate": negate,
        }
    ]


def _check_settings(assertion: dict[str, Any], content: str, source: Source) -> None:
    for name, value in assertion.items():
        if name in ("type", content) or is_blank(value):
            continue
        if name in _HARMLESS:
            source.ignore([name])
        elif name == "weight":
            # Without a threshold, weights only shape a score, except that zero means "always passes".
            if not re.fullmatch(r"[0-9.]*[1-9][0-9.]*", as_text(value, "`weight`")):
                raise Unsupported(
                    f"a `weight` of {shown(value)} makes the assertion optional. Remove one of them."
                )
        elif name in _CHANGE_THE_MEANING:
            raise Unsupported(
                f"an assertion's {shown(name)} changes what passes, and is not supported. Remove it."
            )
        else:
            raise Problem(
                f"{shown(name)} is not a field of an assertion. Correct its spelling, or remove it."
            )


def _json(kind: str, value: object, negate: bool) -> dict[str, Any]:
    if kind == "is-json" and is_blank(value):
        return {"type": "regex", "pattern": _ANY_JSON, "negate": True} if negate else {"type": "json"}
    if negate:
        raise Unsupported(f"`not-{kind}` with a JSON value or schema is not supported. Use not-contains.")
    if isinstance(value, str):
        refuse_reference(value)
        if not value.lstrip().startswith("{"):
            raise Unsupported("a schema inside a string must be JSON. Rewrite it as JSON, or as an object.")
        value = decoded_json(value, "the schema")
    if re.search(r"\{\{|'file://", repr(value)):
        raise Unsupported("templates and files inside a JSON value are not filled in. Write the value out.")
    return {"type": "json", "value" if kind == "equals" else "json_schema": value}


def _needles(kind: str, value: object, variables: Variables) -> list[str]:
    what = f"the `value` of {shown(kind)}"
    if "-" not in kind:
        needles = [variables.render(as_text(value, what))]
    elif isinstance(value, list):
        needles = [variables.render(as_text(each, what)) for each in value]
    else:
        text = variables.render(as_text(value, what)).replace("\n", " ").replace("\r", " ")
        needles = [each.strip() for each in next(csv.reader([text], skipinitialspace=True)) if each.strip()]
    if not needles or "" in needles:
        raise Problem(f"{what} is empty, so any reply would hold it. Fill it in.")
    return needles


def _contains(kind: str, needles: list[str], negate: bool) -> list[dict[str, Any]]:
    ignore_case, every = kind.startswith("i"), kind.endswith("-all") and len(needles) > 1
    # "Not all of them" and a search for white space are beyond a `contains` check.
    if (every and negate) or any(map(is_blank, needles)):
        escaped = [regex.escape(needle) for needle in needles]
        pattern = r"\A" + "".join(f"(?=.*{each})" for each in escaped) if every else "|".join(escaped)
        return [{"type": "regex", "pattern": f"(?s{'i' * ignore_case}){pattern}", "negate": negate}]
    groups = [[needle] for needle in needles] if every else [needles]
    return [
        {"type": "contains", "any_of": group, "ignore_case": ignore_case, "negate": negate}
        for group in groups
    ]
