"""Converts promptfoo's configurations, tests and tables to Pawl's own layout."""

import itertools
import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from evals.formats.assertions import cell_assertion, checks_of
from evals.formats.chats import chat_fields, is_json_chat
from evals.formats.names import chosen_name, folded, is_assertion_column, refuse_misspelling, role_of
from evals.formats.problems import MAX_CASES, Problem, Source, Unsupported, listed, shown, too_many
from evals.formats.samples import decoded_json, tags_of
from evals.formats.templates import Variables, refuse_reference
from evals.formats.values import Fields, as_fields, as_json, as_list, as_text, is_blank

_CONFIG_KEYS = ("prompts", "tests", "defaultTest")
_CONFIG_CODE = ("extensions", "nunjucksFilters")
_TEST_KEYS = ("vars", "assert", "options", "threshold", "description", "metadata")
_TEST_UNSUPPORTED = ("providerOutput", "assertScoringFunction", "$ref", "path")
_OPTIONS = ("prefix", "suffix", "disableVarExpansion", "disableDefaultAsserts")
_HARMLESS_OPTIONS = ("provider", "runSerially", "disableConversationVar")
_LABELS = re.compile(r"id|category|tags?|notes?|comments?|remarks?|description|source|difficulty|author")
_PROMPT_ELSEWHERE = re.compile(
    r"(?:\w+://|exec:).*|[^\s{]+\.(?:txt|md|j2|jsonl?|ya?ml|csv|[cm]?js|ts|py)(?::\w+)?"
)


@dataclass(frozen=True)
class Config:
    prompt: str | None = None
    default_test: dict[str, Any] = field(default_factory=dict)


def is_config(value: Fields) -> bool:
    return (isinstance(value.get("tests"), list | str) and "input" not in value) or "prompts" in value


def is_test(names: Collection[str]) -> bool:
    return "vars" in names or "assert" in names or any(map(is_assertion_column, names))


def read_config(config: Fields, source: Source) -> tuple[Config, list[Any]]:
    """A configuration and its tests. What is unsupported here bears on all of them, so it cannot be skipped."""
    try:
        for name in config.keys() - _CONFIG_KEYS:
            refuse_misspelling(name, _CONFIG_KEYS)
        for name in (*_CONFIG_CODE, "scenarios", "redteam"):
            if not is_blank(config.get(name)):
                raise Problem(f"{shown(name)} can add or change tests, and is not supported. Remove it.")
        source.ignore(name for name in config if name not in _CONFIG_KEYS)
        if isinstance(default := config.get("defaultTest"), str):
            refuse_reference(default)
        _check_keys(default := as_fields(default, "`defaultTest`"), source)
        return Config(_prompt(config.get("prompts")), default), as_list(config.get("tests"))
    except Problem as problem:
        raise Problem(str(problem), problem.line or config.line) from problem


def table_test(row: Fields) -> dict[str, Any]:
    """A table's row as the test that promptfoo makes of it."""
    test: dict[str, Any] = {"vars": {}, "assert": [], "options": {}, "metadata": {}}
    for name, cell in row.items():
        key = name.lower()
        if is_assertion_column(name):
            test["assert"] += [cell] if cell.strip() else []
        elif not key.startswith("__"):
            test["vars"][name] = cell
        elif key.startswith("__metadata:"):
            test["metadata"][key.removeprefix("__metadata:").removesuffix("[]")] = cell
        elif key in ("__prefix", "__suffix") or key.startswith("__config:"):
            test["options"][key[2:]] = cell
        else:
            test["providerOutput" if key == "__provideroutput" else key[2:]] = cell
    return test


def promptfoo_fields(test: object, config: Config, source: Source) -> Iterator[dict[str, Any]]:
    """One case for each combination of the test's list variables."""
    if not isinstance(test, dict):
        raise Unsupported(f"the tests in {shown(test)} are not read. Paste them in, or add that file itself.")
    if source.target_column or (source.input_column and config.prompt):
        raise Problem("a promptfoo test has its own prompt and assertions. Leave out the column options.")
    _check_keys(test, source)
    options = _merged("options", test, config)
    _check_options(options, test.get("threshold") or config.default_test.get("threshold"), source)
    shared = [] if _is_on(options, "disableDefaultAsserts") else as_list(config.default_test.get("assert"))
    own = [cell_assertion(each) if isinstance(each, str) else each for each in as_list(test.get("assert"))]
    label = None if is_blank(test.get("description")) else as_text(test["description"], "`description`")[:500]
    tags = tags_of(None, _merged("metadata", test, config), source)
    for values in _combinations(_merged("vars", test, config), options):
        variables = Variables(values)
        checks = [check for each in shared + own for check in checks_of(each, variables, source)]
        if not checks:
            raise Unsupported("this test has no assertions, so it cannot be graded. Add one.")
        asked = _asked(config.prompt, options, variables, source)
        source.ignore(name for name in values if name not in variables.used)
        yield {**asked, "checks": checks, "id": label, "tags": tags}


def _prompt(prompts: object) -> str | None:
    if isinstance(prompts, dict):  # The old form, from each file to its label.
        prompts = [prompts] if "raw" in prompts else list(prompts)
    if not (every := as_list(prompts)):
        return None
    if len(every) > 1:
        raise Problem(
            f"there are {len(every)} `prompts`, and a case has one input. Keep the one to test with."
        )
    prompt = every[0].get("raw") or every[0].get("id") if isinstance(every[0], dict) else every[0]
    text = as_text(prompt, "the prompt")
    if _PROMPT_ELSEWHERE.fullmatch(text.strip()):
        raise Problem(f"the prompt {shown(text)} is kept elsewhere, and is not read. Paste its text in.")
    if re.match(r"\s*- (?:role|content):", text):
        raise Problem("the prompt is a conversation in YAML. Write it as a JSON list of messages.")
    return text


def _check_keys(test: dict[str, Any], source: Source) -> None:
    for name, value in test.items():
        if name in _TEST_KEYS or is_blank(value):
            continue
        if name in _TEST_UNSUPPORTED:
            raise Unsupported(f"a test's {shown(name)} is not supported. Remove it.")
        refuse_misspelling(name, ("vars", "assert", "assertions", "options", "threshold", "expected"))
        if role_of(name) not in (None, "id", "tags"):
            raise Problem(
                f"{shown(name)} is no field of a promptfoo test. Use `vars` and `assert`, or neither."
            )
        source.ignore([name])


def _merged(name: str, test: dict[str, Any], config: Config) -> dict[str, Any]:
    for value in (parts := (config.default_test.get(name), test.get(name))):
        if name == "vars" and isinstance(value, str | list) and not is_blank(value):
            raise Unsupported(f"the variables in {shown(value)} are not read. Write them in the test.")
    return as_fields(parts[0], f"`{name}`") | as_fields(parts[1], f"`{name}`")


def _check_options(options: dict[str, Any], threshold: object, source: Source) -> None:
    # Only a threshold of 1 still asks that every assertion pass.
    if not is_blank(threshold) and not re.fullmatch(r"1(?:\.0*)?", str(threshold).strip()):
        raise Unsupported(f"a `threshold` of {shown(threshold)} lets a test pass on part marks. Remove it.")
    for name, value in options.items():
        if name in _HARMLESS_OPTIONS:
            source.ignore([f"options.{name}"])
        elif name not in _OPTIONS and not is_blank(value):
            refuse_misspelling(name, _OPTIONS)
            raise Unsupported(f"the option {shown(name)} is not supported. Remove it.")


def _is_on(options: dict[str, Any], name: str) -> bool:
    return as_json(options.get(name)) is True


def _combinations(values: dict[str, Any], options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Each combination of the variables: promptfoo runs a test once for each item of a list that starts with text."""
    expands = not _is_on(options, "disableVarExpansion")
    lists = {
        name: value
        for name, value in values.items()
        if expands and isinstance(value, list) and value and isinstance(as_json(value[0]), str)
    }
    if math.prod(map(len, lists.values())) > MAX_CASES:
        raise too_many(MAX_CASES, "cases once its list variables are combined")
    return (values | dict(zip(lists, picked, strict=True)) for picked in itertools.product(*lists.values()))


def _asked(
    prompt: str | None, options: dict[str, Any], variables: Variables, source: Source
) -> dict[str, Any]:
    prefix, suffix = (variables.render(as_text(options.get(end) or "", end)) for end in ("prefix", "suffix"))
    if prompt is None:
        text = variables.text(_input_name(variables, source))
    elif is_json_chat(prompt):
        # Parsed before it is filled in, so that a quote in a variable cannot break it.
        return _chat(_rendered(decoded_json(prompt, "the prompt"), variables), prefix + suffix)
    else:
        text = variables.render(prompt)
    if is_json_chat(text):
        return _chat(decoded_json(text, "the prompt"), prefix + suffix)
    return {"input": (prefix + text + suffix).strip()}


def _chat(messages: list[Any], additions: str) -> dict[str, Any]:
    if additions:
        raise Unsupported("a `prefix` or `suffix` cannot be added to a conversation. Put it in a message.")
    return chat_fields(messages)


def _rendered(value: Any, variables: Variables) -> Any:
    if isinstance(value, dict):
        return {key: _rendered(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [_rendered(item, variables) for item in value]
    return variables.render(value) if isinstance(value, str) else value


def _input_name(variables: Variables, source: Source) -> str:
    """The variable that is the whole input of a test with no prompt. Several would need a prompt to join them."""
    if source.input_column is not None:
        return chosen_name("input", variables.values, source.input_column)
    given = list(variables.values)
    found = [
        name
        for name in given
        if role_of(name) == "input" or (name not in variables.used and not _LABELS.fullmatch(folded(name)))
    ]
    if len(found := found or given) == 1:
        return found[0]
    if not found:
        raise Problem("this test has no prompt and no variable to be its input. Add one to `vars`.")
    raise Problem(
        f"there is no prompt to say how {listed(found)} make up the input. "
        "Put the tests in a configuration with `prompts`, or choose one with --input-column."
    )
