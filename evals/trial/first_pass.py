"""A first pass of a harm check, in which the other version runs only the cases that the candidate may have lost.

A case that the candidate passes is no loss, whatever the other version does. It is counted as a tie, which is never
in the candidate's favour. Its cost to the other version is not known, and is taken as nothing: that version also runs
the dearest such cases, until it has spent enough to rule out a veto on cost. This pass can only clear a candidate: at
any sign of harm the check is made in full.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence

from evals.episodes.results import Episode
from evals.gate.harm import HarmCheck
from evals.trial.episode_source import EpisodeSource, Pair, scored

MOST_LOSSES = 2
"""No family can be found harmed on so few. With more, the candidate's wins are worth knowing."""

CostVeto = Callable[[list[Pair]], object]


class FirstPass:
    def __init__(
        self, source: EpisodeSource, against: str, known: Mapping[str, Pair], too_dear: CostVeto
    ) -> None:
        """`known` are the pairs that have been run against that version."""
        self._source, self._against, self._too_dear = source, against, too_dear
        self._known, self._run = list(known.values()), list[Pair]()
        self._spared: dict[str, Episode] = {}
        """The candidate's episodes on the cases that the other version has not run."""
        self.pairs = dict(known)

    @property
    def ties(self) -> int:
        """How many of `pairs` are only taken for ties."""
        return len(self._spared)

    async def add(self, cases: Sequence[str]) -> None:
        await self._pair(cases, lambda ours: ours.score < 1 or bool(ours.ruling))
        while self._spared and self._may_be_dear() and not self._too_dear(self._run):
            await self._pair(self._dearest(), lambda _: True)

    def clears(self, check: HarmCheck) -> bool:
        """Tell `check` the pairs so far. False if they show a sign of harm."""
        for case, (before, after) in self.pairs.items():
            check.tell(case, before.score, after.score)
        lost = scored(self._run).losses > MOST_LOSSES
        return not (self._may_be_dear() or lost or check.harmed() or check.doubts())

    async def _pair(self, cases: Sequence[str], is_in_doubt: Callable[[Episode], bool]) -> None:
        found = await self._source.pairs_in_doubt(cases, self._against, is_in_doubt)
        for case, (before, after) in found.items():
            if before:
                self._run.append((before, after))
                self._spared.pop(case, None)
            else:
                self._spared[case] = after
            self.pairs[case] = (before or after.model_copy(update={"version": self._against}), after)

    def _may_be_dear(self, as_dear: Iterable[str] = ()) -> bool:
        """Whether cost would veto, were the spared cases free for the other version, but for those `as_dear`."""
        free, equal = {"effort": 1, "seconds": 0.0}, set(as_dear)
        pairs = self._run + [
            (ours if case in equal else ours.model_copy(update=free), ours)
            for case, ours in self._spared.items()
        ]
        return bool(self._too_dear(pairs) or self._too_dear([*self._known, *pairs]))

    def _dearest(self) -> list[str]:
        """The fewest spared cases that would settle it, if they cost both versions the same."""
        cases = sorted(self._spared, key=lambda case: (-self._spared[case].effort, case))
        enough = bisect_left(range(len(cases)), True, key=lambda count: not self._may_be_dear(cases[:count]))
        return cases[:enough]
