"""For each surface that a small model writes: what it is told, and how its answer becomes a file."""

import hashlib
import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from improver import python_source
from improver.wording import Brief
from pawl_turn import Turn

HARNESS = Path(__file__).parent.parent
FILLER = "when use you the user asks asked ask for and that with about are request requests given question"


class Unusable(Exception):
    """The answer holds nothing to write. The model is told why."""


class Surface(NamedTuple):
    prompt: str
    noun: str
    fence: str
    order: str
    advice: str
    """After practice cases have failed."""
    facts: Callable[[Turn, Brief], list[str]]
    read: Callable[[str, Brief], tuple[str, str]]


def fenced(answer: str) -> tuple[str | None, str]:
    """The language and the text of its first code block, or None and the whole answer."""
    block = re.search(r"```(\w*)[ \t]*\n(.*?)(?:```|\Z)", answer, re.DOTALL)
    return (block[1], block[2].strip() + "\n") if block else (None, answer.strip() + "\n")


def _own_tools(turn: Turn, brief: Brief) -> str:
    own = [tool for tool in turn.tools() if f"tools/{tool['name']}.py" in brief["files"]]
    return "\n".join(f"- {tool['name']}: {tool['description']}" for tool in own)


def _tool_facts(turn: Turn, brief: Brief) -> list[str]:
    listed = _own_tools(turn, brief)
    return [f"It has these tools already. Use the same name to replace one.\n{listed}"] if listed else []


def _read_tool(answer: str, _: Brief) -> tuple[str, str]:
    """A model that finds fault with its own code writes it out again, so the last whole function counts."""
    blocks = re.findall(r"```\w*[ \t]*\n(.*?)```", answer, re.DOTALL)
    whole = [block.strip() + "\n" for block in blocks if python_source.main_function(block)]
    code = whole[-1] if whole else fenced(answer)[1]
    if not (name := python_source.main_function(code)):
        raise Unusable("There is no function in that answer.")
    return f"tools/{name}.py", python_source.without_examples(code, name)


def _prose_facts(turn: Turn, brief: Brief) -> list[str]:
    """A small model left to itself writes "be careful". So it is given one idea, and another each time."""
    if brief["claim"] == "cheaper":
        return [
            "Tell it to give only the answer, with no explanation, and to call no tool that it does not need."
        ]
    if not brief["failures"]:
        return []
    ideas = [
        "Give it the method for all of these requests, with the formulas or the facts that it needs. Tell it to "
        "call no tool, to write down each short step, and to give the result last.",
        "Tell it what form the answer has to take, and to reply with that and nothing else.",
    ]
    if listed := _own_tools(turn, brief):
        use = "If one fits, tell it to call that and to reply with the result."
        ideas[0] = f"It has these tools.\n{listed}\n\n{use} If none fits: {ideas[0]}"
    earlier = [each["diff"] for each in brief["attempts"] + brief.get("rivals", [])]
    return [ideas[sum("+++ b/prompts/notes/" in diff for diff in earlier) % len(ideas)]]


def _prose(answer: str) -> str:
    text = fenced(answer)[1] if answer.lstrip().startswith("```") else answer
    text = re.sub(r"\A\W*(note|skill)\W*:\W*", "", text.strip(), flags=re.IGNORECASE).strip('"\n ')
    if not text:
        raise Unusable("That answer is empty.")
    return text


def new_name(text: str, taken: Callable[[str], bool]) -> str:
    words = [word for word in re.findall(r"[a-z]{3,15}", text.lower()) if word not in FILLER.split()]
    stem = "-".join(words[:3]) or "advice"
    return next(name for name in [stem, *(f"{stem}-{n}" for n in range(2, 100))] if not taken(name))


def hashed_name(content: str) -> str:
    """What Pawl will call a new note or file of examples. Under any other name its practice would be run again."""
    return hashlib.sha256(content.encode()).hexdigest()[:8]


def _read_note(answer: str, _: Brief) -> tuple[str, str]:
    text = f"{_prose(answer)}\n"
    return f"prompts/notes/{hashed_name(text)}.md", text


def _read_skill(answer: str, brief: Brief) -> tuple[str, str]:
    text = _prose(answer)
    if text.startswith("---") and (named := re.search(r"^name: *([a-z0-9-]+) *$", text, re.MULTILINE)):
        return f"skills/{named[1]}/SKILL.md", f"{text}\n"
    when, _, steps = text.partition("\n")
    if not steps.strip():
        raise Unusable("Give the steps on lines of their own, after the first.")
    name = new_name(when, lambda name: f"skills/{name}/SKILL.md" in brief["files"])
    description = json.dumps(when.strip("#* ")[:300], ensure_ascii=False)
    return f"skills/{name}/SKILL.md", f"---\nname: {name}\ndescription: {description}\n---\n{steps.strip()}\n"


def _routing_facts(_: Turn, brief: Brief) -> list[str]:
    listed = "\n".join(
        f"- {model['name']}: {model['price']:.2g} times main's price, {model['context_tokens']} tokens of context"
        for model in brief["models"]
    )
    path = HARNESS / "routing.toml"
    now = path.read_text(encoding="utf-8") if path.exists() else 'default = ["main"]\n'
    return [f"The models are:\n{listed}", f"routing.toml is now:\n```toml\n{now}```"]


def _code_facts(path: str, turn: Turn, _: Brief) -> list[str]:
    source = (HARNESS / path).read_text(encoding="utf-8")
    # A token is three or four bytes, so this leaves it half of its window.
    shown = source if len(source) <= 2 * turn.context_tokens else python_source.outline(source)
    return [f"This is {path}:\n```python\n{shown}```"]


def _read_code(path: str, answer: str, _: Brief) -> tuple[str, str]:
    try:
        return path, python_source.splice((HARNESS / path).read_text(encoding="utf-8"), fenced(answer)[1])
    except ValueError as error:
        raise Unusable(str(error)) from error


def _code(path: str) -> Surface:
    order, advice = "Write what should change.", "Find the cause, and mend it."
    return Surface(
        "code", "code", "python", order, advice, partial(_code_facts, path), partial(_read_code, path)
    )


MEND_TOOL = "The arguments will not change. Mend the function, so that it returns the right answer for them."
MEND_PROSE = "Say more exactly what it has to do. Do not copy these requests or their answers."
SURFACES = {
    "tool": Surface("tool", "code", "python", "Write the tool.", MEND_TOOL, _tool_facts, _read_tool),
    "note": Surface("note", "note", "", "Write the note.", MEND_PROSE, _prose_facts, _read_note),
    "skill": Surface("skill", "skill", "", "Write the skill.", MEND_PROSE, _prose_facts, _read_skill),
    "routing": Surface(
        *("routing", "file", "toml", "Write routing.toml.", "Choose another model."),
        _routing_facts,
        lambda answer, _: ("routing.toml", fenced(answer)[1]),
    ),
    "loop": _code("agent.py"),
    "compaction": _code("context.py"),
}
