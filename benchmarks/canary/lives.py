"""One change from its canary to the end of its probation, judged by the real `decide`, with no database."""

import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from benchmarks.canary.users import EQUAL, MESSAGES_A_DAY, User, Version
from evals.canary.decision import PAST_TURNS, decide
from pawl.settings.changes import CanarySettings
from pawl.store.changes.traffic import Served
from pawl.store.changes.watches import Kind, Watch, opening_share

OLD, NEW = "old", "new"
START = datetime(2030, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class World:
    name: str
    candidate: Version
    user: User
    unit: Literal["turn", "conversation"] = "turn"
    has_canary: bool = True
    incumbent: Version = EQUAL


@dataclass(frozen=True)
class Life:
    rolled_back: bool
    turns: int
    """That the candidate served."""
    rated: int
    days: float
    asked: bool
    rechecked: bool


class _Traffic:
    def __init__(self, world: World, rng: random.Random) -> None:
        self.world, self.rng, self.messages = world, rng, world.user.messages(rng)
        self.terms = CanarySettings(unit=world.unit)
        self.turns: list[Served] = []
        self.past: dict[str, list[Served]] = {}
        self.evidence = 1.0

    @property
    def now(self) -> datetime:
        return START + timedelta(days=len(self.turns) / MESSAGES_A_DAY)

    def open(self, kind: Kind) -> Watch:
        named = {"id": f"{kind} {len(self.turns)}", "change": "", "version": NEW, "control": OLD}
        timed = {"opened_at": self.now, "since": len(self.turns), "share": opening_share(kind, self.terms)}
        self.past[named["id"]] = [turn for turn in self.turns if turn.version == OLD][-PAST_TURNS:]
        return Watch.model_validate(
            {**named, **timed, "kind": kind, "terms": self.terms, "carried": self.evidence}
        )

    def serve(self, incumbent: str, split: Watch | None) -> None:
        (conversation, mood), version, share = next(self.messages), incumbent, None
        if split:
            version, share, last = (
                NEW if self.rng.random() < split.share else OLD,
                split.share,
                self.turns[-1],
            )
            if self.world.unit == "conversation" and (last.watch, last.conversation) == (
                split.id,
                conversation,
            ):
                version, share = last.version, last.share
        noted = self.world.user.meet(
            self.world.candidate if version == NEW else self.world.incumbent, mood, self.rng
        )
        self.turns.append(
            Served(
                number=len(self.turns) + 1,
                conversation=conversation,
                version=version,
                watch=split and split.id,
                share=share,
                ended=True,
                own_fault=version == NEW and noted["fault"] is not None,
                **noted,
            )
        )

    def review(self, watch: Watch) -> tuple[Watch, str | None]:
        turns = self.turns[watch.since :]
        # A low-tier change is a tool, and only a turn that uses it can raise a doubt.
        unrelated = set() if self.world.has_canary else {turn.number for turn in turns if not turn.tools}
        decision = decide(watch, turns, self.past[watch.id], ["tool"], self.now, unrelated)
        if watch.kind != "probation":
            self.evidence = decision.reading.accept_evidence
        return watch.model_copy(update={"share": decision.share, "outcome": decision.outcome}), decision.doubt

    def split(self, kind: Kind) -> Watch:
        watch = self.open(kind)
        while watch.outcome is None:
            self.serve(OLD, watch)
            watch, _ = self.review(watch)
        return watch


def live(world: World, seed: int) -> Life:
    """A canary that ends short asks the owner, who is taken to approve: the worst case for both kinds of error."""
    traffic = _Traffic(world, random.Random(f"{world.name} {seed}"))
    for _ in range(PAST_TURNS):
        traffic.serve(OLD, None)
    outcome = traffic.split("canary").outcome if world.has_canary else None
    tripped, rechecked, probation = outcome == "tripped", False, traffic.open("probation")
    while not tripped and probation.outcome is None:
        traffic.serve(NEW, None)
        probation, doubt = traffic.review(probation)
        tripped = probation.outcome == "tripped"
        if doubt:
            tripped, rechecked = traffic.split("recheck").outcome == "tripped", True
            probation = probation.model_copy(update={"doubts_since": len(traffic.turns)})
    own = [turn for turn in traffic.turns if turn.version == NEW]
    return Life(
        rolled_back=tripped,
        turns=len(own),
        rated=sum(turn.rating is not None for turn in own),
        days=(len(traffic.turns) - PAST_TURNS) / MESSAGES_A_DAY,
        asked=outcome == "short",
        rechecked=rechecked,
    )
