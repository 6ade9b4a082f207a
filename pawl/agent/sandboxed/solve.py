"""Run a solver that a model wrote on many sets of values. Standard library only.

Standard input holds JSON: the `source` that defines `solve`, the `kinds` of its parameters, and `rows` of
arguments. Standard output gets one answer for each row, as text, or null where the solver gave none.
"""

import ast
import datetime
import decimal
import fractions
import json
import math
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

SECONDS_FOR_EACH = 0.25
SLOW_ROWS = 4
MAX_CHARS = 80
LARGEST_FLOAT = 1e12
"""Solvers would agree on a larger one, and all be wrong in its last digits."""


class TooSlow(BaseException):
    """No `except Exception` in a solver catches it."""


def load(source: str) -> Callable[..., object]:
    """Without the example calls and the prompts for input that a model adds to its code."""
    scope: dict[str, Any] = {"math": math, "date": datetime.date, "timedelta": datetime.timedelta}
    for node in ast.parse(source).body:
        calls = {getattr(each.func, "id", "") for each in ast.walk(node) if isinstance(each, ast.Call)}
        defines = isinstance(node, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef)
        if defines or (isinstance(node, ast.Assign | ast.AnnAssign) and not calls & {"solve", "input"}):
            exec(compile(ast.Module([node], []), "solver", "exec"), scope)
    solve: Callable[..., object] = scope["solve"]
    return solve


def as_text(answer: object) -> str:
    match answer:
        case bool():
            return "yes" if answer else "no"
        case int() | str():
            return str(answer).strip()
        case float() | decimal.Decimal() | fractions.Fraction() if abs(float(answer)) < LARGEST_FLOAT:
            return f"{float(answer):.9f}".rstrip("0").rstrip(".")
        case datetime.date():
            return answer.isoformat().removesuffix("T00:00:00")
        case datetime.time():
            return f"{answer:%H:%M}"
        case list() | tuple():
            return ", ".join(map(as_text, answer))
    return ""


def answers(solve: Callable[..., object], rows: list[list[Any]]) -> list[str | None]:
    found: list[str | None] = []
    slow = 0
    for row in rows:
        text = ""
        try:
            if slow < SLOW_ROWS:
                signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS_FOR_EACH)
                text = as_text(solve(*row))
        except TooSlow:
            slow += 1
        except Exception:
            pass
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        found.append(text if 0 < len(text) <= MAX_CHARS and text.isprintable() else None)
    return found


def too_slow(*_: object) -> None:
    raise TooSlow


def main() -> None:
    order = json.load(sys.stdin)
    result = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    signal.signal(signal.SIGVTALRM, too_slow)
    solve = load(order["source"])
    as_dates = [
        [
            datetime.date.fromisoformat(each) if kind == "date" else each
            for kind, each in zip(order["kinds"], row, strict=True)
        ]
        for row in order["rows"]
    ]
    found = answers(solve, as_dates)
    # Whatever it was told, a small model often parses a date itself.
    if "date" in order["kinds"] and not any(found):
        found = answers(solve, order["rows"])
    with result:
        result.write(json.dumps(found))


if __name__ == "__main__":
    main()
