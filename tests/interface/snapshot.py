"""Compares facts about Pawl's outside with a file in `snapshots/`, which has one sorted line for each."""

import difflib
import os
from pathlib import Path

import pytest

FOLDER = Path(__file__).with_name("snapshots")
SAVE = "PAWL_TEST_SAVE_INTERFACE"


def check(name, *collected):
    """Each of `collected` is one collector's facts. An empty one has lost its way, and is never saved."""
    __tracebackhide__ = True
    groups = [set(each) for each in collected]
    for number, group in enumerate(groups, 1):
        assert group, f"Collector {number} of {name} found nothing. Point it at where the code is now."
    advice = "Users or stored data may depend on a line that is gone, so keep it or migrate it."
    compare(FOLDER / f"{name}.txt", sorted(set.union(*groups)), advice)


def compare(path, lines, advice):
    """Fails unless the file has these lines. With the variable `SAVE` set, it writes them there first."""
    __tracebackhide__ = True
    if os.environ.get(SAVE):
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    saved = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    if lines != saved:
        name = f"{path.parent.name}/{path.name}"
        diff = "\n".join(difflib.unified_diff(saved, lines, name, "now", n=0, lineterm=""))
        pytest.fail(
            f"{diff}\n\n{advice} If the change is meant, run: {SAVE}=1 scripts/test tests/interface",
            pytrace=False,
        )
