"""Tasks whose answers are a few tokens, and follow a convention that only the practice cases show."""

import random
from collections.abc import Callable, Iterator

from evals.cases import Case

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


def draw(task: str, seed: int) -> Iterator[Case]:
    """All different."""
    rng, seen = random.Random(f"{task} {seed}"), set()
    for _ in range(5000):
        if (case := TASKS[task](rng)).facts not in seen:
            seen.add(case.facts)
            yield case
