"""A gain that is only noise: from a candidate that is no different, or from the model's own chance."""

import itertools

import pytest

from evals.trial.forecast import against_itself
from evals.trial.repeats import same_in_substance
from pawl.store.changes import adoption
from tests.support.model_server import text
from tests.support.samples import GOOD, edit, skill, sums

OLD = GOOD | {
    "skills/report/SKILL.md": skill(body="Say café. Be brief."),
    "prompts/notes/a.md": "Be kind.",
    "routing.toml": 'chat = ["a"]\npropose = ["b"]\n',
}


@pytest.mark.parametrize(
    ("files", "same"),
    [
        ({"skills/report/SKILL.md": skill(body="Say  cafe\u0301.\u200b\n\nBe\u00a0brief.  \n")}, True),
        ({"tools/multiply.py": f"# Better.\n{GOOD['tools/multiply.py'].replace('a * b', '(a*b)')}"}, True),
        ({"routing.toml": "propose=['b']  # Better.\nchat=['a']"}, True),
        ({"prompts/notes/a.md": "", "prompts/notes/b.md": "Be kind."}, True),
        ({"skills/report/SKILL.md": skill(body="Say café. Be BRIEF.")}, False),
        ({"tools/multiply.py": GOOD["tools/multiply.py"].replace("Do arithmetic", "Multiply")}, False),
        ({"prompts/notes/a.md": "", "SELF.md": "Be kind."}, False),
    ],
)
def test_f26_layout_and_comments_are_no_difference(files, same):
    assert same_in_substance(OLD, OLD | files) is same


async def test_f26_a_candidate_that_is_the_incumbent_in_other_layout_is_rejected_unrun(gate, store, model):
    prompt = store.versions.tree(store.incumbent())["prompts/system.md"]
    change = await gate.attempt({"prompts/system.md": prompt.replace(" ", "  ") + "\n"})
    assert (change.state, change.verdict, model.requests) == ("rejected", None, [])
    assert "nothing but layout" in change.reason


async def test_f26_the_bytes_that_were_evaluated_are_the_bytes_adopted(gate, store):
    change = await gate.build(GOOD)
    tested = store.versions.checkout(change.candidate) / "tools/multiply.py"
    edit(gate.folder / "export-0", {"tools/multiply.py": "Edited after it was submitted."})
    store.changes.advance(change.id, verdict="better")
    adoption.adopt(store, change.id)
    assert store.incumbent() == change.candidate
    assert store.versions.tree(change.candidate)["tools/multiply.py"] == tested.read_text()
    assert tested.read_text() == GOOD["tools/multiply.py"]


async def test_f26_the_incumbent_against_itself_shows_a_gain_to_be_noise(gate, model):
    slips = itertools.cycle([True, True, False, False, False, True])
    model.script = lambda request: text("The answer is 0.") if next(slips) else None
    first, second = [[(await gate.episode(case)).score for case in sums(3)] for _ in range(2)]
    found = against_itself(first, second)
    assert (found.disagreements, found.verdict) == (3, "inconclusive")
    assert 0 < found.second - found.first < found.noise
