"""Of several changes on probation, only the one that owns a fault is doubted or undone."""

import pytest

from evals.canary.review import review, review_rating
from pawl.agent.handover import INTERRUPTED
from pawl.base.trees import changed_paths
from pawl.improve.undoing import start_new_versions
from pawl.settings.changes import CanarySettings
from pawl.store.changes import rollback
from pawl.store.changes.examples import Installation
from pawl.store.record.verify import verify
from tests.support.hearing import hear
from tests.support.live import CANDIDATE, CONTROL, adopted, calling, noted, serve, states, told
from tests.support.samples import skill, tool
from tests.support.writer import reads

BROKEN = "ZeroDivisionError: division by zero"


def down(version):
    return "down"


def installed(store, name="report"):
    change = adopted(store, name, files={f"skills/{name}/SKILL.md": skill(name)})
    asked = {"claim": "requested", "installation": Installation(kind="skill", name=name)}
    return store.changes.conclude(change.id, "adopted", "Confirmed.", only_from=("adopted",), **asked)


def lacks(store, version):
    return changed_paths(store.versions.tree(version), store.versions.tree(store.incumbent()))


def test_a_failing_tool_is_undone_alone_however_many_changes_came_after_it(store):
    _, last = [adopted(store, name) for name in "abc"], installed(store)
    for _ in range(12):
        serve(store, events=calling("a", BROKEN))
    assert states(store) == ["rolled_back", "adopted", "adopted", "adopted"]
    assert (lacks(store, last.candidate), verify(store.db).problems) == (["tools/a.py"], [])


def test_a_tools_errors_belong_to_the_change_that_wrote_it_last(store):
    adopted(store, "a"), adopted(store, "again", files={"tools/a.py": tool("a", "return 1 // 0")})
    adopted(store, "b")
    for _ in range(3):
        serve(store, events=calling("a", BROKEN))
    assert states(store) == ["adopted", "rolled_back", "adopted"]


@pytest.mark.parametrize(
    ("call", "state"),
    [
        (calling("a", "Argument a: Input should be a valid integer.", ran=False, a="A-1"), "adopted"),
        (calling("a", "ValueError: invalid literal for int() with base 10: 'A-1'", n="A-1"), "adopted"),
        (calling("a", "ValueError: invalid literal for int() with base 10: 'x'", at="x:30"), "adopted"),
        (calling("a", "ValueError: month must be in 1..12", month=13), "adopted"),
        (calling("a", "KeyError: 'XYZ'", codes=["EUR", "XYZ"]), "adopted"),
        (
            calling("a", "FileNotFoundError: [Errno 2] No such file: '/workspace/b.csv'", path="b.csv"),
            "adopted",
        ),
        (calling("a", "URLError: <urlopen error timed out>"), "adopted"),
        (calling("a", INTERRUPTED.content), "adopted"),
        (calling("a", "KeyError: 'rate'", code="EUR"), "rolled_back"),
        (calling("a", "FileNotFoundError: [Errno 2] No such file: 'rates.json'", code="EUR"), "rolled_back"),
        (calling("a", "ValueError: not enough values to unpack", code="EUR"), "rolled_back"),
        (calling("a", "RuntimeError: it failed on EUR", code="EUR"), "rolled_back"),
    ],
)
def test_bad_arguments_and_the_world_are_not_a_tools_fault(store, call, state):
    adopted(store, "a")
    for _ in range(7):
        serve(store, events=call)
    assert states(store) == [state]


def test_a_tripwire_takes_along_only_the_change_that_conflicts_and_names_it(store):
    adopted(store, "a", files={"tools/a.py": tool("a", "return a"), "prompts/notes/a.md": "Use a.\n"})
    adopted(store, "b")
    rival = adopted(store, "rival", files={"prompts/notes/a.md": "Always use a.\n"})
    adopted(store, "c")
    for _ in range(3):
        serve(store, events=calling("a", BROKEN))
    assert states(store) == ["rolled_back", "adopted", "rolled_back", "adopted"]
    assert f"{rival.id} went with it" in told(store)


def test_thumbs_down_on_turns_that_used_no_new_tool_or_skill_switch_nothing_off(store, draws):
    draws(CONTROL)
    adopted(store, "a"), adopted(store, "b"), installed(store)
    assert {serve(store, rating=down)[1] for _ in range(8)} == {store.incumbent()}
    assert told(store) == ""


def test_a_control_lacks_only_the_change_in_doubt_which_is_then_undone_alone(store, draws):
    draws(CONTROL)
    first, _, _ = adopted(store, "a"), noted(store, "b"), installed(store)
    for _ in range(3):
        serve(store, events=calling("a"), rating=down)
    [recheck] = store.watches.running("recheck")
    assert (recheck.change, lacks(store, serve(store)[1])) == (first.id, ["tools/a.py"])

    draws(CANDIDATE, CONTROL, CONTROL, CONTROL)
    while store.watches.running("recheck"):
        serve(store, rating=lambda version: "up" if version == recheck.control else "down")
    assert (states(store), store.incumbent()) == (["rolled_back", "adopted", "adopted"], recheck.control)


def test_harm_under_an_innocent_change_is_found_and_the_innocent_one_stays(store, draws):
    harmful, _ = noted(store, "a"), noted(store, "b")
    draws(CANDIDATE, CONTROL, CONTROL, CONTROL)
    for _ in range(200):
        serve(
            store,
            rating=lambda version: "down" if harmful.candidate in store.versions.edits(version) else "up",
        )
        if "rolled_back" in states(store):
            break
    assert states(store) == ["rolled_back", "adopted"]


def test_what_the_owner_installed_is_never_switched_off_on_a_doubt(store, draws):
    draws(CONTROL)
    change = installed(store)
    served = {serve(store, events=calling("read_skill", name="report"), rating=down)[1] for _ in range(8)}
    assert (served, told(store).count(f"`pawl rollback --only {change.id}`")) == ({change.candidate}, 1)


@pytest.mark.parametrize("label", ["rule", "complaint"])
async def test_a_correction_that_teaches_a_rule_raises_no_doubt(gate, store, model, label):
    noted(store, "a")
    said = [f"Always give {what} in metric units." for what in ("weights", "lengths", "speeds")]
    model.reader = reads(dict.fromkeys(said, label))
    for correction in said:
        store.turns.rate(turn := serve(store)[0], "down", correction)
        review_rating(store, turn)
    assert not store.watches.running("recheck")
    await hear(gate.runtime)
    review(store)
    assert bool(store.watches.running("recheck")) == (label == "complaint")


async def test_a_recheck_ends_when_its_doubt_turns_out_to_be_teaching(gate, store, model):
    noted(store, "a")
    model.reader = reads({"Always be brief.": "rule"})
    for _ in range(3):
        serve(store, rating=down)
    assert store.watches.running("recheck")
    serve(store, "Always be brief.")
    await hear(gate.runtime)
    review(store)
    assert not store.watches.running("recheck")


def test_a_change_that_cannot_be_left_out_alone_gets_no_recheck(store, draws):
    draws(CONTROL)
    first = adopted(
        store, "a", files={"tools/a.py": tool("a", "return a"), "tools/b.py": tool("b", "return a")}
    )
    rival = adopted(store, "rival", files={"tools/b.py": tool("b", "return b")})
    assert {serve(store, events=calling("a"), rating=down)[1] for _ in range(4)} == {rival.candidate}
    assert f"{first.id} (tools/a.py, tools/b.py) may do harm" in told(store)
    assert f"a conflict in tools/b.py with {rival.id}" in told(store)


async def test_a_control_that_does_not_start_never_serves(gate, store, draws):
    draws(CONTROL)
    adopted(store, "a")
    adopted(store, "b", files={"tools/b.py": "open('/harness/tools/a.py')\n" + tool("b", "return a")})
    for _ in range(3):
        serve(store, events=calling("a"), rating=down)
    assert store.watches.running("recheck")
    await start_new_versions(gate.runtime)
    assert (serve(store)[1], states(store)) == (store.incumbent(), ["adopted", "adopted"])
    assert ("tools/b.py does not load" in told(store), rollback.unstarted(store).all()) == (True, {})


def test_a_stored_recheck_against_the_seed_is_ended(store):
    seed, _, last = store.incumbent(), noted(store, "a"), adopted(store, "b")
    store.watches.open("recheck", last.id, last.candidate, seed, CanarySettings())
    review(store)
    assert not store.watches.running("recheck")
