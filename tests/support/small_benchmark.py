"""`benchmarks.self_improvement` in small, with families that the scripted model can learn."""

import sys

from benchmarks.self_improvement.__main__ import main
from benchmarks.self_improvement.families import templated
from benchmarks.self_improvement.parts import FromComplaints, WithSuites


def family(word, combine):
    def write(rng):
        a, b = rng.randint(100, 999), rng.randint(11, 99)
        return f"What is {a} {word} {b}?", combine(a, b)

    return templated(word, write)


TIMES, PLUS = family("times", int.__mul__), family("plus", int.__add__)

if __name__ == "__main__":
    parts = {"everyday": WithSuites([TIMES, PLUS], 3, 3), "story": FromComplaints(TIMES, 2, 3)}
    sys.exit(main(parts=parts))
