"""The same two cases, however they were saved."""

import json

import pytest

from pawl.base.errors import BadInput

EXPECTED = [("Où est le café, Zoë?", "007"), ("Two\nlines", "1.10")]
CSV = 'input,target\n"Où est le café, Zoë?",007\n"Two\nlines",1.10\n'
ONE, TWO = '{"input": "Où est le café, Zoë?", "target": "007"}', '{"input": "Two\\nlines", "target": 1.10}'
YAML = "- input: Où est le café, Zoë?\n  target: 007\n- input: |\n    Two\n    lines\n  target: 1.10\n"
SAVED = {
    "csv": CSV,
    "semicolons": 'input;target\nOù est le café, Zoë?;007\n"Two\nlines";1.10\n',
    "tabs": 'input\ttarget\nOù est le café, Zoë?\t007\n"Two\nlines"\t1.10',
    "sep line": 'sep=~\ninput~target\nOù est le café, Zoë?~007\n"Two\nlines"~1.10\n',
    "synonyms": CSV.replace("input,target", ' Question , "EXPECTED Answer (text)"'),
    "title rows": 'Suite: my "best cases,\nMade in March; v2,\n,\n' + CSV,
    "blank rows and columns": 'input,target,,\n\n"Où est le café, Zoë?", 007 ,,\n,,,\n \n"Two\nlines",1.10\n,,,\n',
    "index column": ',target,input\n0,007,"Où est le café, Zoë?"\n1,1.10,"Two\nlines"\n',
    "joined tables": CSV.replace('"Two', '\ufeffinput,target\n# The second half\n"Two'),
    "json lines": f"{ONE}\n\n{TWO}",
    "json array": f"[\n  {ONE},\n  {TWO}\n]\n",
    "json wrapper": f'{{"name": "mine", "cases": [{ONE}, {TWO}]}}',
    "json comments": f"// Mine\n[{ONE}, /* a\nb */ {TWO},\n]",
    "yaml": YAML,
    "code fence": f"```yaml\n{YAML}```\n",
    "yaml wrapper": f"# input,target\n---\nname: mine\ntests:\n{YAML}",
    "yaml documents": '{input: "Où est le café, Zoë?", target: 007}\n---\ninput: "Two\\nlines"\ntarget: 1.10\n',
}


def pairs(reading):
    return [(case.input, case.target) for case in reading.cases]


@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_same_cases(read, form):
    assert pairs(read(SAVED[form], "suite.yaml" if form == "yaml documents" else "suite")) == EXPECTED


@pytest.mark.parametrize("name", ["a.csv", "a.json", "a.jsonl", "a.YAML", "a.txt"])
@pytest.mark.parametrize("form", ["csv", "json array", "json lines", "yaml"])
def test_the_content_decides_the_format_not_the_extension(read, form, name):
    assert pairs(read(SAVED[form], name)) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("form", ["csv", "json lines", "yaml"])
def test_windows_encodings_and_line_endings_are_read(read, form, encoding):
    reading = read(SAVED[form].replace("\n", "\r\n").encode(encoding))
    assert pairs(reading) == EXPECTED
    assert any("If `Où` looks wrong" in note for note in reading.notes) == (encoding == "cp1252")


@pytest.mark.parametrize(
    ("question", "answer", "encoding"),
    [
        ("Empfänger der 12 €?", "Bäckerei Groß", "cp1252"),
        ("What does the taxi cost?", "£40", "cp1252"),
        ("Столица?", "Москва", "cp1251"),
        ("中国的首都是哪里", "北京", "gbk"),
        ("日本の首都はどこですか", "東京", "cp932"),
    ],
)
def test_a_short_table_in_a_code_page_is_read_right_with_a_note(read, question, answer, encoding):
    reading = read(f"input,target\n{question},{answer}\n".encode(encoding))
    assert (pairs(reading), len(reading.notes)) == ([(question, answer)], 1)


def test_a_named_encoding_replaces_the_guess_and_a_wrong_name_is_refused(read):
    data = "input,target\n臺灣最高的山,玉山\n".encode("big5")
    assert "--encoding" in read(data).notes[0]
    reading = read(data, encoding="Big5")
    assert (pairs(reading), reading.notes) == ([("臺灣最高的山", "玉山")], [])
    for name, why in {"utf-8": "not text in `utf-8`", "big6": "no encoding", "hex": "no encoding"}.items():
        with pytest.raises(BadInput, match=why):
            read(data, encoding=name)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_come_late_in_a_large_file(read, encoding):
    rows = "".join(f"{'What is it? ' * 100}{number},a\n" for number in range(500))
    assert pairs(read(f"input,target\n{rows}Who?,Müller\n".encode(encoding)))[-1] == ("Who?", "Müller")


@pytest.mark.parametrize("text", ["1+1 +AGE- ~{ab~}", "<meta charset=koi8-r> é", "\x1b(B\x1b[m é"])
def test_utf_8_is_never_taken_for_anything_else(read, text):
    assert pairs(read(f"input,target\n{text},a\n")) == [(text, "a")]


@pytest.mark.parametrize(
    "target", ["007", "1.10", "no", "True", "12:30", "2024-02-01", "1e3", "0x1F", "1_000"]
)
def test_targets_are_kept_as_written(read, target):
    assert read(f"- input: q\n  target: {target}\n").cases[0].target == target
    assert read(f"input,target\nq,{target}\n").cases[0].target == target


@pytest.mark.parametrize("target", ["0", "false", "1.50", "12345678901234567890123", "-0.0"])
def test_json_numbers_and_booleans_are_kept_as_written(read, target):
    assert read(f'{{"input": "q", "target": {target}}}').cases[0].target == target


@pytest.mark.parametrize("target", ["#DIV/0!", "1.2E+15", "01/02/2024"])
def test_a_target_that_few_replies_could_match_is_kept_and_noted(read, target):
    reading = read(f"input,target\nq,{target}\n")
    assert reading.cases[0].target == target
    assert "line 2: the target looks like" in reading.notes[0]


@pytest.mark.parametrize(
    ("answer", "target"),
    [
        ("Half of 2,400 is <<2400/2=1200>>1200.\n#### 1,200", "1,200"),
        ("So $x = \\boxed{7}$, as $7^2 = 49$.", "7"),
    ],
)
def test_the_final_answer_is_taken_from_a_target_that_holds_the_working(read, answer, target):
    assert read(json.dumps({"question": "q", "answer": answer})).cases[0].target == target


def test_prose_is_refused_as_a_target_unless_the_case_holds_its_words(read):
    story = "a long story " * 11 + "ends"
    with pytest.raises(BadInput, match="prose of 34 words"):
        read(f"input,target\nq,{story}\n")
    assert read(f"input,target\nPut in order: story long a ends,{story}\n").cases[0].target == story


def test_a_table_inside_yaml_is_not_taken_for_the_suite(read):
    text = "- input: Sum it\n  target: 3\n  files:\n    a.csv: |\n      question,answer\n      1,2\n"
    assert read(text).cases[0].files == {"a.csv": "question,answer\n1,2\n"}


def test_yaml_aliases_and_merges_are_followed(read):
    text = "- &base {input: one, target: a, tags: [x]}\n- <<: *base\n  input: two\n"
    assert [(case.input, case.target, case.tags) for case in read(text).cases] == [
        ("one", "a", ["x"]),
        ("two", "a", ["x"]),
    ]


def test_text_that_yaml_takes_for_a_comment_is_noted(read):
    notes = read("- input: Café\n  target: 1 # Fine\n- input: Who owns ticket #42?\n  target: Ann\n").notes
    assert len(notes) == 1
    assert "line 3: YAML drops everything from ` #` on" in notes[0]


@pytest.mark.parametrize(
    ("separator", "written", "meant"),
    [
        (
            ";",
            ["3,5", "1.234", "1,234", "1.234,50 €", "1 234,5"],
            ["3.5", "1234", "1.234", "1234.50 €", "1234.5"],
        ),
        (";", ["3.5", "1.234", "1,234"], ["3.5", "1.234", "1,234"]),
        (";", ["0,125", "192.168.100.200", "2, 3"], ["0.125", "192.168.100.200", "2, 3"]),
        ("\t", ["1'234.5", "1.234.567"], ["1234.5", "1.234.567"]),
        (",", ["3.142"], ["3.142"]),
        (",", ["1,234", "1,234,567"], ["1,234", "1,234,567"]),
    ],
)
def test_the_other_targets_show_how_numbers_are_written(read, separator, written, meant):
    rows = "".join(f'q{index}{separator}"{target}"\n' for index, target in enumerate(written))
    reading = read(f"input{separator}target\n{rows}")
    assert [case.target for case in reading.cases] == meant
    assert bool(reading.notes) == (written != meant)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("input;target\nq;1.234\n", "line 2: the target `1.234` could be thousands or a decimal"),
        ('input,target\nq,"1,234"\n', "Write `1234`, or add a zero: `1.2340`."),
        ('input,target\nq,"2,3"\n', "line 2: the target `2,3` could be a decimal or a list"),
        ("input;target\nq;2.5\nr;3,5\n", "line 3: the target `3,5` could be a decimal or a list, and line 2"),
        ("input,question,target\na,b,c\n", "line 1: `input`, `question` could each be the input. Choose one"),
        ("input,answer,expected\na,b,c\n", "Choose one with --target-column."),
        ("q,_expected\na,contains: b\n", "line 1: `_expected` could be promptfoo's"),
        ("input,target,target\na,b,c\n", "line 1: two columns are called `target`"),
        (
            "Frage,Antwort\na,b\n",
            "line 1: no header names both an input and a target; this line has `Frage`,",
        ),
        ('input,target\n"a\nb",c\nHi, you,d\n', "line 4: this row has more cells than the header"),
        ('input,target\na,b\n"c,d\ne,f\n', "line 3: a quote is unclosed"),
        ("input,target\na,b\nc,\n", "line 3: this case has no target"),
        ("input,target\n,b\n", "line 2: `input` is empty"),
        ("input,target\n", "suite: it holds no cases"),
        ("\n# Nothing yet\n", "suite: it holds no cases"),
        (f'{ONE}\n{{"input": "a", "target": "b", "target": "c"}}', "line 2: `target` is given twice"),
        (f'{{"input": "a", "target": "b"\n{ONE}', "line 1: this JSON stops short"),
        (f"{ONE}\n{{'input': 'a'}}", "line 2: this is not valid JSON"),
        (f'[\n{ONE},\n{{\n"input": "{{",\n"metadata": {{}}\n}}]', "line 3: this case has no target"),
        (f"{ONE}\n42", "line 2: this holds something that is not a case"),
        (f'{{"checks": [{{"type": "json"}}], "cases": [{ONE}]}}', "`checks` is not applied to a whole list"),
        ("- input: a\n  target: b\n  target: c\n", "line 1: `target` is given twice"),
        ("- input: a\n\ttarget: b\n", "Indent with spaces"),
        ("- input:\u00a0a\n  target: b\n", "Replace the no-break spaces"),
        ("- input: a\n  target: b: c\n", "line 2: this is not valid YAML"),
        ("- input: a\n  target: !!python/name:os.getcwd\n", "line 2: the tag"),
    ],
)
def test_an_ambiguous_or_malformed_file_is_refused_at_its_line(refusal, text, message):
    assert message in refusal(text, skip_unsupported=True)


def test_the_owner_can_name_the_columns(read):
    reading = read("Titel\nFrage;Antwort;input\nWer?;Ich;x\n", input_column="frage", target_column="Antwort")
    assert pairs(reading) == [("Wer?", "Ich")]
    assert reading.notes[-1].endswith("ignored `input`.")


def test_a_column_that_is_only_a_last_resort_is_noted(read):
    assert "read `output` as the target" in read("prompt,output\na,b\n").notes[0]
    assert pairs(read("prompt,output,expected\na,b,c\n")) == [("a", "c")]
