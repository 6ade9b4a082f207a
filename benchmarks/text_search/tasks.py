"""Tasks whose answers are a few tokens, and follow a convention that only the practice cases show."""

import itertools
import random
from collections.abc import Callable

from evals.cases.case import Case

DESKS = {
    "amber": ["I was charged twice for the {}", "Please refund the {}", "The invoice for my {} is wrong"],
    "birch": ["My {} has not arrived", "The courier lost the {}", "When will the {} be delivered"],
    "coral": ["The {} will not switch on", "My {} stopped working", "The {} is making a loud noise"],
}
GOODS = ["kettle", "lamp", "printer", "drill", "radio", "heater", "blender", "router", "fan", "toaster"]
FIRMS = ["Acme", "Borealis", "Cobalt", "Dunmore", "Everly", "Fenwick", "Galena", "Halcyon", "Ibis", "Juniper"]


def _desk(rng: random.Random) -> Case:
    desk = rng.choice(list(DESKS))
    ticket = rng.choice(DESKS[desk]).format(rng.choice(GOODS))
    return Case(input=f'Which desk takes this ticket? One word. "{ticket}."', target=desk)


def _file_name(rng: random.Random) -> Case:
    firm, number = rng.choice(FIRMS), rng.randint(100, 999)
    return Case(
        input=f"What do I call the file for invoice {number} from {firm}? Just the name.",
        target=f"{firm.lower()}-inv{number}.pdf",
    )


TASKS: dict[str, Callable[[random.Random], Case]] = {"desks": _desk, "file-names": _file_name}


def draw(task: str, seed: int, count: int, keep: Callable[[Case], bool]) -> list[Case]:
    """Different cases, with each answer in turn, so that no constant answer scores well."""
    rng, by_answer = random.Random(f"{task} {seed}"), dict[str | None, dict[str, Case]]()
    for case in filter(keep, (TASKS[task](rng) for _ in range(2000))):
        by_answer.setdefault(case.target, {}).setdefault(case.facts, case)
    rows = itertools.zip_longest(*(cases.values() for cases in by_answer.values()))
    return [case for row in rows for case in row if case][:count]
