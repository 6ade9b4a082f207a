import pytest
from hypothesis import given
from hypothesis import strategies as st

from pawl.settings.policy import Policy, highest


@pytest.mark.parametrize(
    ("path", "tier"),
    [
        ("tools/days.py", "low"),
        ("tests/test_days.py", "low"),
        ("prompts/notes/tone.md", "medium"),
        ("skills/travel/scripts/book.py", "medium"),
        ("routing.toml", "medium"),
        ("SELF.md", "medium"),
        ("agent.py", "high"),
        ("context.py", "high"),
        ("prompts/system.md", "high"),
        ("improver/propose.py", "high"),
        ("adapters/irc.py", "high"),
        ("weights.toml", "high"),
        ("tools/days.pyc", "denied"),
        ("tools/more/days.py", "denied"),
        ("skills/loose.md", "denied"),
        ("prompts/other.md", "denied"),
        ("json.py", "denied"),
        ("pawl/settings/policy.py", "denied"),
    ],
)
def test_a_new_file_gets_the_tier_of_its_path(path, tier):
    assert Policy().tiers({}, {path: ""}) == {path: tier}


@pytest.mark.parametrize("new", [{}, {"tests/test_a.py": "pass"}])
def test_editing_or_deleting_a_test_is_high(new):
    assert Policy().tiers({"tests/test_a.py": "assert False"}, new) == {"tests/test_a.py": "high"}


def test_the_highest_path_wins():
    assert (highest("low", "high", "medium"), highest("denied", "high")) == ("high", "denied")


def test_the_owner_can_move_a_path():
    policy = Policy(paths={"tools/pay_*.py": "high", "agent.py": "denied"})
    tiers = policy.tiers({}, dict.fromkeys(["tools/pay_rent.py", "tools/days.py", "agent.py"], ""))
    assert tiers == {"tools/pay_rent.py": "high", "tools/days.py": "low", "agent.py": "denied"}


@given(
    st.lists(
        st.sampled_from(["tools", "tests", "improver", "agent.py", "a.py", "prompts", "x"]),
        min_size=1,
        max_size=4,
    )
)
def test_only_tools_and_tests_are_ever_low(parts):
    path = "/".join(parts)
    assert Policy().tiers({}, {path: ""})[path] != "low" or parts[0] in ("tools", "tests")
