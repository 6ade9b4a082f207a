"""Writes cases whose answers a program can compute. Hundreds cost a few calls, as the values are drawn here.

Each wording of the request gets a solver of its own, written with no sight of another solver or of the owner's
answer. So their agreement checks the wordings as well as the answers.
"""

import itertools
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from random import Random

from pydantic import TypeAdapter, ValidationError

from evals.cases.case import Case
from evals.grading.answers.figures import as_number
from evals.writer.asking import Asker
from evals.writer.drafts import Draft, Refusal, Seed, Taken
from evals.writer.labels import agree, case_for, places_of, plain
from evals.writer.values import Draw, Slot, Template, Value, Wording
from pawl.agent.sandboxed import sandboxed_command
from sandbox.protocol import Command, Limits, run

WITNESSES = 3
"""So many must agree: three solvers, or two and the owner."""
REWORDINGS = 3
MOST_SOLVERS = 7
PROBES = 40
AGREEMENT = 0.9
DRAWS_FOR_EACH = 4
LIMITS = Limits(seconds=30)

_ANSWERS = TypeAdapter(list[str | None])
_UNSTEADY = re.compile(r"\b(?:today|now|utcnow|localtime)\(|\btime\.time\(|\b(?:random|secrets|uuid)\b")


@dataclass(frozen=True)
class _Solver:
    wording: Wording
    source: str
    probed: list[str | None]
    """Its answers to the probe values. The first is its answer to the seed."""


@dataclass(frozen=True)
class Programs:
    asker: Asker
    seed: Seed
    template: Template
    rng: Random

    async def write(self, count: int, taken: Taken) -> Draft | Refusal:
        panel = await self._panel()
        if isinstance(panel, Refusal):
            return panel
        varying = await self._slots_that_matter(panel)
        drawn = dict.fromkeys(self.template.draw(self.rng, varying) for _ in range(count * DRAWS_FOR_EACH))
        draws = [each for each in drawn if each != self.template.original and not taken.has_values(each)]
        answers = await self._agreed(panel, draws)
        wordings = list(dict.fromkeys(solver.wording for solver in panel))
        own, found = panel[0].probed[0], list[tuple[Case, str]]()
        assert own is not None
        for wording, draw, answer in zip(itertools.cycle(wordings), draws, answers, strict=False):
            fits = answer is not None and _is_negative(answer) <= _is_negative(own)
            if answer and fits and (case := case_for(wording.filled(draw), answer, self._places)):
                found.append((case, answer))
        cases = _balanced(found, count)
        for case in cases:
            taken.add(case)
        owner = ", and with the answer that a person gave to the original" if self.seed.target else ""
        verified = (
            f"{len(panel)} programs, written apart, ran in a sandbox and agreed on "
            f"each answer{owner}. Of {len(draws):,} draws, {len(draws) - len(found):,} were dropped as doubtful."
        )
        programs = [solver.source for solver in panel]
        return Draft(cases, verified, case_for(self.seed.request, own, self._places), programs)

    @property
    def _places(self) -> int:
        return places_of(self.seed.target)

    async def _panel(self) -> list[_Solver] | Refusal:
        """Have solvers written until enough agree, at least twice as many as share any other answer."""
        template, target = self.template, self.seed.target
        every_slot = range(len(template.slots))
        probes = [template.original, *(template.draw(self.rng, every_slot) for _ in range(PROBES))]
        reworded = map(template.reworded, await self.asker.rewordings(self.seed.request))
        wordings = list(dict.fromkeys(filter(None, [template.wording, *reworded])))[: REWORDINGS + 1]
        camps, contradicted = list[list[_Solver]](), 0
        for attempt in range(MOST_SOLVERS):
            wording = wordings[attempt] if attempt < len(wordings) else template.wording
            source = await self.asker.solver(self._task(wording), attempt)
            solver = _Solver(wording, source, await self._solve(source, probes))
            if target and not agree(solver.probed[0], target, self._places):
                contradicted += solver.probed[0] is not None
            elif solver.probed[0] is not None and len(set(solver.probed) - {None}) > 1:
                if (camp := next((each for each in camps if self._concur(each[0], solver)), None)) is None:
                    camps.append(camp := [])
                camp.append(solver)
            best, *rivals = sorted(camps, key=len, reverse=True) or [list[_Solver]()]
            # Rewordings can all drift the same way, so something has to tie them to what the owner asked.
            anchored = target or any(each.wording == template.wording for each in best)
            enough = len(best) >= max([WITNESSES - bool(target), *(2 * len(each) for each in rivals)])
            if anchored and enough and attempt >= len(wordings) - 1:
                return best
        if contradicted and not camps:
            return Refusal(
                "No program that the model wrote gave the answer that a person gave. Check that answer."
            )
        return Refusal("Too few of the programs that the model wrote agreed on the answers.")

    def _concur(self, one: _Solver, other: _Solver) -> bool:
        pairs = [pair for pair in zip(one.probed, other.probed, strict=True) if any(pair)]
        same = [agree(ours, theirs, self._places) for ours, theirs in pairs]
        return same[0] and sum(same) >= AGREEMENT * len(same)

    async def _slots_that_matter(self, panel: list[_Solver]) -> list[int]:
        """The slots that change the answer. Any other may be hard-coded in the solvers, so it must not vary."""
        template, slots = self.template, range(len(self.template.slots))
        bases = [template.draw(self.rng, slots) for _ in range(PROBES)]
        moved = [(*base[:at], template.original[at], *base[at + 1 :]) for at in slots for base in bases]
        answers = await self._agreed(panel, [*bases, *moved])
        before, *after = (answers[at : at + len(bases)] for at in range(0, len(answers), len(bases)))
        return [
            at
            for at in slots
            if any(old and new and old != new for old, new in zip(before, after[at], strict=True))
        ]

    async def _agreed(self, panel: list[_Solver], draws: Sequence[Draw]) -> list[str | None]:
        """The solvers' common answer to each draw. None where any one of them has no answer, or another."""
        given = [await self._solve(solver.source, draws) for solver in panel]
        return [
            max(filter(None, row), key=len)
            if all(agree(one, other, self._places) for one, other in itertools.combinations(row, 2))
            else None
            for row in zip(*given, strict=True)
        ]

    async def _solve(self, source: str, draws: Sequence[Draw]) -> list[str | None]:
        nothing: list[str | None] = [None] * len(draws)
        if _UNSTEADY.search(source):  # Its answers would not hold tomorrow.
            return nothing
        kinds = [slot.kind for slot in self.template.slots]
        order = json.dumps(
            {"source": source, "kinds": kinds, "rows": [list(map(_argument, each)) for each in draws]}
        )
        outcome = await run(
            self.asker.runtime.sandbox, Command(sandboxed_command("solve"), limits=LIMITS), order.encode()
        )
        try:
            answers = _ANSWERS.validate_json(outcome.stdout)
        except ValidationError:
            return nothing
        return [each and (plain(each) or None) for each in answers] if len(answers) == len(draws) else nothing

    def _task(self, wording: Wording) -> str:
        names, slots = self.template.names, self.template.slots
        described = (f"{name} is {_described(slot)}." for name, slot in zip(names, slots, strict=True))
        return "\n".join(
            [f"Request: {wording.blanked(names)}", *described, f"Write `def solve({', '.join(names)}):`"]
        )


def _described(slot: Slot) -> str:
    example = _argument(slot.value)
    if slot.kind == "date":
        return "a datetime.date"
    if slot.kind == "time":
        return f"a str on the 24-hour clock, such as {example!r}"
    return f"{'an' if isinstance(example, int) else 'a'} {type(example).__name__}, such as {example!r}"


def _argument(value: Value) -> object:
    match value:
        case Decimal():
            return float(value) if value.as_tuple().exponent else int(value)
        case tuple():
            return [int(each) for each in value]
    return str(value)


def _is_negative(answer: str) -> bool:
    return (as_number(answer) or 0) < 0


def _balanced(found: list[tuple[Case, str]], count: int) -> list[Case]:
    """Pick cases so that no answer is right for more than half, or always giving it would look like a gain."""
    for most in range(count // 2, 0, -1):
        seen = Counter[str]()
        kept: list[Case] = []
        for case, answer in found:
            if len(kept) < count and seen[answer] < most:
                seen[answer] += 1
                kept.append(case)
        if max(seen.values(), default=0) * 2 <= len(kept):
            return kept
    return []
