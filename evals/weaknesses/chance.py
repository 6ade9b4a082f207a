"""Statistics that tell a pattern from bad luck: Wilson's interval, Fisher's exact test and the sign test."""

import math
from statistics import NormalDist

LEVEL = 0.05


def interval(hits: int, tries: int, looks: int = 1) -> tuple[float, float]:
    """Wilson's 95% interval. Where it is one of several `looks` at the same data, they share the 5%."""
    z, share = NormalDist().inv_cdf(1 - LEVEL / 2 / looks), hits / tries
    middle, scale = share + z * z / (2 * tries), 1 + z * z / tries
    spread = z * math.sqrt(share * (1 - share) / tries + z * z / (4 * tries * tries))
    return max(0, (middle - spread) / scale), min(1, (middle + spread) / scale)


def fisher(hits: int, tries: int, other_hits: int, other_tries: int) -> float:
    """The chance of at least `hits` in the first group, if the groups are alike."""
    total = hits + other_hits
    ways = sum(math.comb(tries, n) * math.comb(other_tries, total - n) for n in range(hits, total + 1))
    return ways / math.comb(tries + other_tries, total)


def sign_test(hits: int, tries: int) -> float:
    """The chance of at least `hits` heads."""
    chance: float = sum(math.comb(tries, n) for n in range(hits, tries + 1)) / 2**tries
    return chance
