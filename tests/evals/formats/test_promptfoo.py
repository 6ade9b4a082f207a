import json
from pathlib import Path

import pytest

from evals.cases.case import Case, Exchange
from evals.cases.checks import Contains, Equals, Json, Rubric
from evals.grading.grader import Work, first_failure

CONFIG = """\
description: Translations
providers: [some-model]
prompts:
  - 'Translate to {{ language }}: {{text}}'
defaultTest:
  vars: {language: French}
  assert:
    - type: not-icontains
      value: sorry
tests:
  - description: greeting
    vars: {text: Hello, word: Bonjour}
    metadata: {category: short}
    assert:
      - {type: contains, value: '{{word}}', weight: 2, metric: accuracy}
  - vars: {text: 007, language: [German, Dutch]}
    options: {suffix: ' (digits)'}
    assert:
      - {type: equals, value: 007}
"""
NO_APOLOGY = Contains(any_of=["sorry"], ignore_case=True, negate=True)
FINE = {"type": "contains", "value": "a"}


def a_test(*assertions, **fields):
    return {"vars": {"question": "Well?"}, "assert": list(assertions), **fields}


def test_a_config_gives_a_case_for_each_test_and_each_listed_value(read):
    reading = read(CONFIG)
    assert reading.cases == [
        Case(
            input="Translate to French: Hello",
            checks=[NO_APOLOGY, Contains(any_of=["Bonjour"])],
            label="greeting",
            tags=["short"],
        ),
        Case(input="Translate to German: 007 (digits)", checks=[NO_APOLOGY, Equals(value="007")]),
        Case(input="Translate to Dutch: 007 (digits)", checks=[NO_APOLOGY, Equals(value="007")]),
    ]
    assert reading.notes[0].endswith("ignored `description`, `providers`, `metric`.")


def test_a_chat_prompt_survives_quotes_in_a_variable(read):
    turns = [("system", "Be kind."), ("user", "Hi"), ("assistant", "Hello"), ("user", "{{q}}")]
    prompt = json.dumps([{"role": role, "content": content} for role, content in turns])
    (case,) = read([{"prompts": [prompt], "tests": [{"vars": {"q": 'Say "a"'}, "assert": [FINE]}]}]).cases
    assert (case.input, case.earlier) == ('Say "a"', [Exchange(user="Be kind.\n\nHi", assistant="Hello")])


@pytest.mark.parametrize(
    ("kind", "value", "passes", "fails"),
    [
        ("equals", 4, "4", "It is 4"),
        ("contains", "Lima", "In Lima.", "in lima"),
        ("contains", "\n", "a\nb", "a b"),
        ("icontains", "Lima", "in LIMA", "Cusco"),
        ("contains-any", ["a", 7], "7", "b"),
        ("icontains-any", 'x, "y,z"', "Y,Z", "y"),
        ("contains-all", ["a.", "b"], "b\na.", "ax b"),
        ("icontains-all", "a, b", "B A", "A"),
        ("starts-with", "1.", "1. Go", "12\n1."),
        ("regex", r"^\d{3}$", "123", "1234"),
        ("is-json", None, '{"a": [1.5, "\\"", null, {}]}', '{"a": 1,}'),
    ],
)
async def test_an_assertion_and_its_opposite_grade_as_in_promptfoo(read, kind, value, passes, fails):
    async def verdicts(named):
        (case,) = read([a_test({"type": named, "value": value})]).cases
        return [
            await first_failure(case, Work(reply, [], Path()), None, None) is None
            for reply in (passes, fails)
        ]

    assert await verdicts(kind) == [True, False]
    assert await verdicts(f"not-{kind}") == [False, True]


def test_json_values_schemas_rubrics_and_sets_are_mapped(read):
    schema = {"type": "array", "minItems": 1}
    assertions = [
        {"type": "equals", "value": [1, "1"]},
        {"type": "assert-set", "assert": [{"type": "is-json", "value": schema}]},
        {"type": "llm-rubric", "value": "Is polite"},
    ]
    assert read([a_test(*assertions, threshold=1)]).cases[0].checks == [
        Json(value=[1, "1"]),
        Json(json_schema=schema),
        Rubric(question="Does the reply meet this requirement? Is polite"),
    ]


def test_a_table_takes_its_checks_from_expected_columns(read):
    text = (
        "text,__expected1,__expected2,__description,__prefix,__metadata:category,notes\n"
        'Peru?,"contains-any: Lima, Cusco",not-icontains:sorry,first,"Capital of ",places,old\n'
        "A snake?,python,,,,,\n"
        "Sign?,Note: closed,is-json,,,,\n"
    )
    assert read(text).cases == [
        Case(
            input="Capital of Peru?",
            checks=[Contains(any_of=["Lima", "Cusco"]), NO_APOLOGY],
            label="first",
            tags=["places"],
        ),
        Case(input="A snake?", checks=[Equals(value="python")]),
        Case(input="Sign?", checks=[Equals(value="Note: closed"), Json()]),
    ]


@pytest.mark.parametrize(
    "cell", ["javascript: true", "similar(0.8):hi", "file://a.py", "contains-json", "fn:1"]
)
def test_an_unsupported_cell_is_not_taken_for_text_to_equal(read, cell):
    reading = read(f"q,__expected\na,b\nc,{cell}\n", skip_unsupported=True)
    assert (len(reading.cases), len(reading.skipped)) == (1, 1)


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        (a_test(FINE, {"type": "python", "value": "True"}), "the `python` assertion is not supported"),
        (
            a_test(FINE, {"type": "contains", "value": "file://a.txt"}),
            "`file://a.txt` refers to another file",
        ),
        (a_test({**FINE, "weight": 0}), "a `weight` of `0`"),
        (a_test({**FINE, "transform": "output.trim()"}), "an assertion's `transform` changes what passes"),
        (a_test({"type": "llm-rubric", "value": "Kind", "threshold": 0.8}), "an assertion's `threshold`"),
        (a_test({"type": "assert-set", "threshold": 0.5, "assert": [FINE]}), "an assertion's `threshold`"),
        (a_test({**FINE, "value": "{{question | upper}}"}), "`{{question | upper}}` is template code"),
        (a_test({**FINE, "value": "{{env.HOME}}"}), "`env.HOME` is only known while promptfoo runs"),
        (a_test(FINE, threshold=0.5), "a `threshold` of `0.5`"),
        (a_test(FINE, options={"transform": "output"}), "the option `transform`"),
        (a_test(FINE, vars={"question": ["Fine?", "file://a.png"]}), "`file://a.png` refers to another file"),
        (a_test(), "this test has no assertions"),
    ],
)
def test_a_test_is_never_imported_with_fewer_checks(read, refusal, test, cause):
    rows = [a_test(FINE, vars={"question": "Kept?"}), test]
    assert refusal(rows).startswith(f"suite, line 2: {cause}")
    reading = read(rows, skip_unsupported=True)
    assert [case.input for case in reading.cases] == ["Kept?"]
    assert len(reading.skipped) == 1


def test_an_unsupported_default_rules_out_every_test(refusal):
    message = refusal(CONFIG.replace("not-icontains", "similar"), skip_unsupported=True)
    assert [line[:14] for line in message.splitlines()] == [
        "suite, line 11",
        "suite, line 16",
        "Nothing was im",
    ]
    assert "See line 8." in message


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("prompts:\n", "prompts:\n  - Other\n", "there are 2 `prompts`"),
        ("'Translate to {{ language }}: {{text}}'", "file://prompt.txt", "is kept elsewhere"),
        ("{{text}}", "{{txet}}", "line 11: the template uses `txet`"),
        ("defaultTest", "defaultTests", "`defaultTests` looks like `defaultTest`"),
        ("short}\n    assert", "short}\n    asserts", "line 11: `asserts` looks like `assert`"),
        ("type: contains", "type: contians", "line 15: `contians` looks like `contains`"),
        ("weight", "wieght", "line 15: `wieght` is not a field of an assertion"),
        ("providers", "scenarios", "`scenarios` can add or change tests"),
    ],
)
def test_an_ambiguous_or_misspelt_config_is_refused(refusal, old, new, message):
    assert message in refusal(CONFIG.replace(old, new), skip_unsupported=True)


def test_without_a_prompt_the_input_must_be_plain_to_see(read, refusal):
    text = "language,text,__expected\nFrench,Hello,Bonjour\n"
    assert "no prompt to say how `language`, `text` make up the input" in refusal(text)
    assert read(text, input_column="text").cases[0].input == "Hello"
    assert "line 2: `input` is empty" in refusal("text,Remarks,__expected\n,Not the input,b\n")
    assert "line 2: `contians` looks like `contains`" in refusal("q,__expected\na,contians: b\n")
