"""What a change is likely to cost, before it starts: the episodes of each step, at measured tokens and today's prices.

It runs nothing, and reads no result on a sealed case.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from evals.cases import draws
from evals.cases.case import PRACTICE_SHARE
from evals.cases.catalogue import MUST_PASS_FROM_A_GENERATOR, STANDING_CASES, Catalogue, Selection
from evals.cases.written import in_use, procedure_suites
from evals.episodes.results import Episode
from evals.gate.margin import ties_to_prove
from evals.trial import lifetime
from evals.trial.families import short_looks
from evals.trial.forecast import typical_episodes
from evals.trial.margins import MARGINS, SCREEN_CASES
from evals.trial.vetoes import BYSTANDER_CASES, TAKES
from evals.writer.procedures import PRACTICE, variants_wanted
from pawl.base.messages import Usage
from pawl.settings.loading import Settings
from pawl.settings.spend import DEAREST, FREE, PRESUMED_FREE
from pawl.store.changes.change import Claim
from pawl.store.changes.weaknesses import Weakness
from pawl.store.record.events import ModelCalled
from pawl.store.store import Store

SAMPLE, LOOKED_AT = 12, 500
FIXED_SHARE = 0.8
"""Of the incumbent's failures, the share that a typical change which is adopted fixes."""
# Until there is something to measure: a short task with one tool call, and a proposal of ten steps.
ASSUMED_EPISODE = Usage(cache_read_tokens=4000, cache_write_tokens=450, output_tokens=350)
ASSUMED_PROPOSAL = Usage(cache_read_tokens=70_000, cache_write_tokens=12_000, output_tokens=4000)
ASSUMED_READINGS = Usage(input_tokens=1500, output_tokens=30)
"""Of the facts in one reply of a procedure."""
ASSUMED_SCORE = 0.85
"""On a suite outside the claim."""
IN_DOUBT_FOR_EACH_FAILURE = 3
"""In a harm check: the case itself, and its share of follow-ups, dear episodes and checks that are made in full."""
TOOLS_SHARE, PAIRS_FOR_A_SAVING = 0.6, 12
"""Of a procedure's tokens, what is left with a tool, and how many pairs prove that."""

Step = Literal["write_cases", "propose", "prove", "harm_checks", "shadow"]


class Quote(BaseModel, frozen=True):
    typical_usd: float = Field(description="For a change that passes. One that fails costs less.")
    most_usd: float = Field(
        description="If every case and proposal is needed. Less `write_cases`, never above `cap_usd`."
    )
    cap_usd: float = Field(description="`spend.change_usd`, which no change exceeds.")
    steps_usd: dict[Step, float] = Field(description="Where `typical_usd` goes.")
    episodes: int
    tokens: int
    days: int | None = Field(
        description="How many days' caps `typical_usd` takes. None if they allow nothing."
    )
    measured: bool = Field(description="False if no practice case has been run, so that tokens are assumed.")

    def in_words(self) -> str:
        size = f"about {self.episodes:,} episodes and {self.tokens:,} tokens"
        if not self.most_usd and self.cap_usd:
            return f"It should take {size}, at no charge."
        bound = "at most" if self.most_usd == self.cap_usd else "up to"
        parts = [f"It should cost about ${self.typical_usd:.2f}, and {bound} ${self.most_usd:.2f}: {size}."]
        if not self.measured:
            parts.append("No case has been run yet, so that assumes short tasks.")
        if self.typical_usd - self.steps_usd.get("write_cases", 0) >= self.cap_usd:
            parts.append("It will probably pause at `spend.change_usd`.")
        if self.days != 1:
            parts.append(
                f"The daily cap spreads it over {self.days} days."
                if self.days
                else "The daily cap has no room for it."
            )
        return " ".join(parts)

    def for_the_agent(self) -> str:
        """Rounded up to 25 cents, as the exact figures depend on how many cases are sealed."""
        typical, most = (math.ceil(usd * 4) / 4 for usd in (self.typical_usd, self.most_usd))
        return f"Testing it should cost about ${typical:.2f}, and up to ${most:.2f}." if most else ""


class _Cost(NamedTuple):
    usd: float
    tokens: int


class _Item(NamedTuple):
    """So many runs of one kind, typically and at most, with the costs of some earlier ones."""

    step: Step
    typical: float
    most: float
    samples: Sequence[_Cost]
    is_episode: bool = True


@dataclass(frozen=True)
class _Size:
    """A suite's cases. Those of generators are counted by the settings, as to draw them takes seconds."""

    practice: list[str]
    to_practise: int
    sealed: int
    standing: int
    must_pass: int

    @classmethod
    def of(cls, catalogue: Catalogue, suite: str, tags: Sequence[str] = ()) -> "_Size":
        stored = Selection([each for each in in_use(catalogue.store, suite) if each.matches(tags)])
        sources = catalogue.generators(suite)
        standing, drawn = (STANDING_CASES, catalogue.settings.generated_cases) if sources else (0, 0)
        vetoing = sum("must_pass" in source for source in sources.values()) * MUST_PASS_FROM_A_GENERATOR
        return cls(
            practice=[*stored.practice, *draws.practice(catalogue.store, suite, sources)],
            to_practise=len(stored.practice) + round(standing * PRACTICE_SHARE),
            sealed=len(stored.sealed) + round(drawn * (1 - PRACTICE_SHARE)),
            standing=len(stored.cases) + standing,
            must_pass=sum(each.must_pass for each in stored.members) + vetoing,
        )


def quote(
    store: Store,
    settings: Settings,
    suites: Sequence[str] = (),
    tags: Sequence[str] = (),
    claim: Claim = "better",
    *,
    proposed: bool = False,
    procedure: Weakness | None = None,
) -> Quote:
    """The cost of a change with this claim. It is `proposed` if its edit exists already. It blocks.

    That of a `procedure` with no suite includes its cases, as each takes an episode to write.
    """
    quoting = _Quoting(store, settings, suites, tags, procedure.turns if procedure and not suites else ())
    change = [*([] if proposed else quoting.proposing()), quoting.proving(claim), *quoting.checking()]
    items = [*quoting.writing(), *change]
    steps = dict[Step, float]()
    for item in items:
        steps[item.step] = steps.get(item.step, 0) + item.typical * fmean(each.usd for each in item.samples)
    cap, daily = settings.spend.change_usd, store.spend.own(settings.spend).daily_cap("improvement")
    writing = steps.get("write_cases", 0)
    typical = writing + min(sum(steps.values()) - writing, cap)
    return Quote(
        typical_usd=round(typical, 4),
        most_usd=round(_at_most(quoting.writing()) + min(_at_most(change), cap), 4),
        cap_usd=cap,
        steps_usd={step: round(usd, 4) for step, usd in steps.items()},
        episodes=round(sum(item.typical for item in items if item.is_episode)),
        tokens=int(
            round(sum(item.typical * fmean(each.tokens for each in item.samples) for item in items), -3)
        ),
        days=1 if typical <= daily else math.ceil(typical / daily) if daily else None,
        measured=bool(quoting.known or procedure),
    )


def _at_most(items: Iterable[_Item]) -> float:
    return sum(item.most * max(item.samples).usd for item in items)


class _Quoting:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        suites: Sequence[str],
        tags: Sequence[str],
        turns: Sequence[str],
    ) -> None:
        """`turns` are those of a procedure that has no suite yet."""
        self._store, self._settings, self._gate = store, settings, settings.gate
        # An unpriced model on this machine that has been charged for is behind a gateway.
        is_charged = settings.price is PRESUMED_FREE and store.spend.by("model").get(settings.model)
        self._price = DEAREST if is_charged else settings.price or FREE
        catalogue = Catalogue(store, settings.gate, settings.sandbox.open)
        named = [] if turns else catalogue.resolve(suites, tags)
        self._is_a_procedure = procedure_suites(store).issuperset(named) and bool(named or turns)
        self._unwritten = len(turns) + variants_wanted() if turns else 0
        to_write = _Size([], len(turns) + PRACTICE, variants_wanted() - PRACTICE, self._unwritten, 0)
        self._claimed = [to_write] if turns else [_Size.of(catalogue, name, tags) for name in named]
        self._all = {name: _Size.of(catalogue, name) for name in catalogue.names()}
        self._outside = [name for name in self._all if name not in named or tags or len(named) > 1]
        bodies = store.episodes.newest_in_practice(store.incumbent(), LOOKED_AT)
        self.known = {case: Episode.model_validate_json(body) for case, body in bodies.items()}
        self._seen = self._results(case for size in self._claimed for case in size.practice)
        self._practice = min(sum(size.to_practise for size in self._claimed), self._gate.practice_cases)
        self._sealed = sum(size.sealed for size in self._claimed)
        self._episode = self._costs(self._seen or list(self.known.values()))
        if turns:
            more = self._assumed(ASSUMED_READINGS)
            costs = (self._priced(self._calls_of_turn(turn)) for turn in turns)
            self._episode = [_Cost(each.usd + more.usd, each.tokens + more.tokens) for each in costs]

    def writing(self) -> list[_Item]:
        cases = self._unwritten
        return [_Item("write_cases", cases, 1.25 * cases, self._episode)] if cases else []

    def proposing(self) -> list[_Item]:
        terms, first_heat = self._settings.proposer, self._settings.proposer.contest_cases
        earlier = (self._calls(f"{each.id}/proposal") for each in self._store.changes.newest(SAMPLE))
        costs = [self._priced(calls) for calls in earlier if calls] or [self._assumed(ASSUMED_PROPOSAL)]
        # A proposal that passes two heats spares the others, which about half of the changes manage.
        written = (1 + terms.candidates) / 2
        trying = min(terms.practice_episodes / 2 + 2 * first_heat * (terms.candidates > 1), self._practice)
        unknown = max(self._practice - len(self._seen), 0)
        most = self._practice + terms.candidates * (terms.practice_episodes + self._practice)
        return [
            _Item("propose", written, terms.candidates, costs, is_episode=False),
            _Item("propose", unknown + written * trying, most, self._episode),
        ]

    def proving(self, claim: Claim) -> _Item:
        episodes: float
        if claim == "better":
            score = fmean(each.score for each in self._seen) if self._seen else 0.5
            ledger = lifetime.current(self._store, self._gate.thorough)
            gain = FIXED_SHARE * (1 - score)
            episodes = typical_episodes(ledger, self._practice, self._sealed, score, gain)
        else:
            ours = min(self._practice, SCREEN_CASES) + (
                sealed := min(self._sealed, ties_to_prove(MARGINS[claim]))
            )
            if self._is_a_procedure and claim == "cheaper":
                episodes = TOOLS_SHARE * ours + PAIRS_FOR_A_SAVING
            else:
                episodes = ours + (self._sides - 1) * sealed
        return _Item("prove", episodes, 3 * (self._practice + self._sealed), self._episode)

    def checking(self) -> list[_Item]:
        regression, items = self._gate.regression_cases, []
        looks = short_looks(self._store, regression)
        for name, size in self._all.items():
            costs = self._costs(seen := self._results(size.practice))
            score = fmean(each.score for each in seen) if seen else ASSUMED_SCORE
            run = max(IN_DOUBT_FOR_EACH_FAILURE * (1 - score), 1 / self._gate.cost_ceiling)
            sides = 1 + (self._sides - 1) * min(1, run)
            look = looks.get(name, regression) * (name in self._outside)
            typical = sides * min(look, size.standing) + len(TAKES) * size.must_pass
            most = self._sides * (size.standing * bool(look) + len(TAKES) * size.must_pass)
            items.append(_Item("harm_checks", typical, most, costs))
        # The cases among bystanders get the recorded responses, unless the decoy files change a request.
        again = min(self._practice + self._sealed, BYSTANDER_CASES)
        items.append(_Item("harm_checks", 0, again, self._episode))
        turns = self._store.traffic.newest_turns(self._settings.canary.shadow_turns)
        if costs := [self._replayed(turn) for turn in turns]:
            items.append(_Item("shadow", 2 * len(costs), 2 * len(costs), costs, is_episode=False))
        return items

    @property
    def _sides(self) -> int:
        """The versions that run a case outside the proof: the candidate, the incumbent, and an older anchor."""
        return 2 + (self._store.anchor() != self._store.incumbent())

    def _results(self, cases: Iterable[str]) -> list[Episode]:
        return [self.known[case] for case in dict.fromkeys(cases) if case in self.known]

    def _costs(self, episodes: Sequence[Episode]) -> list[_Cost]:
        """What some of these episodes would cost today, with their twins and one call of their judge."""
        costs = []
        for each in episodes[:SAMPLE]:
            judged = self._calls(each.stream.partition(f"/{each.version}")[0] + "/judge")[:1]
            if calls := [*self._calls(each.stream), *self._calls(f"{each.stream}/twin"), *judged]:
                costs.append(self._priced(calls))
        return costs or [self._assumed(ASSUMED_EPISODE)]

    def _replayed(self, turn: str) -> _Cost:
        """What a live turn costs when it is run again. The provider's cache has lost its conversation by then."""
        calls = self._calls_of_turn(turn)
        cold = calls[0].response.usage.cache_read_tokens if calls else 0
        price, warm = self._price, self._priced(calls)
        more = price.cost_usd(Usage(cache_write_tokens=cold)) - price.cost_usd(Usage(cache_read_tokens=cold))
        return _Cost(warm.usd + more, warm.tokens)

    def _calls_of_turn(self, turn: str) -> list[ModelCalled]:
        stream = self._store.turns.received(turn)[0].stream
        end = self._store.record.find(stream, f"{turn}:end")
        return [each for each in self._calls(stream, end.seq if end else None) if each.turn == turn]

    def _calls(self, stream: str, before: int | None = None) -> list[ModelCalled]:
        newest = self._store.record.latest(stream, ["model_called"], 50, before)
        return [each.payload for each in reversed(newest) if isinstance(each.payload, ModelCalled)]

    def _priced(self, calls: Sequence[ModelCalled]) -> _Cost:
        usd = sum(self._price.cost_usd(each.response.usage) * each.weight for each in calls)
        return _Cost(usd, sum(each.response.usage.tokens for each in calls))

    def _assumed(self, usage: Usage) -> _Cost:
        return _Cost(self._price.cost_usd(usage), usage.tokens)
