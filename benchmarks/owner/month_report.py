"""The figures of the owner's month against their targets, from the stored replies."""

from collections.abc import Iterator, Sequence
from statistics import median

from benchmarks.owner import checks
from benchmarks.owner.parts import OWN_NOTES, RULES_ALONE, WITH_THE_LOOP, Role
from benchmarks.owner.report import Row, table, verdict
from benchmarks.owner.results import Exchange
from benchmarks.self_improvement.statistics import paired_ratio, wilson

ARMS = {WITH_THE_LOOP: "Pawl", RULES_ALONE: "rules alone", OWN_NOTES: "its own notes"}


class MonthReport:
    def __init__(self, exchanges: Sequence[Exchange]) -> None:
        self._exchanges, self._month = exchanges, checks.month()
        self._habits = {habit.name: habit for habit in self._month.habits}
        unseen = [request for habit in self._month.habits for request in habit.requests]
        self._requests = {request.text: request for request in (*unseen, *self._month.procedure.requests)}
        self._whole = len(unseen)

    def markdown(self) -> str:
        return "\n\n".join(
            [
                f"The owner's month, on {self._exchanges[0].model}. Intervals are in brackets.",
                table(
                    ("Figure", "Result", "Target", "Verdict"),
                    *self._kept(),
                    *self._violations(),
                    *self._saving(),
                ),
                *(f"The loop: {each.reply}" for each in self._of(WITH_THE_LOOP, "loop")),
                table(("Habit", *ARMS.values()), *self._by_habit()),
            ]
        )

    def misses(self) -> str:
        return "\n\n".join(
            f"{each.part} {each.group}\n  > {each.request!r}\n  < {each.error or each.made or each.reply!r}"
            for each in self._exchanges
            if each.role in ("habit", "procedure") and not self._passes(each)
        )

    def _kept(self) -> Iterator[Row]:
        for part, name in ARMS.items():
            if passed := [self._passes(each) for each in self._of(part, "habit")]:
                kept, asked = sum(passed), len(passed)
                low, high = wilson(kept, asked)
                target = ("at least 95%", verdict(100 * kept >= 95 * asked, asked, self._whole))
                result = f"{kept} of {asked}, {kept / asked:.0%} ({low:.0%} to {high:.0%})"
                yield f"Kept, with {name}", result, *(target if part == WITH_THE_LOOP else ("", ""))

    def _violations(self) -> Iterator[Row]:
        for rival in (RULES_ALONE, OWN_NOTES):
            if pairs := self._pairs(rival, "habit"):
                ours, theirs = (
                    [not self._passes(each) for each in side] for side in zip(*pairs, strict=True)
                )
                low, high = paired_ratio(ours, theirs)
                ratio = (
                    f", {sum(ours) / sum(theirs):.2f} times ({low:.2f} to {high:.2f})" if any(theirs) else ""
                )
                yield (
                    f"Violations, against {ARMS[rival]}",
                    f"{sum(ours)} against {sum(theirs)}{ratio}",
                    "at most half",
                    verdict(2 * sum(ours) <= sum(theirs), len(pairs), self._whole),
                )

    def _saving(self) -> Iterator[Row]:
        """A turn that gives up early is cheap too, so a saving counts only if no right result is lost for it."""
        if pairs := self._pairs(RULES_ALONE, "procedure"):
            after, before = zip(*pairs, strict=True)
            ratios = [ours.tokens / max(theirs.tokens, 1) for ours, theirs in pairs]
            sides = (
                f"{median(each.tokens for each in side):,.0f} {when}, with {sum(map(self._passes, side))} right"
                for when, side in (("before", before), ("after", after))
            )
            holds = any(map(self._passes, after)) and all(
                self._passes(a) >= self._passes(b) for a, b in pairs
            )
            yield (
                "The procedure's tokens",
                f"{'; '.join(sides)}: {median(ratios):.2f} times ({min(ratios):.2f} to {max(ratios):.2f})",
                "at most half",
                verdict(holds and median(ratios) <= 0.5, len(pairs), len(self._month.procedure.requests)),
            )

    def _by_habit(self) -> Iterator[Row]:
        for name in self._month.names:
            arms = [
                [each for each in self._of(part, "habit", "procedure") if each.group == name] for part in ARMS
            ]
            if any(arms):
                yield name, *(f"{sum(map(self._passes, asked))} of {len(asked)}" for asked in arms)

    def _of(self, part: str, *roles: Role) -> list[Exchange]:
        return [each for each in self._exchanges if each.part == part and each.role in roles]

    def _pairs(self, rival: str, role: Role) -> list[tuple[Exchange, Exchange]]:
        """Pawl's exchange and the rival's, for each request that both have answered."""
        theirs = {each.request: each for each in self._of(rival, role)}
        return [
            (each, theirs[each.request]) for each in self._of(WITH_THE_LOOP, role) if each.request in theirs
        ]

    def _passes(self, exchange: Exchange) -> bool:
        request, habit = self._requests[exchange.request], self._habits.get(exchange.group)
        work = exchange.made if request.makes else exchange.reply
        is_kept = habit is None or habit.is_kept_by(work, request)
        return not exchange.error and is_kept and request.is_done_by(work)
