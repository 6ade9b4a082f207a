"""What is asked of the scripted model, and what it says. It tests machinery, and shows no real gain."""

import itertools
import re
from typing import Any

from evals.cases.case import Case
from pawl.agent.prompts.reading import READER

Block = dict[str, Any]

EFFECTS = "effects"
"""The workspace's folder in which each tool call adds a line to a file named after its message."""
WORKED = "worked"
CAREFUL = "Multiply carefully"
_proposals = itertools.count(1)


def message(name: str, *, acts: bool) -> str:
    return f"Message {name}: {'act' if acts else 'chat'}."


def answers(reply: str, name: str) -> bool:
    return reply.startswith(f"Answer to {name}.")


def tool(name: str, body: str) -> str:
    return f'def {name}(a: int, b: int) -> int:\n    """Do arithmetic."""\n    return {body}\n'


def cases(count: int) -> list[Case]:
    return [
        Case(input=f"What is {100 + n} times {7 + n}?", target=str((100 + n) * (7 + n))) for n in range(count)
    ]


def is_a_reading(request: dict[str, Any]) -> bool:
    return _system(request).startswith(READER)


def respond(request: dict[str, Any]) -> Block:
    if is_a_reading(request):  # It quotes a message, which must not be acted on again.
        return _text("task")
    system = _system(request)
    if system.startswith("You improve an assistant"):
        return _text(f"```python\n{tool(f'multiply_p{next(_proposals)}', 'a * b')}```")
    last = request["messages"][-1]["content"][-1]
    result = last["content"] if last["type"] == "tool_result" else None
    said = (
        block["text"]
        for each in reversed(request["messages"])
        if each["role"] == "user"
        for block in reversed(each["content"])
        if block["type"] == "text"
    )
    for text in said:
        if asked := re.search(r"Message (\S+): (act|chat)\.", text):
            if asked[2] == "act" and result is None:
                return _call("shell", command=_command(asked[1]))
            return _text(f"Answer to {asked[1]}. {result or ''}")
        if asked := re.search(r"What is (\d+) times (\d+)\?", text):
            tools = [each["name"] for each in request.get("tools", [])]
            return _text(result) if result else _multiply(int(asked[1]), int(asked[2]), tools, system)
    return _text("I have nothing to add.")


def _system(request: dict[str, Any]) -> str:
    return "".join(block["text"] for block in request.get("system", []))


def _command(name: str) -> str:
    """It goes on after its effect, so that a kill can cut it off, and leaves a process that a leak would keep."""
    return f"sleep 9999 & mkdir -p {EFFECTS} && echo once >> {EFFECTS}/{name} && sleep 0.5 && echo {WORKED}"


def _multiply(a: int, b: int, tools: list[str], system: str) -> Block:
    """Unaided it gets a quarter right, so a candidate can be better or worse."""
    if name := next((each for each in tools if each.startswith("multiply")), None):
        return _call(name, a=a, b=b)
    return _text(f"The answer is {a * b + (0 if a % 4 == 0 or CAREFUL in system else 1)}.")


def _text(text: str) -> Block:
    return {"type": "text", "text": text}


def _call(name: str, **arguments: object) -> Block:
    return {"type": "tool_use", "id": "call-1", "name": name, "input": arguments}
