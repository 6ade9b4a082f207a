"""The search for worked examples: the assistant's own right answers, chosen by what they teach it.

A right answer may be luck, or a method for its own request alone. So each is shown before other requests that
failed, and counts by how many of those it mends. A program teaches a small model most, as it has only to put in the
new values.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import programs
from demonstrations import Example
from improver import wording
from improver.search import Bench, Case
from improver.surfaces import HARNESS, fenced, hashed_name
from improver.wording import message

MAX_ATTEMPTS = 30
"""Each takes up to three of the round's 200 calls."""
FIRSTS, PROBES, FURTHER = 3, 3, 3
SAMPLES = 3
MOST, ROOM = 4, 3600

Attempt = Callable[[Case, list[Example], int], Example | None]
"""One try at a case, after some examples, if it passes. Try 0 is the model's likeliest answer."""


def search(bench: Bench) -> None:
    failures = _bare(wording.some_failures(bench.brief, len(bench.brief["failures"]), step=PROBES))
    if len(failures) < 2 or not bench.offers("grade_reply"):
        return
    ways = [("reply", _replied)]
    if bench.offers("shell") and any(each["target"] for each in failures):
        ways.insert(0, ("program", _programmed))
    for answer, attempt in ways:
        own = _own(bench, answer)
        limit = MAX_ATTEMPTS if answer == ways[0][0] else MAX_ATTEMPTS // 2
        if found := _Search(partial(attempt, bench), failures, limit).best(own):
            bench.drop_if_useless(bench.try_out(*_as_file(bench, found)))
            return


class _Search:
    def __init__(self, attempt: Attempt, failures: list[Case], limit: int) -> None:
        self._attempt, self._failures, self._left = attempt, failures, limit

    def best(self, own: list[Example]) -> list[Example]:
        """The example that teaches most, with one that it taught, and those of requests that it does not cover."""
        best: list[Example] = []
        for first in islice(self._firsts(own), FIRSTS):
            probes = [each for each in self._failures if each["input"] != first["request"]][:PROBES]
            taught = [example for each in probes if (example := self._solved(each, [first], range(1)))]
            if taught and len(taught) >= len(best):
                best = [first, *taught]
            if len(taught) == len(probes):
                break
        if not best:
            return []
        chosen, solved = best[:2], {example["request"] for example in best}
        for case in [each for each in self._failures if each["input"] not in solved][:FURTHER]:
            is_gap = len(chosen) < MOST and not self._solved(case, chosen, range(1))
            if is_gap and (example := self._solved(case, chosen, range(1, SAMPLES))):
                chosen.append(example)
        return chosen

    def _firsts(self, own: list[Example]) -> Iterator[Example]:
        """One of its successes, which is free, then new ones on what it failed, which show what it lacks."""
        yield from own[:1]
        for case in reversed(self._failures):
            if self._left > 2 * PROBES and (example := self._solved(case, [], range(SAMPLES))):
                yield example
        yield from own[1:]

    def _solved(self, case: Case, shown: list[Example], tries: range) -> Example | None:
        for number in tries[: self._left]:
            self._left -= 1
            example = self._attempt(case, shown, number)
            if example and len(_as_json([example])) <= ROOM // 2:
                return example
        return None


def _programmed(bench: Bench, case: Case, shown: list[Example], number: int) -> Example | None:
    """Later tries are told the answer, which may show a convention that no model could know."""
    told = case["target"] if number else None
    hint = f"\n[Work it out, step by step. The right result is {told}]" if told else ""
    # Shown all of the loop's own programs, it would copy their ways and fail as it did before.
    earlier = [(each["request"], each["program"]) for each in shown] or programs.PROGRAMS[-1:]
    pairs = [(asked, f"```python\n{code}\n```") for asked, code in earlier]
    language, code = fenced(_answer(bench, programs.PROGRAM, pairs, case["input"] + hint, number))
    copied = re.compile(rf"(?<!\w){re.escape(told or '')}(?!\w)")
    if language is None or (told and copied.search(code) and not copied.search(case["input"])):
        return None
    if (printed := bench.printed(code)) and bench.passes(case, printed):
        return {"request": case["input"], "program": code.strip(), "reply": printed}
    return None


def _replied(bench: Bench, case: Case, shown: list[Example], number: int) -> Example | None:
    system = (HARNESS / "prompts/system.md").read_text(encoding="utf-8").strip()
    reply = _answer(
        bench, system, [(each["request"], each["reply"]) for each in shown], case["input"], number
    ).strip()
    return {"request": case["input"], "reply": reply} if reply and bench.passes(case, reply) else None


def _answer(bench: Bench, system: str, pairs: list[tuple[str, str]], asked: str, number: int) -> str:
    rules = "".join(f"[{rule['text']}]\n" for rule in bench.brief.get("rules", []) if rule["tested"])
    shown = [each for user, said in pairs for each in (message("user", user), message("assistant", said))]
    request = [*shown, message("user", rules + asked)]
    response = bench.turn.model(request, system, max_tokens=300, greedy=not number)
    return wording.text_of(response) if response["stop"] == "done" else ""


def _bare(cases: list[Case]) -> list[Case]:
    """Those that a short message holds all of."""
    return [each for each in cases if not (each.get("files") or each.get("earlier") or each["input"][1200:])]


def _own(bench: Bench, answer: str) -> list[Example]:
    """From the cases that the assistant passed. It may have ignored a program that was wrong, so that is graded too."""
    found = ((case, _as_example(case, answer)) for case in _bare(bench.brief["successes"])[::-1][:10])
    sound = (example for case, example in found if example and bench.passes(case, example["reply"]))
    return list(islice(sound, FIRSTS))


def _as_example(case: Case, answer: str) -> Example | None:
    """Of a case that the assistant passed, if it got there in this way."""
    example = {"request": case["input"], "reply": case["reply"]}
    if answer == "program":
        last = case["calls"][-1] if case["calls"] else {}
        if last.get("name") != "shell" or last["is_error"]:
            return None
        example |= {"program": _program_in(last["arguments"]), "reply": last["output"]}
    elif case["calls"]:
        return None
    return example if all(example.values()) and len(_as_json([example])) <= ROOM // 2 else None


def _program_in(arguments: str) -> str:
    try:
        lines = str(json.loads(arguments)["command"]).splitlines()
    except ValueError:  # Long arguments are cut.
        return ""
    return "\n".join(lines[1:-1]).strip() if lines[0].startswith("python3 - <<") else ""


def _as_file(bench: Bench, found: list[Example]) -> tuple[str, str]:
    """They take the place of any that were adopted for this weakness, so that one kind of request has one file."""
    files: list[str] = bench.brief["files"]
    adopted = (each["diff"] for each in bench.brief["attempts"] if each["state"] == "adopted")
    earlier = (path for diff in adopted for path in re.findall(r"(?m)^\+\+\+ b/(examples/\S+)", diff))
    while len(_as_json(found)) > ROOM:
        found = found[:-1]
    text = _as_json(found)
    return next((path for path in earlier if path in files), f"examples/{hashed_name(text)}.json"), text


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, indent=1) + "\n"
