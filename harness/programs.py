"""Has a small model write a program, and runs it. It does that far better than it calls a tool with one."""

import context
from demonstrations import Example
from pawl_turn import Turn
from repair import text_of

TYPE_CHECKING = False  # Every round starts a new Python, so a slow import is paid for again and again.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

PROGRAM = (
    "Write a short Python program that works out the answer to the user's last message and prints it. Use only "
    "the standard library. Answer with one code block, with no comments and no other text."
)
PROGRAMS = [
    ("What do 14 chairs cost at 37.50 each?", "print(round(14 * 37.50, 2))"),
    (
        "Which day is 45 days after 20 February 2031?",
        "from datetime import date, timedelta\n"
        'day = date(2031, 2, 20) + timedelta(days=45)\nprint(day.strftime("%A %Y-%m-%d"))',
    ),
    (
        "The talk begins at half past two in the afternoon and takes 50 minutes. When is it over?",
        "from datetime import datetime, timedelta\n"
        'start = datetime.strptime("14:30", "%H:%M")\n'
        'print((start + timedelta(minutes=50)).strftime("%H:%M"))',
    ),
    (
        "How many wheels do 3 bicycles, 2 cars and a sledge have?",
        "bicycle, car, sledge = 2, 4, 0\nprint(3 * bicycle + 2 * car + 1 * sledge)",
    ),
]
TRIES = 2
WORKED_OUT = "(A program worked it out: {}. Reply with that result.)"
NOT_WORKED_OUT = "(No program could work it out. Say so if you are not sure of the result.)"


def with_result(
    turn: Turn,
    messages: list[dict[str, "Any"]],
    spoken: list[context.Entry],
    current: list[context.Entry],
    solved: list[Example],
) -> list[dict[str, "Any"]]:
    """The messages, with the result that the last one asks for. `solved` are worked examples of its kind."""
    known = [entry["text"][:600] for entry in (*spoken, *current[1:]) if "text" in entry]
    asked = current[0]["text"]
    known += [f"Today is {current[0]['date']}."] if _may_count_from_today(asked) else []
    examples = [(each["request"], each["program"]) for each in solved] or PROGRAMS
    printed = run(turn, PROGRAM, examples, known, asked, as_python)
    context.add_note(messages, WORKED_OUT.format(printed[:1000]) if printed else NOT_WORKED_OUT)
    if not (printed and solved):
        return messages
    # Otherwise it tends to work the result out again by itself, and wrongly.
    request, reply = solved[0]["request"], solved[0]["reply"]
    return [*exchange(f"{request}\n{WORKED_OUT.format(reply)}", reply), *messages]


def run(
    turn: Turn,
    task: str,
    examples: list[tuple[str, str]],
    known: list[str],
    asked: str,
    as_command: "Callable[[str], str]",
) -> str | None:
    """What the model's program printed. One that fails is sent back to be mended."""
    request = [each for text, code in examples for each in exchange(text, f"```python\n{code}\n```")]
    # A rule with a figure in it, such as a rate, may belong in the sum. One about form would spoil the program.
    rules = [rule["text"] for rule in turn.rules() if rule["shown"] and any(map(str.isdigit, rule["text"]))]
    request.append(context.message("user", "".join(f"[{each}]\n" for each in rules + known) + asked))
    for attempt in range(TRIES):
        written = text_of(turn.model(request, task, work="program", rules=[], greedy=not attempt))
        if not (code := written.partition("```")[2].partition("\n")[2].partition("```")[0]):
            break
        ran = turn.tool("shell", {"command": as_command(code)})
        if not ran["is_error"] and ran["content"].strip() not in ("", "[No output.]"):
            return str(ran["content"])
        request += [context.message("assistant", written), context.message("user", _what_went_wrong(ran))]
    return None


def as_python(code: str, then: str = "") -> str:
    return f"python3 - <<'END_OF_PROGRAM'{then and f' {then}'}\n{code}\nEND_OF_PROGRAM"


def _may_count_from_today(asked: str) -> bool:
    """Given today's date beside two others, it may take the wrong one."""
    import re

    return len(re.findall(r"\b(?:19|20)\d\d\b", asked)) < 2


def _what_went_wrong(ran: dict[str, "Any"]) -> str:
    """Without the paths and hints, which differ from one Python to the next."""
    errors = [line for line in ran["content"].splitlines() if line.partition(":")[0].endswith("Error")]
    error = (
        errors[-1].partition(" (")[0].partition(". Did you")[0][:300] if errors else "It printed no answer"
    )
    return f"{error}. Send the whole program again, mended."


def exchange(asked: str, answered: str) -> list[dict[str, "Any"]]:
    return [context.message("user", asked), context.message("assistant", answered)]
