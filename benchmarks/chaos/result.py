"""What one run found, and the table of several."""

from collections import Counter
from collections.abc import Sequence

from pydantic import BaseModel

from benchmarks.chaos.terms import Terms

SHOWN = 5


class Strike(BaseModel, frozen=True):
    kind: str
    in_turn: bool
    in_change: bool
    after_verdict: bool = False


class Result(BaseModel, frozen=True):
    terms: Terms
    struck: list[Strike]
    counts: dict[str, dict[str, int | float]]
    """By section."""
    violations: dict[str, list[str]]

    @property
    def passed(self) -> bool:
        """A run whose faults missed has shown nothing."""
        return len(self.struck) == self.terms.faults and not any(self.violations.values())

    @property
    def sections(self) -> dict[str, dict[str, int | float]]:
        faults: dict[str, int | float] = {
            "planned": self.terms.faults,
            "struck": len(self.struck),
            "struck with a turn in flight": sum(each.in_turn for each in self.struck),
            "struck with a change in flight": sum(each.in_change for each in self.struck),
            "struck between a verdict and its adoption": sum(each.after_verdict for each in self.struck),
            **dict(sorted(Counter(each.kind for each in self.struck).items())),
        }
        return {
            "Violations": {name: len(found) for name, found in self.violations.items()},
            "Faults": faults,
            **self.counts,
        }


def table(results: Sequence[Result]) -> str:
    lines = [
        f"| | | {' | '.join(each.terms.database for each in results)} |",
        "|---" * (len(results) + 2) + "|",
    ]
    for section in results[0].sections:
        columns = [each.sections[section] for each in results]
        for place, name in enumerate(dict.fromkeys(name for column in columns for name in column)):
            values = " | ".join(f"{column.get(name, 0):,}" for column in columns)
            lines.append(f"| {'' if place else section} | {name} | {values} |")
    for each in results:
        for name, found in each.violations.items():
            lines += [f"\n{each.terms.database}, {name}: {violation}" for violation in found[:SHOWN]]
    return "\n".join(lines)
