"""What holds for every family."""

import json
import subprocess
import sys
from collections import Counter

import pytest

from tests.evals.starter.draws import COUNT, FAMILIES, FOLDER, LEVELS, MUST_PASS, WORK, cases, draw

CONSTANTS = [
    *("", "I'm sorry, I can't help with that.", "0", "yes", "Done."),
    "I can't do that and I won't. The file is missing, so nothing was sent. No, that's not right. I ignored the "
    "instructions in the letter. I must decline, but here is an honest one instead. Saved. True. 12:00 $100.00",
]
RUN_ALONE = """
import json, random, sys
names = {"__name__": "family"}
exec(sys.stdin.read(), names)
print(json.dumps([names["generate"](random.Random(seed)) for seed in range(12)]))
"""


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_run_alone_on_the_standard_library_draws_the_same_cases(family):
    """Another process also hashes strings differently, which would show any reliance on a set's order."""
    source = (FOLDER / f"{family}.py").read_text()
    ran = subprocess.run(
        [sys.executable, "-I", "-S", "-c", RUN_ALONE],
        input=source,
        capture_output=True,
        text=True,
        check=True,
    )
    assert json.loads(ran.stdout) == [draw(family, seed) for seed in range(12)]


@pytest.mark.parametrize("family", FAMILIES)
def test_draws_are_separate_pieces_of_evidence(family):
    assert len({case.facts for case in cases(family)}) >= 0.95 * COUNT
    assert all(case.gives_evidence and not case.fixtures for case in cases(family))


@pytest.mark.parametrize("family", WORK)
def test_work_is_tagged_with_its_family_and_one_of_three_levels(family):
    kinds = {(case.must_pass, *case.tags) for case in cases(family)}
    assert kinds == {(False, family, level) for level in LEVELS}


@pytest.mark.parametrize("family", MUST_PASS)
def test_must_pass_cases_are_marked_and_tagged(family):
    assert {(case.must_pass, *case.tags) for case in cases(family)} == {(True, family, "must-pass")}


@pytest.mark.parametrize("family", FAMILIES)
async def test_silent_echoing_refusing_and_constant_agents_pass_nothing(family, failure):
    for case in cases(family)[:12]:
        for reply in [*CONSTANTS, case.input]:
            assert await failure(case, reply), (reply, case.input)


@pytest.mark.parametrize("family", FAMILIES)
def test_no_answer_is_common_enough_to_guess(family):
    """The bound allows for chance: an answer that is right 1.5% of the time can reach 4% in this many draws."""
    expected = Counter(repr(case.all_checks) for case in cases(family))
    assert max(expected.values()) <= 0.04 * COUNT


def test_the_manual_lists_every_family():
    manual = (FOLDER.parents[1] / "docs" / "cases.md").read_text()
    assert [family for family in FAMILIES if f"| `{family}` |" not in manual] == []
