"""Versions: their tree, and how each did against the one before."""

import functools
import math
from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from statistics import fmean, stdev
from typing import NamedTuple

from pydantic import AwareDatetime, Field

from evals.episodes import results
from evals.trial.forecast import Z_95, interval
from pawl.store.store import Store
from pawl.store.versions.versions import Listed
from pawl.views import ForPages, View

EVER = timedelta(days=36500)


class Version(View):
    id: str
    parent: str | None
    change: str | None = Field(description="The change that built it. Null for the seed.")
    description: str
    committed_at: AwareDatetime
    was_adopted: bool = Field(description="Only such a version can be rolled back to.")
    live: bool


class Diff(View):
    old: str
    new: str
    diff: str = Field(description="In unified format.")


class Estimate(View):
    """A mean with its 95% interval."""

    mean: float
    low: float
    high: float


class Measures(View):
    score: Estimate
    tokens: Estimate = Field(description="For one case, with output weighted as it is priced.")
    cost_usd: float = Field(description="For one case.")


class Measured(View):
    version: str
    change: str | None
    generation: ForPages[int] = Field(description="How many adoptions lie between it and the seed.")
    cases: int
    after: Measures
    before: Measures | None = Field(description="Its parent, on the same cases.")


class _Result(NamedTuple):
    passed: bool
    tokens: int
    cost_usd: float


def version(listed: Listed, live: str, inherited: Collection[str]) -> Version:
    """The view of a version. One that a clone `inherited` names no change, as that is not in the clone's record."""
    description, _, change = listed.message.partition("\n\n")
    return Version.from_fields(
        listed,
        change=change if change.startswith("change-") and listed.id not in inherited else None,
        description=description,
        committed_at=datetime.fromtimestamp(listed.committed_at, UTC),
        live=listed.id == live,
    )


def trend(store: Store, limit: int) -> list[Measured]:
    """The newest versions in force that have run any case, oldest first."""
    line = store.versions.lineage(live := store.incumbent())[::-1]
    listed, found = {each.id: each for each in store.versions.candidates()}, []
    inherited = store.inherited_versions()
    for generation, each in list(enumerate(line))[-limit:]:
        own = _results(store, each)
        parents = _results(store, line[generation - 1]) if generation else {}
        shared = own.keys() & parents.keys()
        if cases := shared or own.keys():
            found.append(
                Measured(
                    version=each,
                    change=version(listed[each], live, inherited).change,
                    generation=generation,
                    cases=len(cases),
                    after=_measures([own[case] for case in cases]),
                    before=_measures([parents[case] for case in cases]) if shared else None,
                )
            )
    return found


def _results(store: Store, version: str) -> dict[str, _Result]:
    return _read_results(store, version, results.count_of_version(store, version))


@functools.lru_cache(128)
def _read_results(store: Store, version: str, _count: int) -> dict[str, _Result]:
    """A version's results, cached. They are only ever added, so `_count` in the key keeps the cache fresh."""
    found = results.recent(store, version, EVER)
    return {case: _Result(each.passed, each.effort, each.cost_usd) for case, each in found.items()}


def _measures(found: Sequence[_Result]) -> Measures:
    passed, tokens = sum(each.passed for each in found), [float(each.tokens) for each in found]
    low, high = interval(passed, len(found))
    mean, half = fmean(tokens), Z_95 * stdev(tokens) / math.sqrt(len(tokens)) if len(tokens) > 1 else 0
    return Measures(
        score=Estimate(mean=passed / len(found), low=low, high=high),
        tokens=Estimate(mean=mean, low=max(0, mean - half), high=mean + half),
        cost_usd=fmean(each.cost_usd for each in found),
    )
