"""Stores the results of episodes, and finds those that can be reused."""

from collections.abc import Collection, Mapping
from datetime import timedelta

from pydantic import BaseModel, Field

from evals.grading import grader
from evals.grading.judge import Ruling
from pawl.agent.context import Runtime
from pawl.agent.tools.builtin import episode_builtins
from pawl.base.encoding import canonical, digest
from pawl.store.record.events import EpisodeScored
from pawl.store.store import Store


class Episode(BaseModel, frozen=True):
    case: str
    version: str
    stream: str
    score: float = Field(description="From the checks, apart from rubrics. 0 if it is ungraded.")
    ruling: Ruling | None = Field(description="The judge's, where there is a rubric and the checks passed.")
    reply: str
    failure: str | None = Field(description="Why it did not pass.")
    fault: str | None = Field(
        description="How the harness broke: a crash, a ceiling, a tool that was killed."
    )
    refused: bool = Field(description="The model's server turned down one of its requests.")
    tokens: int
    effort: int
    cost_usd: float
    seconds: float
    ungraded: bool = Field(default=False, description="It failed no check, but its answer could not be read.")
    judged: bool = Field(default=False, description="Only a model judge failed it.")

    @property
    def failed(self) -> bool:
        """Whether a check found fault with it."""
        return self.score < 1 and not self.ungraded

    @property
    def passed(self) -> bool:
        return self.score == 1 and self.ruling in (None, "pass")


def conditions(runtime: Runtime, rules: int | None = None) -> str:
    """A hash of all that a score depends on but the version and the case. `rules` is a revision, or the newest."""
    parts: list[object] = [grader.VERSION]
    if in_force := runtime.store.rules.digest(rules):
        parts.append(in_force)
    if (layer := runtime.packages).pins:
        parts.append([*layer.requested, layer.lock])
    if not runtime.locale.startswith("en"):
        parts.append(runtime.locale)
    for model in runtime.models.values():
        parts += [model.label, model.endpoint, model.max_tokens, model.context_tokens, model.weight]
        parts += ["small"] * model.small + ([model.effort] if model.effort else [])
        parts += ["no vision"] * (not model.vision and not model.embedded)
        parts += [model.long_answer_tokens] * (model.long_answer_tokens > model.max_tokens)
    if base := runtime.model.base:  # It decides whether a version's adapter is applied.
        parts.append(base.id)
    tools = sorted({tool.signature.name for tool in episode_builtins(runtime.store)} - set(runtime.withheld))
    return digest(canonical([*parts, tools, runtime.sandbox.environment, runtime.ceilings.model_dump()]))


def save(runtime: Runtime, run: str, episode: Episode, rules: int, *, uses_case: bool) -> Episode:
    """Store a result, or return the earlier one. `uses_case` counts towards a sealed case's use limit."""
    store = runtime.store
    with store.db.transaction():
        if earlier := find(store, run, episode.case, episode.version):
            return earlier
        store.record.append(
            episode.stream, EpisodeScored(case=episode.case, score=episode.score), key="score"
        )
        store.record.anchor(episode.stream)
        # A refused request may be the account's doing. Kept as a failure, it would flatter later candidates.
        under = None if episode.refused else conditions(runtime, rules)
        store.episodes.add(
            run, episode.case, episode.version, episode.model_dump_json(), under, uses_case=uses_case
        )
    return episode


def set_aside(store: Store, run: str, but: Collection[tuple[str, str]]) -> None:
    """Keep later trials from reusing the run's results, except the (case, version) pairs in `but`."""
    for case, version in store.episodes.of_run(run).keys() - set(but):
        store.episodes.set_aside(run, case, version)


def finished(store: Store, run: str) -> dict[tuple[str, str], Episode]:
    """A run's episodes so far, by case and version."""
    return {key: Episode.model_validate_json(body) for key, body in store.episodes.of_run(run).items()}


def find(store: Store, run: str, case: str, version: str) -> Episode | None:
    body = store.episodes.get(run, case, version)
    return None if body is None else Episode.model_validate_json(body)


def count(store: Store, run: str) -> int:
    return store.episodes.count(run)


def count_of_version(store: Store, version: str) -> int:
    return sum(store.episodes.times_run(version).values())


def kept(runtime: Runtime, version: str, max_age: timedelta) -> dict[str, Episode]:
    """The newest result on each case that is still fresh, and was made under today's conditions."""
    return _parsed(runtime.store.episodes.newest(version, max_age, conditions(runtime)))


def recent(store: Store, version: str, max_age: timedelta) -> dict[str, Episode]:
    """As `kept`, under any conditions: good for an estimate, and never for evidence."""
    return _parsed(store.episodes.newest(version, max_age))


def tried(runtime: Runtime, version: str) -> set[str]:
    """The cases that the version has run under today's conditions, or with a result that cannot be reused."""
    return runtime.store.episodes.tried(version, conditions(runtime))


def _parsed(bodies: Mapping[str, str]) -> dict[str, Episode]:
    return {case: Episode.model_validate_json(body) for case, body in bodies.items()}
