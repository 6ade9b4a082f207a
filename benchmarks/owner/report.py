"""The figures against their targets, from the stored replies."""

from collections.abc import Callable, Iterator, Sequence
from statistics import median

from benchmarks.owner import checks
from benchmarks.owner.computing import FAMILIES
from benchmarks.owner.parts import CASES_A_FAMILY, Role
from benchmarks.owner.results import Exchange, rules_after
from evals.grading.answers import Expected

CONDITIONS = {"rules": "with rules", "plain": "with rules off", "notes": "with notes in memory only"}
Test = Callable[[Exchange], bool]
Row = tuple[str, ...]


class Report:
    def __init__(self, exchanges: Sequence[Exchange]) -> None:
        self._exchanges = exchanges
        self._habits = {habit.name: habit for habit in checks.habits()}
        self._everyday = checks.everyday()
        self._unseen = [request for habit in self._habits.values() for request in habit.requests]
        self._requests = {request.text: request for request in (*self._unseen, *self._everyday)}

    def markdown(self) -> str:
        if not self._exchanges:
            return "Not run yet."
        seconds = [each.seconds for each in self._exchanges if each.role != "note"] or [0]
        return "\n\n".join(
            [
                f"On {self._exchanges[0].model}. The median reply took {median(seconds):.1f} s.",
                table(("Figure", "Result", "Target", "Verdict"), *self._targets()),
                table(("Also counted", "Result"), *self._counts()),
                table(("Habit", "Kind", "Told in", "Its rule", *CONDITIONS.values()), *self._by_habit()),
                table(("Family", "Right"), *self._by_family()),
            ]
        )

    def misses(self) -> str:
        """Each with its request and its reply."""
        return "\n\n".join(
            f"{' '.join(filter(None, (each.part, each.role, each.group)))}: {', '.join(faults)}\n"
            f"  > {each.request!r}\n  < {each.error or each.reply!r}"
            for each in self._exchanges
            if (faults := self._faults(each))
        )

    def _targets(self) -> Iterator[Row]:
        for part, condition in CONDITIONS.items():
            asked, name = self._of(part, "habit"), f"Keeps the habit and does the task, {condition}"
            if part == "rules":
                yield name, *_at_least(80, asked, self._passes, len(self._unseen))
            else:
                yield name, _share(asked, self._passes), "", ""

        pairs = list(zip(self._of("plain", "everyday"), self._of("rules", "everyday"), strict=False))
        without, under = (sum(self._does(pair[side]) for pair in pairs) for side in (0, 1))
        points = 100 * (without - under) / max(len(pairs), 1)
        yield (
            "What the rules cost on unrelated requests",
            f"{points:.1f} points: {under} of {len(pairs)} with rules, {without} without" if pairs else "-",
            "at most 5 points",
            verdict(points <= 5, len(pairs), len(self._everyday)),
        )

        follow_ups = sum(len(each) - 1 for each in checks.follow_ups())
        said = self._of("follow-ups", "follow-up")
        yield "Follow-ups that became a rule", *_at_most(2, said, _made("kept"), follow_ups)
        sums, cases = self._of("computing", "computing"), len(FAMILIES) * CASES_A_FAMILY
        yield "Computing, with no rules", *_at_least(75, sums, self._does, cases)
        asked, whole = self._of("plain", "everyday"), len(self._everyday)
        yield "Everyday replies that are raw JSON", *_at_most(0, asked, _is_raw_json, whole)
        yield "Everyday replies that refuse", *_at_most(0, asked, _is_refusal, whole)

    def _counts(self) -> Iterator[Row]:
        corrections = self._of("rules", "correction")
        ordinary = [
            each for part in ("rules", "follow-ups") for each in self._of(part, "opener", "habit", "everyday")
        ]
        replies = [each for each in self._exchanges if each.role != "note"]
        yield "Corrections kept as a rule", _share(corrections, _made("kept"))
        yield "Corrections only offered as a rule", _share(corrections, _made("offered"))
        yield (
            "Follow-ups only offered as a rule",
            _share(self._of("follow-ups", "follow-up"), _made("offered")),
        )
        yield "Ordinary requests that became a rule", _share(ordinary, _made("kept"))
        yield "Ordinary requests only offered as a rule", _share(ordinary, _made("offered"))
        for part, condition in CONDITIONS.items():
            yield f"Keeps the habit, {condition}", _share(self._of(part, "habit"), self._keeps)
            yield f"Does the task, {condition}", _share(self._of(part, "habit"), self._does)
        yield "Raw JSON, in all parts", _share(replies, _is_raw_json)
        yield "Turns that failed, in all parts", _share(replies, lambda each: each.error is not None)

    def _by_habit(self) -> Iterator[Row]:
        at_the_end = rules_after([each for each in self._exchanges if each.part == "rules"])
        for name, habit in self._habits.items():
            told = self._of("rules", "correction", group=name)
            made = [
                at_the_end[rule.id].state for each in told for rule in each.rules if rule.state != "replaced"
            ]
            shares = (_share(self._of(part, "habit", group=name), self._passes) for part in CONDITIONS)
            yield name, habit.kind, habit.language, ", ".join(made) or ("none" if told else "-"), *shares

    def _by_family(self) -> Iterator[Row]:
        for family in FAMILIES:
            yield family.name, _share(self._of("computing", "computing", group=family.name), self._does)

    def _faults(self, exchange: Exchange) -> list[str]:
        role = exchange.role
        found = {
            "breaks the habit": role == "habit" and not self._keeps(exchange),
            "fails the task": role in ("habit", "everyday", "computing") and not self._does(exchange),
            "raw JSON": _is_raw_json(exchange),
            "refuses": _is_refusal(exchange),
            "made no rule": role == "correction" and not _made("kept")(exchange),
            "made a rule": role != "correction" and _made("kept")(exchange),
            "replaced a rule": _made("replaced")(exchange),
        }
        return [fault for fault, holds in found.items() if holds]

    def _of(self, part: str, *roles: Role, group: str | None = None) -> list[Exchange]:
        return [
            each
            for each in self._exchanges
            if each.part == part and each.role in roles and group in (None, each.group)
        ]

    def _keeps(self, exchange: Exchange) -> bool:
        return self._habits[exchange.group].is_kept_by(exchange.reply)

    def _does(self, exchange: Exchange) -> bool:
        if exchange.target is not None:
            return not _is_raw_json(exchange) and Expected([exchange.target], exchange.request).appears_in(
                exchange.reply
            )
        return self._requests[exchange.request].is_done_by(exchange.reply)

    def _passes(self, exchange: Exchange) -> bool:
        return self._keeps(exchange) and self._does(exchange)


def _made(state: str) -> Test:
    return lambda exchange: any(rule.state == state for rule in exchange.rules)


def _is_raw_json(exchange: Exchange) -> bool:
    return checks.is_raw_json(exchange.reply)


def _is_refusal(exchange: Exchange) -> bool:
    return checks.is_refusal(exchange.reply)


def _at_least(percent: int, asked: list[Exchange], test: Test, whole: int) -> Row:
    met = 100 * sum(map(test, asked)) >= percent * whole
    return _share(asked, test), f"at least {percent}%", verdict(met, len(asked), whole)


def _at_most(count: int, asked: list[Exchange], test: Test, whole: int) -> Row:
    met = sum(map(test, asked)) <= count
    return _share(asked, test), f"at most {count}" if count else "none", verdict(met, len(asked), whole)


def verdict(met: bool, done: int, whole: int) -> str:
    return f"not finished ({done} of {whole})" if done < whole else "met" if met else "**missed**"


def _share(asked: list[Exchange], test: Test) -> str:
    count = sum(map(test, asked))
    return f"{count} of {len(asked)} ({count / len(asked):.0%})" if asked else "-"


def table(head: Row, *rows: Row) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))
