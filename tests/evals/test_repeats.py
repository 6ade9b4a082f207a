import pytest

from evals.trial.repeats import rolled_back_before
from pawl.store.changes import adoption, rollback
from tests.support.live import proved

LOOP = "def total(items):\n    for item in items:\n        count = item\n        return count\n"
NOTE = "Always answer in French.\n"


@pytest.mark.parametrize(
    ("first", "second", "repeats"),
    [
        (
            {"tools/a.py": LOOP},
            {"tools/a.py": "# Again.\n" + LOOP.replace(" = ", "="), "SELF.md": "Me."},
            True,
        ),
        ({"tools/a.py": LOOP}, {"tools/a.py": LOOP.replace("        return", "    return")}, False),
        ({"prompts/notes/a.md": NOTE}, {"prompts/notes/b.md": NOTE.upper().replace(" ", "\n")}, True),
        ({"prompts/notes/a.md": NOTE, "tools/a.py": LOOP}, {"tools/a.py": LOOP}, False),
    ],
)
def test_a_rolled_back_edit_is_known_again_and_its_repair_is_not_mistaken_for_it(
    store, first, second, repeats
):
    seed = store.versions.tree(store.incumbent())
    candidate = store.versions.commit(seed | first, store.incumbent(), "First")
    adoption.adopt(store, store.changes.advance(proved(store, "a").id, candidate=candidate).id)
    rollback.roll_back(store)
    assert bool(rolled_back_before(store, seed, seed | second)) == repeats
