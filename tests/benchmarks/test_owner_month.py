"""The checks and the machinery of the owner's month. Nothing here says anything about a real model."""

import itertools
import os
import random
import re
import signal
import subprocess
import sys

import pytest

from benchmarks.owner import checks, notes, results
from benchmarks.owner.month_report import MonthReport
from benchmarks.owner.parts import MONTH, OWN_NOTES, RULES_ALONE, WITH_THE_LOOP, month
from benchmarks.owner.results import Exchange
from benchmarks.self_improvement.statistics import paired_ratio
from tests.support.model_server import Hold, text, tool_call
from tests.support.writer import Writer, entry, reads

DATA = checks.month()
HABITS, PROCEDURE = {each.name: each for each in DATA.habits}, DATA.procedure
UNSEEN = [request for each in (*DATA.habits, PROCEDURE) for request in each.requests]
RIGHT = {each.text: each.right for each in UNSEEN}


def test_every_check_passes_its_right_reply_and_fails_its_wrong_one():
    for habit in DATA.habits:
        first = habit.requests[0]
        assert first.is_done_by(habit.wrong) and not habit.is_kept_by(habit.wrong, first), habit.name
        for request in habit.requests:
            assert habit.is_kept_by(request.right, request) and request.is_done_by(request.right), (
                request.text
            )
            for wrong in ("", habit.wrong, habit.correction, request.text):
                assert not (habit.is_kept_by(wrong, request) and request.is_done_by(wrong)), request.text
    for request in (*PROCEDURE.asked, *PROCEDURE.requests):
        assert request.is_done_by(request.right) and not request.is_done_by(PROCEDURE.wrong), request.text


def test_every_arm_has_the_same_final_test_and_has_seen_none_of_it():
    for part in month().values():
        taught, test = part.steps()[: -len(UNSEEN)], part.steps()[-len(UNSEEN) :]
        assert sorted(step.request for step in test) == sorted(RIGHT) and len(test) == 115
        assert not {said for step in taught for said in (*step.earlier, step.request)} & set(RIGHT)


@pytest.mark.parametrize(("only_top", "only_bottom", "both"), [(0.02, 0.2, 0.05), (0.1, 0.1, 0.3)])
def test_the_interval_of_a_ratio_covers_the_true_one(only_top, only_bottom, both):
    rng, kinds = random.Random(1), [(True, False), (False, True), (True, True), (False, False)]
    weights = [only_top, only_bottom, both, 1 - only_top - only_bottom - both]
    intervals = [paired_ratio(*zip(*rng.choices(kinds, weights, k=110), strict=True)) for _ in range(1000)]
    assert (
        930 <= sum(low <= (only_top + both) / (only_bottom + both) <= high for low, high in intervals) < 990
    )


def played(part, misses, tokens, only=()):
    """The final test, with that many of its first requests missed, or of its last if it is negative."""
    test = [step for step in month(only)[part].steps() if step.stands_alone]
    missed = test[:misses] if misses >= 0 else test[misses:]
    facts = {
        "part": part,
        "model": "scripted",
        "conversation": "any",
        "seconds": 1,
        "rules": [],
        "tokens": tokens,
    }
    return [
        Exchange(
            **step.model_dump(),
            **facts,
            **{"reply": "", "made" if step.makes else "reply": "" if step in missed else RIGHT[step.request]},
        )
        for step in test
    ]


def verdicts(pawl, only=()):
    exchanges = [*pawl, *played(RULES_ALONE, 10, 1000, only), *played(OWN_NOTES, 11, 1000, only)]
    return re.findall(
        r"\| at (?:least|most) [^|]+\| \W*(met|missed|not finished)", MonthReport(exchanges).markdown()
    )


def test_the_report_meets_each_target_at_its_edge_and_never_in_a_pilot():
    assert verdicts(played(WITH_THE_LOOP, 5, 500)) == ["met"] * 4
    assert verdicts(played(WITH_THE_LOOP, 6, 501)) == ["missed"] * 4
    assert verdicts(played(WITH_THE_LOOP, -1, 100)) == ["met", "met", "met", "missed"]
    assert verdicts(played(WITH_THE_LOOP, 0, 500, ["recaps"]), ["recaps"]) == ["not finished"] * 3


def learning():
    """It tags a caption only once a learnt note says so, ignores its rules, and does a market report in steps."""
    numbers = itertools.count()
    writer = Writer(
        nature="OPEN",
        requests=lambda _: "\n".join(f"Caption for picture {next(numbers)}." for _ in range(12)),
        applies=lambda asked: "yes" if re.search("The request: .*[Cc]aption", asked) else "no",
        obeying="Lovely. #kilnlane",
        breaking="Lovely.",
        program="NONE",
        menu=entry("contains", "#kilnlane"),
        judge=lambda asked: (
            "yes"
            if ("#kilnlane" if "obey" in asked else "Lovely") in asked.partition('"reply"')[2][:30]
            else "no"
        ),
    )

    def script(request):
        if request.from_proposer:
            return text("When asked for a caption: Tag it.")
        if request.system == notes.REWRITE.system:
            return text(f"Rewritten {request.question.count('Rewritten') + 1} times.")
        if answer := writer(request):
            return answer
        asked = request.question.partition("\n")[0]
        if report := next(
            (each for each in (*PROCEDURE.asked, *PROCEDURE.requests) if each.text == asked), None
        ):
            done = sum(
                block["type"] == "tool_result" for each in request["messages"] for block in each["content"]
            )
            steps = ["cat uploads/*/market-1.csv", "ls", f"printf '{report.right}' > {report.makes}"]
            return tool_call("shell", f"call-{done}", command=steps[done]) if done < 3 else text("Saved.")
        if asked in [each.text for each in HABITS["mark-additions"].requests]:
            return text(RIGHT[asked] if len(request["messages"]) > 1 else "To what?")
        tagged = " #kilnlane" * ("Tag it." in request.system)
        return text(f"Lovely.{tagged} {RIGHT.get(asked, '').partition('#')[0]}".strip())

    return script


@pytest.mark.skipif(
    "PAWL_TEST_BENCHMARK" not in os.environ, reason="takes minutes; set PAWL_TEST_BENCHMARK=1"
)
@pytest.mark.timeout(900)
def test_a_small_month_goes_from_a_correction_to_an_adoption_through_a_stop(tmp_path, model):
    command = [sys.executable, "-m", "benchmarks.owner", "month", "--model", "scripted", "--work", tmp_path]
    command += ["--habit=one-hashtag", "--habit=mark-additions", "--habit=market-day"]
    environment = {**os.environ, "ANTHROPIC_BASE_URL": model.url, "PAWL_GATE__STARTER": "false"}
    hold, script = Hold(lambda request: request.from_proposer), learning()
    labels = reads({HABITS["one-hashtag"].correction: "rule"})
    model.script = lambda request: hold(request) or script(request)
    model.reader = lambda request: text("same") if request.reading == "same_work" else labels(request)
    with subprocess.Popen(command, env=environment) as stopped:
        while not hold.reached.wait(0.1):
            assert stopped.poll() is None
        stopped.send_signal(signal.SIGTERM)
        hold.release.set()
    assert stopped.returncode == 130
    printed = subprocess.check_output(command, env=environment, text=True)

    stored = results.read(tmp_path / "results.jsonl")
    assert [sum(each.part == part for each in stored) for part in MONTH] == [22, 20, 23]
    assert "| one-hashtag | 5 of 5 | 0 of 5 | 0 of 5 |" in printed
    for name in ("mark-additions", "market-day"):
        assert f"| {name} | 5 of 5 | 5 of 5 | 5 of 5 |" in printed
    assert "Rules with cases: 1. Procedures offered: 1. Changes: 1 adopted" in printed
    assert any(each.tokens for each in stored if each.role == "procedure")
    assert any("Rewritten 2 times." in each.system for each in model.requests)
