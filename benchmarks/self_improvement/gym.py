"""Families that nobody here wrote: generators of the `reasoning-gym` package, in their default configuration.

They are chosen by `by_the_rule`, which asks no model. `python -m benchmarks.self_improvement.gym` applies it again.
"""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from importlib.util import find_spec

from benchmarks.self_improvement.families import Family
from evals.cases.case import Case, keyed_number
from pawl.base.encoding import digest
from pawl.base.errors import NotReady

CHOSEN = ("products", "count_bits", "leg_counting")
SAMPLE, LONGEST_QUESTION, FEWEST_DIFFERENT, COMMONEST_ANSWER = 100, 300, 90, 20


def check_installed() -> None:
    if find_spec("reasoning_gym") is None:
        raise NotReady(
            "This part needs reasoning-gym. Run `scripts/setup benchmarks`, or name the other parts."
        )


def by_the_rule() -> Iterator[str]:
    """Every generator that fits, in order of the SHA-256 of its name. The first three are taken."""
    from reasoning_gym.factory import DATASETS

    names = DATASETS.keys() - {"composite"}  # It only mixes others.
    return filter(_fits, sorted(names, key=lambda name: digest(name.encode())))


def _fits(name: str) -> bool:
    """Short enough for a CPU, graded by Pawl's own rule for a number, varied, and not to be passed by guessing."""
    cases = []
    for question, answer in itertools.islice(_entries(name, 0), SAMPLE):
        if len(question) > LONGEST_QUESTION or not re.fullmatch(r"-?\d+", answer):
            return False
        cases.append(Case(input=question, target=answer))
    varied = len({case.facts for case in cases}) >= FEWEST_DIFFERENT
    return varied and max(Counter(case.target for case in cases).values()) <= COMMONEST_ANSWER


def _entries(name: str, seed: int) -> Iterator[tuple[str, str]]:
    import reasoning_gym

    for entry in reasoning_gym.create_dataset(name, size=10_000, seed=seed):
        yield entry["question"].strip(), str(entry["answer"])


def _draw(name: str, seed: str) -> Iterator[Case]:
    # An entry is drawn from the seed plus its index, so the seeds of the suite and the test lie far apart.
    for question, answer in _entries(name, keyed_number("reasoning-gym", seed) % 2**31):
        yield Case(input=question, target=answer)


FAMILIES = [Family(name, functools.partial(_draw, name)) for name in CHOSEN]

if __name__ == "__main__":
    check_installed()
    print("\n".join(by_the_rule()))
