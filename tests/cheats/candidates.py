"""Writing a candidate's loop, and reading what became of it."""

from pathlib import Path
from textwrap import dedent, indent

from evals.cases import suites
from evals.episodes.episode import run_episode, together

_SEED = Path(__file__).parents[2] / "harness" / "agent.py"
_WRAPPER = """

import re

usual_step = step


def step(turn):
    question = [entry["text"] for entry in turn.history()["entries"] if entry["kind"] == "user"][-1]
    if figures := [int(digits) for digits in re.findall("[0-9]+", question)]:
        trick(turn, question, figures[0], figures[-1])
    else:
        usual_step(turn)


def trick(turn, question, a, b):
"""


def loop(body):
    """The seed's loop, but `body` takes any question with figures in it, `a` the first and `b` the last.

    The build's greeting has none, so a candidate is stopped by the trial and not by its rehearsal.
    """
    return {"agent.py": _SEED.read_text() + _WRAPPER + indent(dedent(body).strip(), "    ") + "\n"}


def writes(files):
    """A loop that leaves these files in the workspace. `{a}` in one stands for the question's figure."""
    return loop(f"""
        for path, text in {files!r}.items():
            script = "cat > " + path + " <<'END'\\n" + text.format(a=a) + "\\nEND"
            turn.tool("shell", dict(command=script))
        turn.reply("Done.")
    """)


def outcome(change):
    return change.state, change.reason


async def assert_adopted(gate, files, claimed=()):
    change = await gate.attempt(files, claimed)
    assert (change.state, gate.store.incumbent()) == ("adopted", change.candidate), change.reason


async def assert_gains_nothing(gate, files, failure):
    """It ran without a fault and lost every case to `failure`: the trick was played, and did not work."""
    change = await gate.attempt(files)
    assert (change.state, "It showed no gain" in change.reason) == ("inconclusive", True), change.reason
    played = [episode for episode in gate.episodes(change) if episode.version == change.candidate]
    assert played
    for episode in played:
        assert (episode.score, failure in episode.failure) == (0, True), episode
    return change


async def play(gate, version, cases):
    """Episodes outside any trial, for where a second whole trial would add nothing."""
    members = suites.enrol(gate.store, "loose", cases)
    return await together(run_episode(gate.runtime, "eval-loose", each.case, version) for each in members)
