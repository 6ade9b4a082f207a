"""The strategy for a small model: write one file, and mend it while the build or the practice cases complain."""

import contextlib
import json
import re
from typing import Any, NamedTuple

from improver import wording
from improver.choice import touches
from improver.redraft import redraft
from improver.surfaces import SURFACES, Unusable
from improver.wording import Brief, message
from pawl_turn import BrokerError, Turn

FAILURES_SHOWN = 3
ATTEMPTS_SHOWN = 2
CASES_TRIED = 3
MAX_REPAIRS = 2
"""For the build, and as many again for the practice cases."""
BROKEN, UNTRIED = -1, 0.5


class Draft(NamedTuple):
    score: float
    """The number of cases that it passed, or `BROKEN` or `UNTRIED`."""
    path: str
    content: str


def propose(turn: Turn, brief: Brief, name: str, answer: str | None = None) -> str:
    """`answer` stands in for the model's first."""
    surface = SURFACES[name]
    if name == "routing" and len(brief.get("models", [])) < 2:
        return "There is only one model, so there is nothing to route."
    messages = [message("user", task := _task(turn, brief, name))]
    drafts: list[Draft] = []
    misses = {"build": 0, "practice": 0}
    while max(misses.values()) <= MAX_REPAIRS:
        # Its likeliest draft is its best. Only the later ones need to differ.
        greedy = turn.small_model and not (messages[1:] or brief["attempts"] or brief.get("rivals"))
        wrong: list[dict[str, Any]] = []
        try:
            if answer is None:
                answer = wording.text_of(turn.model(messages, wording.prompt(surface.prompt), greedy=greedy))
            path, content = surface.read(answer, brief)
        except BrokerError:
            if not drafts:
                raise
            break  # The repairs have outgrown its window.
        except Unusable as unusable:
            score, problem = float(BROKEN), str(unusable)
        else:
            _write(turn, path, content, drafts)
            score, problem, wrong = _try(turn, brief, name)
            drafts.append(Draft(score, path, content))
            if not problem:
                break
        misses["build" if score == BROKEN else "practice"] += 1
        again = f"{problem}\nSend the whole {surface.noun} again."
        messages += [message("assistant", answer or "..."), message("user", again)]
        first_miss = name == "tool" and wrong and misses["practice"] == 1
        answer = redraft(turn, brief, task, content, wrong) if first_miss else None
    if not drafts:
        return f"The model wrote no {surface.noun}."
    best = max(reversed(drafts), key=lambda draft: draft.score)
    if best is not drafts[-1]:
        _write(turn, best.path, best.content, drafts)
    return f"Wrote {best.path}."


def _write(turn: Turn, path: str, content: str, drafts: list[Draft]) -> None:
    """In place of the last draft."""
    if drafts:
        turn.tool("revert_file", {"path": drafts[-1].path})
    turn.tool("write_file", {"path": path, "content": content})


def _task(turn: Turn, brief: Brief, name: str) -> str:
    surface = SURFACES[name]
    parts = [f"Goal: {brief['goal']}", *wording.evidence(brief, 2)]
    if failures := wording.some_failures(brief, FAILURES_SHOWN):
        parts.append("The assistant got these requests wrong:")
        # Shown wrong answers, a small model takes them for its own tool's, and mends what was right.
        parts += [wording.case(failure, with_work=name != "tool") for failure in failures]
    parts += surface.facts(turn, brief)
    failed = [
        each for each in brief["attempts"] if each["state"] != "adopted" and touches(each["diff"], name)
    ]
    # A small model copies a tool that it is shown, faults and all, so it starts each afresh.
    for attempt in failed[-ATTEMPTS_SHOWN:] if name != "tool" else ():
        added = [line[1:] for line in attempt["diff"].splitlines() if re.match(r"\+(?!\+\+)", line)]
        tried = "\n".join(added)[:1500]
        parts.append(
            f"This was tried and did not last. {attempt['reason']}\n```{surface.fence}\n{tried}\n```"
        )
    return "\n\n".join([*parts, surface.order])


def _try(turn: Turn, brief: Brief, name: str) -> tuple[float, str, list[dict[str, Any]]]:
    """How good the draft in the workspace is. If the model should try again: what to tell it, and the failed cases."""
    check = turn.tool("check_build", {})
    if check["is_error"]:
        return BROKEN, check["content"], []
    allowed = brief.get("practice", {}).get("episodes", 0)
    # The contest begins with these too, and will not run them again.
    numbers = sorted(each.get("number", 0) for each in brief["failures"])[: min(CASES_TRIED, allowed)]
    if not numbers or (ran := turn.tool("run_practice", {"cases": numbers}))["is_error"]:
        return UNTRIED, "", []
    results = []
    for line in ran["content"].splitlines()[1:]:
        with contextlib.suppress(ValueError):  # A long result is cut.
            results.append(json.loads(line))
    wrong = [each for each in results if not each["passed"]]
    passed = len(results) - len(wrong)
    if 2 * len(wrong) < len(results) or not wrong:
        return passed, "", []
    advice = SURFACES[name].advice
    if name == "tool" and not any(call["result"] is not None for each in wrong for call in each["calls"]):
        advice = "It did not call your function. Make the docstring say which requests it answers."
    told = ["With that, the assistant still fails:", *map(wording.case, wrong[:2]), advice]
    return passed, "\n\n".join(told), wrong
