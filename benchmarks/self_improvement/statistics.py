"""The intervals for a pass rate, and for the difference and the ratio of two on the same cases."""

import math
from collections.abc import Sequence

Z = 1.959964


def wilson(passed: int, cases: int, z: float = Z) -> tuple[float, float]:
    centre, scale = passed + z**2 / 2, cases + z**2
    half = z * math.sqrt(passed * (cases - passed) / cases + z**2 / 4)
    return max((centre - half) / scale, 0), min((centre + half) / scale, 1)


def paired_ratio(top: Sequence[bool], bottom: Sequence[bool]) -> tuple[float, float]:
    """The 95% interval for the ratio of their counts, by Bonett and Price's method for paired proportions."""
    pairs, above, below = list(zip(top, bottom, strict=True)), sum(top), sum(bottom)
    if not (either := sum(map(any, pairs))):
        return 0, math.inf
    apart = math.sqrt((sum(a != b for a, b in pairs) + 2) / ((above + 1) * (below + 1)))
    z = Z * apart / sum(math.sqrt(1 / (count + 1) - 1 / (either + 2)) for count in (above, below))
    (top_low, top_high), (bottom_low, bottom_high) = wilson(above, either, z), wilson(below, either, z)
    return top_low / bottom_high, top_high / bottom_low if below else math.inf


def paired_gain(before: Sequence[bool], after: Sequence[bool]) -> tuple[float, float, float]:
    """After minus before, and its 95% interval by Newcombe's score method for paired proportions."""
    pairs, cases = list(zip(before, after, strict=True)), len(before)
    both, won, lost, neither = (
        pairs.count((a, b)) for a, b in ((True, True), (False, True), (True, False), (False, False))
    )
    margins = (both + won) * (both + lost) * (neither + won) * (neither + lost)
    agreement: float = both * neither - won * lost
    if agreement > 0:
        agreement = max(agreement - cases / 2, 0)
    correlation = agreement / math.sqrt(margins) if margins else 0

    def reach(one: float, other: float) -> float:
        return math.sqrt(one**2 - 2 * correlation * one * other + other**2)

    old, new = sum(before) / cases, sum(after) / cases
    (old_low, old_high), (new_low, new_high) = wilson(sum(before), cases), wilson(sum(after), cases)
    gain = new - old
    return gain, gain - reach(new - new_low, old_high - old), gain + reach(new_high - new, old - old_low)
