"""Successive halving: which of several proposals goes to the gate. No I/O of its own.

The winner's practice score flatters it, as the best of several noisy scores does. That can cost a wasted screen.
It cannot touch a proof, which is of one frozen candidate on sealed cases.
"""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Score:
    passed: int
    burden: tuple[int, ...] = ()
    """The tie-break: of two that passed as many cases, the one with less goes on."""


Enter = Callable[[int], Awaitable[bool]]
"""Have the proposal of this number written. False if it cannot compete."""
Run = Callable[[int, int], Awaitable[Score]]
"""A proposal's score on so many of the first cases. It is asked again with more, and runs only the new ones."""


async def hold(
    enter: Enter, run: Run, *, proposals: int, cases: int, first_heat: int, stop_if_perfect: bool = True
) -> int | None:
    """Run the contest. Returns the winner's number, or None if none could compete. It is deterministic."""
    heat, field = min(first_heat, cases), list[int]()
    for number in range(1, proposals + 1):
        if not await enter(number):
            continue
        field.append(number)
        if not cases or field == [proposals]:  # There is nothing to compare it on, or with.
            return number
        # A clean first heat may be luck, so it takes a clean second one to spare the other proposals.
        clean, longer = (await run(number, heat)).passed == heat, min(2 * heat, cases)
        if clean and stop_if_perfect and (await run(number, longer)).passed == longer:
            return number
    while len(field) > 1:
        scores = {number: await run(number, heat) for number in field}
        ranked = sorted((-score.passed, score.burden, number) for number, score in scores.items())
        field = sorted(number for *_, number in ranked[: math.ceil(len(field) / 2) if heat < cases else 1])
        heat = min(2 * heat, cases)
    return field[0] if field else None
