"""Whatever a file holds, the answer is cases or a message, and it comes quickly."""

import json
import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evals.formats import read_suite
from evals.formats.problems import MAX_CASES, MAX_FILE_BYTES
from pawl.base.errors import BadInput

LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 20))
CHAINED = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 99))
CHECKED = {"assert": [{"type": "contains", "value": "a"}]}
TOO_MUCH = {
    "aliases": (LAUGHS, "with its aliases written out"),
    "own alias": ("- &a [*a]", "names no earlier anchor"),
    "deep aliases": (CHAINED, "nested more than 32 deep"),
    "deep yaml": ("- " * 100_000, "nested more than 32 deep"),
    "deep json": ("[" * 100_000, "nested more than 32 deep"),
    "deep cell": ("input,checks\nq," + "[" * 100_000, "line 2: in `checks`, values are nested"),
    "long cell": ("input,target\nq," + "a" * 200_000, "line 2: a cell is longer than"),
    "long input": ([{"input": "a" * 100_001, "target": "b"}], "at most 100000 characters"),
    "many cases": ("input,target\n" + "a,b\n" * (MAX_CASES + 1), "more than 50,000 cases"),
    "many combinations": (
        [{"vars": {name: list("abcdefghij") for name in "uvwxyz"}, **CHECKED}],
        "50,000 cases",
    ),
    "long template": (
        [{"prompts": "{{a}}" * 9999, "tests": [{"vars": {"a": "b" * 9999}, **CHECKED}]}],
        "longer",
    ),
    "large file": (b" " * (MAX_FILE_BYTES + 1), "larger than 20,000,000 bytes"),
    "long pattern": (
        [{"input": "q", "checks": [{"type": "regex", "pattern": "(a{999}){999}"}]}],
        "repeats too much",
    ),
    "many fields": ([{f"f{n}": n for n in range(501)}], "more than 500 fields"),
    "workbook": (b"PK\x03\x04\x14\x00", "save as CSV"),
    "nul": ("input,target\nq,\0", "line 2: a NUL character"),
    "escaped nul": ([{"input": "q", "target": "\0"}], "line 1: the text holds `\\x00`"),
    "surrogate": ([{"input": "\udc00", "target": "a"}], "line 1: the text holds `\\udc00`"),
    "control character": ("- input: q\n  target: \x07", "line 2: YAML cannot hold the character U+0007"),
}


@pytest.mark.parametrize("kind", TOO_MUCH)
def test_a_file_past_the_limits_is_refused(refusal, kind):
    content, message = TOO_MUCH[kind]
    assert message in refusal(content)


def test_a_long_run_of_spaces_above_a_table_is_passed_over_once(read):
    """Searching it from each of its places would outlast the test's time limit."""
    assert len(read(f"Title{' ' * 2_000_000}end\ninput,target\nq,a\n").cases) == 1


def test_only_a_regular_file_is_opened(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, message in [("pipe", "regular file"), (".", "regular file"), ("absent", "cannot read it")]:
        with pytest.raises(BadInput, match=message):
            read_suite(tmp_path / name)


def reads_or_refuses(read, content, name):
    try:
        reading = read(content, name, skip_unsupported=True)
    except BadInput as error:
        assert str(error).replace("\n", "").isprintable()
    else:
        assert all(line.isprintable() for line in reading.notes + reading.skipped)
        assert all(
            type(case).model_validate_json(case.model_dump_json()).id == case.id for case in reading.cases
        )


SEEDS = [
    {
        "input": [{"role": "user", "content": [{"type": "text", "text": "q"}]}],
        "target": ["A"],
        "choices": ["x", "y"],
        "files": {"a.txt": "b"},
        "metadata": {"tags": ["t"]},
        "earlier": [{"user": "a", "assistant": "b"}],
        "twin": {"input": "r", "checks": [{"type": "json", "json_schema": {"type": "object"}}]},
    },
    {
        "prompts": [{"raw": "{{q}}"}],
        "defaultTest": {
            "options": {"prefix": "a"},
            "assert": [{"type": "is-json", "value": {"type": "array"}}],
        },
        "tests": [{"vars": {"q": ["a"]}, "assert": [{"type": "contains-all", "value": "a,b", "weight": 1}]}],
    },
]
PIECES = [
    *"\"'\\{}[],;:-#&*!|>%\n\t\r \0\x85\ud800é1.",
    "input",
    "target",
    "__expected",
    "{{q}}",
    "sep=",
    "<<: ",
]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
keys = st.sampled_from(["type", "value", "role", "content", "assert", "input", "raw", "q"]) | texts
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=5,
)
# Each example overwrites the one file, so they can share a folder.
fuzz = settings(
    max_examples=100, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


@fuzz
@given(st.sampled_from(SEEDS), st.lists(st.integers(0, 9), min_size=1, max_size=6), values, st.booleans())
def test_no_value_in_any_field_gives_a_traceback(read, seed, steps, value, as_yaml):
    def replaced(node, steps):
        if not steps or not isinstance(node, dict | list):
            return value
        key = list(node if isinstance(node, dict) else range(len(node)))[steps[0] % len(node)]
        copy = node.copy()
        copy[key] = replaced(node[key], steps[1:])
        return copy

    reads_or_refuses(read, "---\n" * as_yaml + json.dumps(replaced(seed, steps)), "suite")


@fuzz
@given(
    st.sampled_from(["", "input,target\nq,1\n", "q;__expected\na;regex:b\n", "- input: q\n  target: a\n"])
    | st.sampled_from(SEEDS).map(json.dumps),
    st.integers(0, 300),
    texts.map(lambda text: text.encode(errors="surrogatepass")) | st.binary(max_size=6),
    st.sampled_from(["a", "a.csv", "a.json", "a.yaml"]),
)
def test_no_damage_to_a_file_gives_a_traceback(read, text, place, damage, name):
    place %= len(text) + 1
    reads_or_refuses(read, text[:place].encode() + damage + text[place:].encode(), name)
