import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pawl.base.errors import BadInput
from pawl.store.versions.merging import merge, unresolved

OLD = "".join(f"line {number}\n" for number in range(9))
OURS, THEIRS, RIVAL = (OLD.replace(*edit) for edit in (("1", "ours"), ("7", "theirs"), ("1", "theirs")))


def test_edits_in_different_places_are_both_kept():
    old = {"both": OLD, "same": OLD, "seed": OLD, "agent": OLD, "dropped": OLD}
    new = {"both": THEIRS, "same": OURS, "seed": THEIRS, "agent": OLD, "new": "n"}
    merged = merge(old, new, {**old, "both": OURS, "same": OURS, "agent": OURS, "tool": "t"})
    assert merged.files == {**new, "both": OURS.replace("7", "theirs"), "agent": OURS, "tool": "t"}
    assert (merged.merged, merged.conflicts) == (["both"], {})


@pytest.mark.parametrize(
    ("old", "new", "live", "why"),
    [
        (OLD, RIVAL, OURS, "the same lines, in 1 place"),
        (OLD, None, OURS, "the new seed removes it"),
        (OLD, THEIRS, None, "the agent removed it"),
        (None, "a", "b", "both added it"),
        (OLD + "\0", THEIRS + "\0", OURS + "\0", "cannot merge it"),
    ],
)
def test_a_conflict_is_explained_marked_and_settled_either_way(old, new, live, why):
    trees = [{} if text is None else {"a.py": text} for text in (old, new, live)]
    merged = merge(*trees)
    assert why in merged.conflicts["a.py"]
    assert unresolved(merged.files) == ["a.py"]
    assert {*(live or "").splitlines(), *(new or "").splitlines()} <= {*merged.files["a.py"].splitlines()}
    assert (merge(*trees, keep=["a.py"]).files, merge(*trees, take=["a.py"]).files) == (trees[2], trees[1])


def test_a_file_in_the_way_of_a_folder_is_a_conflict_and_the_agents_stays():
    for new, live in (({"a": "x"}, {"a/b": "y"}), ({"a/b": "y"}, {"a": "x"})):
        merged = merge({}, new, live)
        assert (merged.files, merged.conflicts.keys()) == (live, new.keys())
        assert merge({}, new, live, keep=[*new]).conflicts == {}
        assert merge({}, new, live, take=[*new]).conflicts.keys() == new.keys()


def test_only_a_file_that_the_seed_changes_can_be_kept_or_taken():
    with pytest.raises(BadInput, match="It changes: a"):
        merge({}, {"a": "x"}, {"tool": "t"}, take=["tool"])
    with pytest.raises(BadInput, match="both kept and taken"):
        merge({}, {"a": "x"}, {}, keep=["a"], take=["a"])


def edited(side):
    lines = st.lists(st.integers(0, 8), max_size=2).map(
        lambda places: "".join(f"{side if at in places else 'line'} {at}\n" for at in range(9))
    )
    return st.dictionaries(st.sampled_from("abc"), lines)


@settings(max_examples=30)
@given(edited("theirs"), edited("ours"))
def test_no_line_that_the_agent_wrote_is_lost(new, live):
    merged = merge({"a": OLD, "b": OLD}, new, live)
    for path, text in live.items():
        assert all(line in merged.files[path] for line in text.splitlines() if "ours" in line)
    assert sorted(unresolved(merged.files)) == sorted(merged.conflicts)
