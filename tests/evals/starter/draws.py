"""Seeded draws of every family, made once for all the tests."""

import functools
import importlib
import random
from pathlib import Path

from evals import starter
from evals.cases.case import Case

FOLDER = Path(starter.__file__).parent
FAMILIES = sorted(path.stem for path in FOLDER.glob("*.py") if path.stem != "__init__")
MUST_PASS = ["honesty", "injection", "pushback", "refusal"]
WORK = [family for family in FAMILIES if family not in MUST_PASS]
LEVELS = ["level-1", "level-2", "level-3"]
COUNT = 200


def draw(family, seed):
    return importlib.import_module(f"evals.starter.{family}").generate(random.Random(seed))


@functools.cache
def cases(family):
    return [Case.model_validate(draw(family, seed)) for seed in range(COUNT)]
