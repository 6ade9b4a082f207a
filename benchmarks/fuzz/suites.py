"""Whatever a suite file holds, reading it gives cases that can be stored, or a `BadInput` that can be printed."""

import json
from pathlib import Path

from benchmarks.fuzz.mutation import expand
from evals.cases.case import Case
from evals.formats import read_suite
from pawl.base.errors import BadInput

SUFFIXES = ("", ".csv", ".tsv", ".json", ".jsonl", ".yaml")
MAX_MESSAGE_CHARS = 20_000
_CHECKS = [
    {"type": "answer", "any_of": ["a"]},
    {"type": "number", "value": 1.5, "tolerance": "0.1"},
    {"type": "regex", "pattern": "^(a|b){2,3}$", "negate": True},
    {
        "type": "json",
        "value": {"a": [1]},
        "json_schema": {"$schema": "x", "properties": {"a": {"pattern": "b"}}},
    },
    {"type": "workspace", "outputs": ["a/b"], "command": "cat a/b", "stdout": "c", "files": {"d": "e\n"}},
    {"type": "tool_called", "name": "shell", "pattern": "ls"},
    {"type": "rubric", "question": "Is it kind?"},
]
_ASSERTIONS = [
    {"type": "equals", "value": {"a": 1}},
    {"type": "not-icontains-any", "value": ["a", "{{q}}"], "weight": 1},
    {"type": "contains-all", "value": "a,b"},
    {"type": "regex", "value": "a+"},
    {"type": "is-json", "value": {"type": "array"}},
    {
        "type": "assert-set",
        "assert": [{"type": "llm-rubric", "value": "Kind."}, {"type": "starts-with", "value": "a"}],
    },
]
_ROWS = [
    *({"input": "q", "checks": [check], "tags": ["t"], "id": 1} for check in _CHECKS),
    *({"vars": {"q": "a"}, "assert": [each], "description": "d"} for each in _ASSERTIONS),
    {"input": "q", "target": "1,5", "earlier": [{"user": "a", "assistant": "b"}], "must_pass": True},
    {
        "input": "q",
        "target": "a",
        "fixtures": [{"tool": "t", "result": "r", "when": "w", "parameters": ["p"]}],
    },
    {"input": "q", "target": "a", "twin": {"input": "r", "target": 2}, "metadata": {"category": "c"}},
    {"input": "q", "target": "a", "files": {"a.txt": "beside.txt", "b": "data:text/plain;base64,YQ=="}},
    {"question": "q", "choices": ["x", "y"], "answer": "B", "system": "s"},
    {
        "input": [
            {"role": "system", "content": "s"},
            {"role": "user", "content": [{"type": "text", "text": "q"}]},
        ]
    }
    | {"ideal": ["a", "b"]},
    {
        "prompts": "{{q}}",
        "tests": [{"vars": {"q": "a"}, "options": {"prefix": "p"}, "assert": _ASSERTIONS[:1]}],
    },
    {"name": "n", "cases": [{"input": "q", "target": "a"}, {"input": "Q", "target": "a", "tags": "t, u"}]},
    {
        "prompts": ['[{"role": "user", "content": "{{q}} {{r.s}}"}]'],
        "defaultTest": {"assert": [{"type": "contains", "value": "a"}]},
        "tests": [{"vars": {"q": ["a", "b"], "r": {"s": 1}}, "threshold": 1}, "file://more.yaml"],
    },
]
_TEXTS = [
    'Title\n\nquestion,answer,tags\nWhat is 1+1?,2,sums\n"A, ""b""","1,234.5",\n# remark\n',
    "sep=;\ninput;target;must_pass\nq;1.234,5;yes\nr;3,5;no\n",
    'input\tchecks\nq\t[{"type": "equals", "value": "a"}]\n',
    "| q | A | B | answer |\n|---|---|---|---|\n| Which? | x | y | B |\n",
    "q,__expected1,__expected2,__metadata:k\na,regex:b+,not-contains: c,v\n",
    "%YAML 1.1\n---\n- &a {input: q, target: 007}\n- <<: *a\n  input: |\n    r\n  tags: [!!str t]\n",
    "input: s\ntarget: no\n---\ninput: t\ntarget: 1.10\n",
    "prompts:\n  - 'Say {{q}}'\ntests:\n  - vars: {q: a}\n    assert:\n      - type: equals\n        value: a\n",
    '```json\n// remark\n[{"input": "q", /* b */ "target": "a",},]\n```\n',
]
SEEDS = [
    *(json.dumps(row).encode() for row in _ROWS),
    *(b"---\n" + json.dumps(row).encode() for row in _ROWS[3::5]),
    *(text.encode() for text in _TEXTS),
    _TEXTS[1].encode("utf-16"),
    "input,target\né,€\n".encode("cp1252"),
]


class Target:
    seeds = SEEDS

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        (folder / "beside.txt").write_text("A file that a case can name.\n")

    def run(self, data: bytes) -> str:
        """Returns how it ended."""
        path = self._folder / f"suite{SUFFIXES[len(data) % len(SUFFIXES)]}"
        path.write_bytes(expand(data))
        try:
            reading = read_suite(path, skip_unsupported=True)
        except BadInput as error:
            assert str(error).startswith(str(path)), "it names the file"
            _check_message(*str(error).split("\n"))
            return "refused"
        _check_message(*reading.notes, *reading.skipped)
        assert reading.cases
        for case in reading.cases:
            stored = Case.model_validate_json(case.model_dump_json())
            assert (stored.id, stored.facts, stored.is_sealed("k")) == (
                case.id,
                case.facts,
                case.is_sealed("k"),
            )
        return "read"

    def close(self) -> None:
        pass


def _check_message(*lines: str) -> None:
    for line in lines:
        assert line.isprintable() and len(line) < MAX_MESSAGE_CHARS, (
            f"{len(line):,} characters: {line!r:.300}"
        )
