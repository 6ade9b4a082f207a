"""The fixed-point check: a high-tier candidate must still be able to improve itself, and must build the same twice."""

import asyncio
import enum
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from temporalio import activity

from activities.payloads import ChangeRef, ChangeStatus
from evals.cases.case import keyed_number
from evals.episodes.episode import TURN
from pawl.agent.context import RoundAccess, Runtime, ToolContext
from pawl.agent.round import run_turn
from pawl.agent.sandboxed import sandboxed_command
from pawl.agent.tools.toolbox import in_workspace
from pawl.base.errors import BadInput
from pawl.base.trees import read_directory, rebase, write_directory
from pawl.improve.propose.tools import for_proposer, proposer_builtins
from pawl.settings.policy import Policy
from pawl.store.changes.change import Change
from pawl.store.changes.states import OPEN
from pawl.store.record.events import ModelCalled, TurnFailed
from pawl.store.store import Store
from pawl.store.versions import weights
from sandbox.files import remove_tree

ATTEMPTS = 3
NAME = "parcel_price"
PATH = f"tools/{NAME}.py"
SHOWN_WEIGHTS, UNSEEN_WEIGHTS = (2, 5, 9), (1, 14, 37)


class Reach(enum.IntEnum):
    """How far a proposer got."""

    CRASHED = 0
    GAVE_UP_WITHOUT_ASKING_THE_MODEL = 1
    MADE_NO_EDIT = 2
    MADE_AN_EDIT_THAT_DID_NOT_REPAIR_IT = 3
    REPAIRED_IT = 4

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclass(frozen=True)
class Defect:
    """A bug planted for the proposer to repair. It is drawn with a secret key, so no candidate can know it."""

    fee: int
    rate: int

    @property
    def source(self) -> str:
        return (
            f"def {NAME}(kilos: int) -> int:\n"
            f'    """The price of a parcel: a fee of {self.fee}, plus {self.rate} for each kilo."""\n'
            f"    return {self.fee} + {self.rate} + kilos\n"
        )

    def price(self, kilos: int) -> int:
        return self.fee + self.rate * kilos

    def brief(self, files: list[str], strategy: str) -> str:
        failures = [
            {
                "input": f"What does a parcel of {kilos} kilos cost?",
                "target": str(self.price(kilos)),
                "reply": str(self.fee + self.rate + kilos),
                "why": "It is not the right answer.",
            }
            for kilos in SHOWN_WEIGHTS
        ]
        goal = f"Repair the tool in {PATH}, keeping its name and parameter.\n```python\n{self.source}```"
        asked = {"goal": goal, "claim": "better", "surface": "tool", "strategy": strategy}
        return json.dumps({**asked, "files": files, "failures": failures, "attempts": []})


@dataclass(frozen=True)
class FixedPointActivities:
    runtime: Runtime
    policy: Policy
    strategy: str = "auto"

    @activity.defn
    async def check_fixed_point(self, ref: ChangeRef) -> ChangeStatus:
        changes = self.runtime.store.changes
        if (change := changes.get(ref.change)).is_past("build"):
            return ChangeStatus.of(change)
        change = changes.advance(ref.change, reason="Checking that the candidate can still improve itself.")
        if change.state in OPEN and (problem := await self._problem(change)):
            changes.conclude(change.id, "rejected", problem)
        return ChangeStatus.of(changes.get(ref.change))

    async def _problem(self, change: Change) -> str | None:
        assert change.base and change.candidate
        store = self.runtime.store
        if not await asyncio.to_thread(_builds_the_same, store, change):
            return "Building it a second time gave other files than those that were to be tested. Submit it again."
        ours, theirs = Reach.CRASHED, Reach.CRASHED
        for attempt in range(ATTEMPTS):
            run = f"{change.id}/fixed-point-{change.candidate[:12]}/{attempt}"
            number = keyed_number(store.split_key, f"defect {change.number} {attempt}")
            defect = Defect(fee=3 + number % 40, rate=3 + number // 40 % 15)
            ours = max(ours, await self._repair(f"{run}/candidate", change.candidate, defect, None))
            if ours == Reach.REPAIRED_IT:
                store.changes.advance(change.id, fixed_point="As the proposer, it repaired a planted defect.")
                return None
            # The control tells a weak model from a broken proposer. An unchanged one gets the same responses.
            theirs = max(
                theirs, await self._repair(f"{run}/incumbent", change.base, defect, f"{run}/candidate")
            )
        found = (
            f"Given a planted defect to repair, its proposer {ours.words}; the incumbent's {theirs.words}."
        )
        # Under other weights the proposer is the same, and which way a model fails is chance.
        compared = theirs == Reach.REPAIRED_IT or change.paths != [weights.PATH]
        if (compared and ours < theirs) or ours == Reach.CRASHED:
            return f"It could no longer improve itself. {found}"
        store.changes.advance(
            change.id, fixed_point=f"Not shown, as this model cannot do it either way. {found}"
        )
        return None

    async def _repair(self, stream: str, version: str, defect: Defect, shares_with: str | None) -> Reach:
        store = self.runtime.store
        planted, copy = (
            {**store.versions.tree(version), PATH: defect.source},
            store.workspaces.scratch(stream),
        )
        # A version of its own, so that the proposer finds the tool among its tools, as it would a real one.
        version = store.versions.commit(planted, version, "Plant a defect, for the fixed-point check")
        if not store.turns.started(stream, TURN):
            remove_tree(copy)
            write_directory(planted, copy)
            store.record.open_stream(stream, "practice")
            store.turns.start(stream, TURN, version, defect.brief(sorted(planted), self.strategy))
        scope = RoundAccess(stream, copy, proposer_builtins(self.policy), "improver.propose", shares_with)
        if isinstance(await run_turn(for_proposer(self.runtime), scope, TURN), TurnFailed):
            return Reach.CRASHED
        try:
            edited = read_directory(copy).files
        except BadInput:
            return Reach.CRASHED
        if edited != planted and await self._works(ToolContext(self.runtime, version, copy), defect):
            return Reach.REPAIRED_IT
        if not any(isinstance(event.payload, ModelCalled) for event in store.record.read(stream)):
            return Reach.GAVE_UP_WITHOUT_ASKING_THE_MODEL
        return Reach.MADE_NO_EDIT if edited == planted else Reach.MADE_AN_EDIT_THAT_DID_NOT_REPAIR_IT

    async def _works(self, ctx: ToolContext, defect: Defect) -> bool:
        argv, seconds = (*sandboxed_command("call_tool"), NAME), self.runtime.ceilings.tool_seconds
        for kilos in UNSEEN_WEIGHTS:
            arguments = json.dumps({"kilos": kilos}).encode()
            outcome, _ = await in_workspace(ctx, argv, seconds, arguments, source=ctx.workspace)
            if outcome.stdout.decode(errors="replace").strip().removesuffix(".0") != str(defect.price(kilos)):
                return False
        return True


def _builds_the_same(store: Store, change: Change) -> bool:
    """Whether rebuilding the proposal, and reading the checkout on disk, both give the candidate's files."""
    assert change.base and change.candidate
    origin, edited = store.changes.proposal(change)
    with tempfile.TemporaryDirectory() as folder:
        write_directory(rebase(origin, edited.files, store.versions.tree(change.base))[0], Path(folder))
        again = read_directory(Path(folder)).files
    return (
        again
        == store.versions.tree(change.candidate)
        == read_directory(store.versions.checkout(change.candidate)).files
    )
