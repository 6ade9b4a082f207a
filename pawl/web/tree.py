"""The tree of versions as rows and lanes, newest at the top, with the versions in force in the first lane."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pawl.store.versions.versions import Listed


@dataclass(frozen=True)
class Row:
    version: Listed
    lane: int
    branches_off: bool
    """Its parent is in the lane to its left."""
    continued: bool
    """Its own lane goes on upwards."""
    passing: tuple[int, ...]
    """The lanes to its left that have a line at its height."""
    generation: int | None
    """None unless it is in force."""
    under_live: bool


def rows(versions: Sequence[Listed], in_force: Sequence[str]) -> list[Row]:
    """Lay out the tree. `versions` are oldest first, and `in_force` runs from the seed to the live one."""
    generations = {version: at for at, version in enumerate(in_force)}
    children: dict[str | None, list[Listed]] = defaultdict(list)
    for each in versions:
        children[each.parent].append(each)
    # From the seed upwards, with a stack of its own: a long life is deeper than Python's.
    found, stack = list[Row](), [(children[None][0], 0, False, tuple[int, ...]())]
    under_live = True
    while stack:
        version, lane, branches_off, passing = stack.pop()
        others, heir = children[version.id], None
        if others and version.id != in_force[-1]:
            heir = max(reversed(others), key=lambda each: (each.id in generations, each.was_adopted))
            others.remove(heir)
        under_live = under_live and version.id != in_force[-1]
        continued = bool(heir or others)
        found.append(
            Row(version, lane, branches_off, continued, passing, generations.get(version.id), under_live)
        )
        stack += [(heir, lane, False, passing)] if heir else []
        for at, other in enumerate(reversed(others)):
            stack.append((other, lane + 1, True, (*passing, lane) if heir or at else passing))
    return found[::-1]
