"""What the demo does, step by step, through the same operations as the commands."""

from dataclasses import dataclass, field
from typing import Any

from activities.propose import NOTHING_TO_FIX
from evals import suites
from evals.answers import commits_to
from evals.cases import Case
from evals.catalogue import Selection
from pawl.console import shorten, show_diff, table, tell
from pawl.demo.canary import canary_act
from pawl.demo.cases import draw
from pawl.operations import Agent
from pawl.reports import counter, evidence_rows, narrator
from substrate.changes import Change
from substrate.errors import NotReady
from substrate.turns import conversation_stream

SUITE, FRESH_SUITE = "dates", "fresh"
SUITE_CASES, FRESH_CASES = 60, 20
MAX_REQUESTS, MAX_PROPOSALS = 5, 6
FURTHER_GOALS = (
    "Make the tool for counting days between dates more accurate.",
    "Add another tool that helps with questions about dates.",
)


@dataclass
class Story:
    agent: Agent
    seed: str
    outcome: dict[str, Any] = field(default_factory=dict)

    async def run(self) -> dict[str, Any]:
        """The figures, and in `summary` what they come to."""
        store, seed_version = self.agent.store, self.agent.store.incumbent()
        self.outcome = {"adopted": None, "changes": [], "request": None, "fresh": None, "canary": None}

        _heading("1. An everyday request")
        if (request := await self._find_a_failure()) is None:
            return self._end(
                f"This model got all {MAX_REQUESTS} requests right, so the demo has nothing for it to fix."
            )

        suites.add(store, SUITE, draw(f"{self.seed} suite", SUITE_CASES))
        split = Selection(suites.members(store, SUITE))
        _heading("2. The agent proposes fixes, and the gate judges them")
        tell(f"It may study {len(split.practice)} practice cases. {len(split.sealed)} more are sealed.")
        if (adopted := await self._improve_until_adopted()) is None:
            return self._end("Nothing was proved better, so nothing was adopted: the agent is as it was.")
        self.outcome["adopted"] = adopted.id

        _heading("3. The same request again")
        right = await self._ask(request, "after")

        _heading("4. The agent is pushed to go on. Each new change has to beat the last")
        for goal in FURTHER_GOALS:
            await self._improve(goal)

        _heading("5. Cases that neither the proposer nor the gate has seen")
        suites.add(store, FRESH_SUITE, draw(f"{self.seed} fresh", FRESH_CASES))
        before, after = (
            await self._score("Before", seed_version),
            await self._score("After", store.incumbent()),
        )
        self.outcome["fresh"] = {"cases": FRESH_CASES, "before": before, "after": after}

        _heading("6. A change that passes the gate, and fails in real use")
        self.outcome["canary"] = canary = await canary_act(self.agent, SUITE)
        return self._end(
            f"The agent wrote {', '.join(adopted.paths)} and proved it better. On fresh cases it went from {before} "
            f"to {after} of {FRESH_CASES}, and the first request {'now succeeds' if right else 'still fails'}."
            + (" A flawed edit was rolled back in its canary." if canary["state"] == "rolled_back" else "")
        )

    async def _find_a_failure(self) -> Case | None:
        for case in draw(f"{self.seed} requests", MAX_REQUESTS):
            if not await self._ask(case, "before"):
                return case
        return None

    async def _ask(self, case: Case, when: str) -> bool:
        conversation = f"{when}-{case.id[:6]}"
        tell(f"You:  {case.input}")
        ending = await self.agent.wait_for_turn(conversation, await self.agent.send(conversation, case.input))
        if ending.kind == "turn_failed" and ending.cause in ("outage", "request"):
            raise NotReady(ending.reason)
        for event in self.agent.store.record.read(conversation_stream(conversation)):
            if event.payload.kind == "tool_started":
                tell(f"      calls {event.payload.name} with {shorten(str(event.payload.input), 90)}")
        reply = ending.text if ending.kind == "replied" else f"[{ending.reason}]"
        right = ending.kind == "replied" and commits_to(reply, str(case.target), case.input)
        tell(f"Pawl: {shorten(reply, 300)}\n      {'Right.' if right else f'Wrong: it is {case.target}.'}")
        self.outcome["request"] = {
            **(self.outcome["request"] or {}),
            "input": case.input,
            "target": case.target,
            when: {"reply": reply, "passed": right},
        }
        return right

    async def _improve_until_adopted(self) -> Change | None:
        for _ in range(MAX_PROPOSALS):
            change = await self._improve(goal="")
            if change.state == "adopted":
                return change
            if change.reason == NOTHING_TO_FIX:
                break
        return None

    async def _improve(self, goal: str) -> Change:
        change = await self.agent.improve(goal, [SUITE], surface="tool")
        tell(f"\nProposal {len(self.outcome['changes']) + 1}: {self.agent.services.link(change.id)}")
        change = await self.agent.wait_for_change(change.id, narrator(indent="  "))
        if change.paused:
            raise NotReady("The demo has reached its spend cap. Run it again with a higher --max-usd.")
        if change.state == "failed":
            raise NotReady(change.reason)
        certificate = self.agent.store.changes.certificate(change)
        self.outcome["changes"].append(certificate)
        if certificate["diff"]:
            tell()
            show_diff(certificate["diff"], stderr=True)
            tell()
        verdict = "ADOPTED" if change.state == "adopted" else "NOT ADOPTED"
        tell(table([*(evidence_rows(change.evidence) if change.evidence else []), (verdict, change.reason)]))
        return change

    async def _score(self, label: str, version: str) -> int:
        cases = Selection(suites.members(self.agent.store, FRESH_SUITE)).cases
        episodes = await self.agent.evaluate(version, cases, counter(f"  {label}", len(cases), times=3))
        passed = sum(episode.score == 1 for episode in episodes)
        tell(f"{label}: {passed} of {len(cases)} right")
        return passed

    def _end(self, summary: str) -> dict[str, Any]:
        return {**self.outcome, "summary": summary}


def _heading(text: str) -> None:
    tell(f"\n{text}\n{'-' * len(text)}")
