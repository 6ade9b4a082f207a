import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.canary.__main__ import WORLDS
from benchmarks.canary.lives import live
from evals.canary import tripwires
from pawl.store.changes.traffic import Served


def turn(**fields):
    return Served(number=0, conversation="", version="", **fields)


RATINGS = st.lists(st.sampled_from(["up", "down", None]), min_size=1, max_size=6)


@given(st.lists(st.tuples(RATINGS, st.floats(0.01, 0.25)), max_size=6))
def test_whatever_the_user_does_an_equal_version_has_a_mean_evidence_of_one(conversations):
    mean = 0
    for drawn in itertools.product([True, False], repeat=len(conversations)):
        units = [
            tripwires.Unit(watched, share, [turn(rating=rating) for rating in ratings])
            for watched, (ratings, share) in zip(drawn, conversations, strict=True)
        ]
        chance = math.prod(unit.share if unit.watched else 1 - unit.share for unit in units)
        mean += chance * tripwires.accept_evidence(units)
    assert mean == pytest.approx(1)


@pytest.mark.parametrize(
    ("own", "control", "trips"),
    [
        ("x", "", False),
        ("xx", "", True),
        ("." * 50 + "xx", "", False),
        ("." * 50 + "xxx", "", True),
        (("." * 30 + "x") * 9, "", False),
        ("." * 50 + "xxx", "....x" * 9, False),
        ("..xxx", ".x" * 9, True),
        ("." * 50 + "x" * 7, ".x" * 9, True),
    ],
)
def test_crashes_are_held_against_those_of_the_control(own, control, trips):
    def turns(marks):
        return [turn(fault="Crashed." if mark == "x" else None, own_fault=mark == "x") for mark in marks]

    assert (tripwires.fault_alarm(turns(own), turns(control)) >= 1) == trips


@pytest.mark.parametrize(
    ("uses", "trips"), [("xx", False), ("xxx", True), (".xxxxx", False), (".xxxxxx", True)]
)
def test_a_tool_that_has_worked_is_allowed_more_errors(uses, trips):
    own = [turn(tools={"a": mark == "."}) for mark in uses]
    assert bool(tripwires.failing_tool(own, ["a"])) == trips


def test_the_benchmark_tells_a_crashing_version_from_a_sound_one():
    worlds = {world.name: world for world in WORLDS}
    crashing, sound = (live(worlds[name], 0) for name in ("Crashes on every turn", "Equal; 1 in 20 rated"))
    assert (crashing.rolled_back, crashing.turns <= 3, sound.rolled_back) == (True, True, False)
