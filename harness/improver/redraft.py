"""Fresh drafts of a tool, chosen by running them. A small model writes a function anew far better than it mends one."""

import json
import shlex
from typing import Any

from improver import python_source, wording
from improver.surfaces import SURFACES, Unusable
from improver.wording import Brief, message
from pawl_turn import Turn

DRAFTS = 5
PASSED = "Every call gave the right answer."
CHECK = """
import json, signal, sys
signal.alarm(5)
code, name, calls = json.loads(sys.argv[1])
exec(code, scope := {"__name__": "draft"})
if all(str(scope[name](**given)).removesuffix(".0") == target for given, target in calls):
    print(sys.argv[2])
"""


def redraft(turn: Turn, brief: Brief, task: str, code: str, wrong: list[dict[str, Any]]) -> str | None:
    """An answer whose function turns the calls that `code` got in the `wrong` cases into their targets."""
    name = python_source.main_function(code)
    calls = _calls(name, wrong)
    if not calls or "shell" not in {tool["name"] for tool in turn.tools()}:
        return None
    heading = next(line for line in code.splitlines() if line.startswith(f"def {name}("))
    for number in range(1, DRAFTS + 1):
        asked = message("user", f"{task} Draft {number} begins: {heading}")
        answer = wording.text_of(turn.model([asked], wording.prompt("tool")))
        try:
            _, draft = SURFACES["tool"].read(answer, brief)
        except Unusable:
            continue
        command = shlex.join(["python3", "-c", CHECK, json.dumps([draft, name, calls]), PASSED])
        if PASSED in turn.tool("shell", {"command": command})["content"]:
            return answer
    return None


def _calls(name: str | None, cases: list[dict[str, Any]]) -> list[tuple[Any, str]]:
    """Of the cases that one call should have answered."""
    found = []
    for case in cases:
        if case["target"] and [call["name"] for call in case["calls"]] == [name]:
            try:
                found.append((json.loads(case["calls"][0]["arguments"]), case["target"]))
            except ValueError:  # Long arguments are cut.
                continue
    return found
