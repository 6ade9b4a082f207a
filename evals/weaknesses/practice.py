"""Groups the results on practice cases into families that one change could fix."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import select

from evals.cases import draws, generators, suites
from evals.cases.suites import STARTER
from evals.episodes.episode import TURN
from evals.episodes.results import Episode
from evals.weaknesses import traces
from evals.weaknesses.complaints import quote
from evals.weaknesses.fading import KEPT_AT_AN_ADOPTION, Fading, name
from evals.weaknesses.traces import Trace
from pawl.settings.changes import GateSettings
from pawl.store.db.schema import cases, episodes, streams, suite_cases
from pawl.store.store import Store

MOST_VERSIONS = 10
MOST_EPISODES = 2000
"""How many results are read of each version."""
FEWEST_WITH_A_TAG = 5
"""A tag on fewer practice cases has too few sealed ones for a proof."""
ENOUGH_RESULTS = 8
"""With fewer, a family's results are topped up from older versions."""
MOST_TRACES, MOST_TRACE_EVENTS = 40, 100


@dataclass(frozen=True)
class Family:
    store: Store
    fading: Fading
    suite: str
    tag: str | None
    results: list[dict[str, Episode]]
    """By case, for each version that has any. The newest version comes first."""

    def id(self, prefix: str) -> str:
        return name(prefix, self.suite, self.tag)

    @property
    def tags(self) -> list[str]:
        return [self.tag] if self.tag else []

    @property
    def title(self) -> str:
        return f"suite `{self.suite}`" + (f" with the tag {quote(self.tag)}" if self.tag else "")

    def standing(self, weakness: str) -> list[Episode]:
        """The newest result on each case, but for those from before a fix."""
        found: dict[str, Episode] = {}
        for results in self.results:
            if len(found) < ENOUGH_RESULTS:
                fixed = self.fading.is_fixed
                found |= {
                    case: each
                    for case, each in results.items()
                    if case not in found and not fixed(weakness, each.version)
                }
        return sorted(found.values(), key=lambda each: each.case)

    def freshness(self, evidence: Sequence[Episode]) -> float:
        return KEPT_AT_AN_ADOPTION ** min(3, *(self.fading.age[each.version] for each in evidence))

    @cached_property
    def traces(self) -> dict[str, Trace]:
        """The newest version's trace on each case."""
        found, tools = {}, traces.own_tools(self.store)
        for case in sorted(self.results[0])[:MOST_TRACES]:
            read = self.store.record.latest(self.results[0][case].stream, traces.KINDS, MOST_TRACE_EVENTS)
            own = (event.payload for event in read[::-1] if getattr(event.payload, "turn", None) == TURN)
            found[case] = traces.trace(own, tools)
        return found


def families(store: Store, gate: GateSettings, fading: Fading) -> list[Family]:
    by_version = [_results(store, version) for version in list(fading.age)[:MOST_VERSIONS]]
    found = []
    for suite in suites.names(store) + ([STARTER] if gate.starter else []):
        members: dict[str | None, list[str]] = defaultdict(list)
        for case, tag in _members(store, suite):
            members[tag].append(case)
        for tag, ids in members.items():
            results = [{case: each[case] for case in ids if case in each} for each in by_version]
            if any(results):
                found.append(Family(store, fading, suite, tag, list(filter(None, results))))
    return found


def _members(store: Store, suite: str) -> Iterator[tuple[str, str | None]]:
    """Each practice case with its family: the first of its tags that enough cases have."""
    query = select(suite_cases.c.case_id, suite_cases.c.tags).join(cases).order_by(suite_cases.c.case_id)
    rows = store.db.rows(query.where(suite_cases.c.suite == suite, ~cases.c.sealed))
    stored: Mapping[str, list[str]] = {row.case_id: row.tags for row in rows}
    counts = Counter(tag for tags in stored.values() for tag in tags)
    for case, tags in stored.items():
        yield (
            case,
            next(
                (tag for tag in tags if counts[tag] >= FEWEST_WITH_A_TAG and tag != suites.MODEL_LABELLED),
                None,
            ),
        )
    sources = generators.starter() if suite == STARTER else suites.generators(store, suite)
    for case, tags in draws.practice(store, suite, sources).items():
        yield case, next(iter(tags), None)  # A generator draws as many as a proof takes.


def _results(store: Store, version: str) -> dict[str, Episode]:
    """The newest practice result on each case. One from while its case was still sealed stays sealed."""
    stream = episodes.c.run + "/" + episodes.c.case_id + "/" + episodes.c.version
    query = (
        select(episodes.c.case_id, episodes.c.body)
        .join(cases)
        .join(streams, streams.c.id == stream)
        .where(episodes.c.version == version, streams.c.scope == "practice", cases.c.gives_evidence)
        # There are no conditions where the model's server refused, which may be the account's doing.
        .where(episodes.c.conditions.is_not(None))
        .order_by(episodes.c.finished_at.desc())
        .limit(MOST_EPISODES)
    )
    newest = {row.case_id: row.body for row in reversed(store.db.rows(query))}
    return {case: Episode.model_validate_json(body) for case, body in newest.items()}
