"""A change's proposals: each is written in a copy of its own, and the best on practice cases becomes the candidate.

Every batch starts from the top. Turns and episodes that have finished are read from the record.
"""

import asyncio
import json
import math
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import get_args

from evals.episodes.episode import TURN
from evals.episodes.jobs import Unfinished
from evals.trial.repeats import rolled_back_before, same_in_substance
from pawl.agent.context import RoundAccess
from pawl.agent.round import run_turn
from pawl.base.encoding import digest
from pawl.base.errors import BadInput
from pawl.base.trees import Snapshot, Tree, changed_paths, read_directory, write_directory
from pawl.base.wording import excerpt
from pawl.improve.propose import evidence
from pawl.improve.propose.brief import brief
from pawl.improve.propose.practice import Practice
from pawl.improve.propose.tools import for_proposer, proposer_builtins
from pawl.settings.changes import ProposerSettings
from pawl.settings.policy import Tier
from pawl.store.access.scrubbing import Hidden
from pawl.store.changes.evidence import Contestant
from pawl.store.changes.states import OPEN, State
from pawl.store.record.events import TurnFailed
from pawl.store.versions.stored_trees import get_snapshot, put_snapshot
from sandbox.files import remove_tree

_LEARNT = re.compile(r"(prompts/notes|examples)/[^/]+(\.md|\.json)")

Enter = Callable[[int], Awaitable[bool]]
"""Have the proposal of this number written. False if it cannot compete."""


@dataclass(frozen=True)
class Score:
    passed: int
    burden: tuple[int, ...] = ()
    """The tie-break: of two that passed as many cases, the one with less goes on."""


Run = Callable[[int, int], Awaitable[Score]]
"""A proposal's score on so many of the first cases. It is asked again with more, and runs only the new ones."""


async def successive_halving(
    enter: Enter, run: Run, *, proposals: int, cases: int, first_heat: int, stop_if_perfect: bool = True
) -> int | None:
    """Run the contest. Returns the winner's number, or None if none could compete. It is deterministic.

    The winner's practice score flatters it, as the best of several noisy scores does. That can cost a wasted screen.
    It cannot touch a proof, which is of one frozen candidate on sealed cases.
    """
    heat, field = min(first_heat, cases), list[int]()
    for number in range(1, proposals + 1):
        if not await enter(number):
            continue
        field.append(number)
        if not cases or field == [proposals]:  # There is nothing to compare it on, or with.
            return number
        # A clean first heat may be luck, so it takes a clean second one to spare the other proposals.
        clean, longer = (await run(number, heat)).passed == heat, min(2 * heat, cases)
        if clean and stop_if_perfect and (await run(number, longer)).passed == longer:
            return number
    while len(field) > 1:
        scores = {number: await run(number, heat) for number in field}
        ranked = sorted((-score.passed, score.burden, number) for number, score in scores.items())
        field = sorted(number for *_, number in ranked[: math.ceil(len(field) / 2) if heat < cases else 1])
        heat = min(2 * heat, cases)
    return field[0] if field else None


def without_wordy_names(origin: Tree, edited: Snapshot) -> Snapshot:
    """Name each new note and file of examples by its hash, also where the edited files give its path.

    A proposer may make a name of a request's words, and a name reaches Temporal, where nothing can be erased.
    """
    new = filter(None, map(_LEARNT.fullmatch, edited.files.keys() - origin.keys()))
    names = {each[0]: f"{each[1]}/{digest(edited.files[each[0]].encode())[:8]}{each[2]}" for each in new}
    rename = Hidden.renaming(names).scrub
    files = {
        names.get(path, path): entry if entry == origin.get(path) else rename(entry)
        for path, entry in edited.files.items()
    }
    return edited.model_copy(update={"files": files})


class Contest:
    def __init__(self, practice: Practice, settings: ProposerSettings, deadline: float) -> None:
        self._practice, self._settings, self._deadline = practice, settings, deadline
        self._store, self._change = practice.store, practice.change
        self._entered = {each.number: each for each in practice.change.contestants}

    async def hold(self) -> None:
        """Gives the change its proposal, or ends it. Raises `Unfinished` once the deadline has passed."""
        winner = await successive_halving(
            self._enter,
            self._run,
            proposals=self._settings.candidates,
            cases=len(self._practice.baseline),
            first_heat=self._settings.contest_cases,
            stop_if_perfect=self._change.claim != "cheaper",
        )
        # If all are flawed, the build turns one down. Its diff and the cause then join the past attempts.
        edits = [each for each in self._entered.values() if each.tree]
        if chosen := self._entered[winner] if winner else next(iter(edits), None):
            with self._store.db.transaction():
                self._keep(chosen.model_copy(update={"chosen": True}))
                self._store.changes.propose(self._change.id, self._practice.origin, self._files(chosen))
        elif (first := self._entered[1]).flaw:
            state: State = "failed" if first.crashed else "rejected"
            self._store.changes.conclude(self._change.id, state, first.flaw)
        else:
            self._store.changes.conclude(
                self._change.id, "rejected", f"No edit was proposed. {first.summary}"
            )

    async def _enter(self, number: int) -> bool:
        if number not in self._entered:
            which = f"proposal {number} of up to {self._settings.candidates}"
            self._say(f"The agent is writing {which if self._settings.candidates > 1 else 'a proposal'}.")
            self._keep(await self._vetted(await self._write(number)))
            if time.monotonic() > self._deadline:
                raise Unfinished(f"Wrote {which}")
        return self._entered[number].competes

    async def _write(self, number: int) -> Contestant:
        store, practice, base = self._store, self._practice, self._change.base
        assert base is not None
        stream = f"{self._change.id}{f'/{number}' if number > 1 else ''}/proposal"
        copy = store.workspaces.scratch(stream)
        if not store.turns.started(stream, TURN):
            remove_tree(copy)
            write_directory(practice.origin, copy)
            await asyncio.to_thread(evidence.write_cases, store, stream, practice.baseline)
            store.record.open_stream(stream, "practice")
            told = brief(practice, self._settings, list(self._entered.values()))
            store.turns.start(stream, TURN, base, json.dumps(told))

        tools = proposer_builtins(practice.policy, practice, self._settings.practice_episodes)
        ending = await run_turn(
            for_proposer(practice.runtime), RoundAccess(stream, copy, tools, "improver.propose"), TURN
        )
        failed = f"The proposer failed. {ending.reason}" if isinstance(ending, TurnFailed) else None
        said = ending.reason if isinstance(ending, TurnFailed) else ending.text
        written = Contestant(number=number, summary=excerpt(said, 300), crashed=bool(failed))
        try:
            edited = without_wordy_names(practice.origin, read_directory(copy))
        except BadInput as error:
            return written.model_copy(update={"flaw": failed or str(error)})
        paths = sorted([*changed_paths(practice.origin, edited.files), *edited.refused])
        # What it had done when it ran out of time or money has been paid for, and may be good.
        if not paths or (isinstance(ending, TurnFailed) and ending.cause != "ceiling"):
            return written.model_copy(update={"flaw": failed})
        tree = put_snapshot(store.artifacts, edited)
        return written.model_copy(update={"tree": tree, "paths": paths[:20]})

    async def _vetted(self, written: Contestant) -> Contestant:
        """Mark a proposal that is flawed or a duplicate, so that it cannot push out one that would build."""
        if written.tree is None or self._settings.candidates == 1:
            return written
        edited, origin = self._files(written), self._practice.origin
        flaw = await self._practice.flaw(edited)
        if not flaw and (
            earlier := await asyncio.to_thread(rolled_back_before, self._store, origin, edited.files)
        ):
            flaw = None if earlier.undone_with else "It repeats a change that was rolled back."
        rivals = (each for each in self._entered.values() if each.competes and not flaw)
        twin = next(
            (each for each in rivals if same_in_substance(self._files(each).files, edited.files)), None
        )
        return written.model_copy(update={"flaw": flaw, "same_as": twin and twin.number})

    async def _run(self, number: int, cases: int) -> Score:
        entrant, before = self._entered[number], self._practice.baseline[:cases]
        files = self._files(entrant).files
        if cases > entrant.cases:
            self._say(f"Trying proposal {number} on {cases} practice cases.")
        episodes = await self._practice.run(files, before, self._deadline)
        passed, incumbent = (sum(each.score == 1 for each in side) for side in (episodes, before))
        if cases > entrant.cases:
            self._keep(
                entrant.model_copy(update={"cases": cases, "passed": passed, "incumbent_passed": incumbent})
            )
        effort, tier = sum(each.effort for each in episodes), get_args(Tier).index(self._practice.tier(files))
        return Score(passed, (effort, tier) if self._change.claim == "cheaper" else (tier, effort))

    def _files(self, contestant: Contestant) -> Snapshot:
        assert contestant.tree is not None
        return get_snapshot(self._store.artifacts.get, contestant.tree)

    def _keep(self, contestant: Contestant) -> None:
        self._entered[contestant.number] = contestant
        self._store.changes.advance(self._change.id, contestants=list(self._entered.values()))

    def _say(self, doing: str) -> None:
        if self._store.changes.advance(self._change.id, paused=False, reason=doing).state not in OPEN:
            raise Unfinished("The change was closed")
