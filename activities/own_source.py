"""Activities of a change to Pawl's own source: propose, commit and verify. None of them adopts anything."""

import asyncio
from dataclasses import dataclass

from temporalio import activity

from activities.payloads import ChangeRef, ChangeStatus
from evals.cases import suites
from evals.cases.leak_check import quotes_cases
from evals.episodes.episode import TURN
from pawl.agent.context import Runtime
from pawl.base.errors import BadInput
from pawl.base.trees import changed_paths
from pawl.base.wording import excerpt
from pawl.improve.own_source.editor import edit_source
from pawl.improve.own_source.sandbox import SourceSandbox
from pawl.settings.policy import Policy
from pawl.store.changes.change import Change
from pawl.store.changes.own_source import proposals
from pawl.store.changes.own_source.edits import read_edits
from pawl.store.changes.states import OPEN
from pawl.store.record.events import TurnFailed
from pawl.store.versions.repository import Branch, branch_name


@dataclass(frozen=True)
class OwnSourceActivities:
    runtime: Runtime
    policy: Policy

    @activity.defn
    async def propose_source(self, ref: ChangeRef) -> ChangeStatus:
        changes = self.runtime.store.changes
        change = changes.get(ref.change)
        if change.state in OPEN and not change.proposal:
            changes.advance(change.id, step="propose", reason="The model is editing a copy of the source.")
            await self._propose(change)
        return ChangeStatus.of(changes.get(ref.change))

    @activity.defn
    async def commit_source(self, ref: ChangeRef) -> ChangeStatus:
        changes = self.runtime.store.changes
        change = changes.advance(ref.change, step="build", reason="Committing it in the staging clone.")
        if change.state in OPEN and (problem := await asyncio.to_thread(self._commit, change)):
            changes.conclude(change.id, "rejected", problem)
        return ChangeStatus.of(changes.get(ref.change))

    @activity.defn
    async def verify_source(self, ref: ChangeRef) -> ChangeStatus:
        changes = self.runtime.store.changes
        change = changes.advance(ref.change, step="test", reason="Verifying it in the sandbox.")
        if change.state in OPEN:
            await self._verify(change)
        return ChangeStatus.of(changes.get(ref.change))

    async def _propose(self, change: Change) -> None:
        store, stream, terms = self.runtime.store, f"{change.id}/proposal", proposals.terms(self.policy)
        staging, staged = await asyncio.to_thread(proposals.staging_for, store, self.policy, change)
        sandbox = SourceSandbox(self.runtime, terms, store.workspaces.scratch(stream))
        if not store.turns.started(stream, TURN):
            await asyncio.to_thread(staging.copy, staged.base, sandbox.copy)

        async def check() -> str | None:
            try:
                edits = await asyncio.to_thread(read_edits, staging, staged.base, sandbox.copy)
            except BadInput as error:
                return str(error)
            return proposals.denial(self.policy, *edits) or await sandbox.verify()

        ending = await edit_source(sandbox, stream, change.goal, check)
        if isinstance(ending, TurnFailed):
            store.changes.conclude(change.id, "failed", f"The proposer failed. {ending.reason}")
            return
        try:
            before, after = await asyncio.to_thread(read_edits, staging, staged.base, sandbox.copy)
        except BadInput as error:
            store.changes.conclude(change.id, "rejected", str(error))
            return
        if before or after.files or after.refused:
            # Naming a source keeps the diff from the agent, which must not read its graders or generators.
            store.changes.propose(change.id, before, after, source=str(terms.checkout))
        else:
            store.changes.conclude(
                change.id, "rejected", f"No edit was proposed. {excerpt(ending.text, 300)}"
            )

    def _commit(self, change: Change) -> str | None:
        store = self.runtime.store
        proposals.terms(self.policy)  # The owner may have closed the source since the request.
        _, staged = proposals.staging_for(store, self.policy, change)
        before, after = store.changes.proposal(change)
        paths = sorted([*changed_paths(before, after.files), *after.refused])
        if not paths:
            return "It changes nothing: the files are the same as in the checkout's last commit."
        if denied := proposals.denial(self.policy, before, after):
            store.changes.advance(change.id, tier="denied", paths=paths)
            return denied
        # A failing test could print the case, and the agent reads the reason.
        if quotes_cases(before, after.files, suites.every_case(store)):
            store.changes.advance(change.id, tier="high", paths=paths)
            return "It holds the text or the answers of cases. Take them out, and try again."
        staged = staged.model_copy(update={"commit": proposals.commit(store, self.policy, change)})
        store.changes.advance(change.id, tier="high", paths=paths, own_source=staged)
        return None

    async def _verify(self, change: Change) -> None:
        store, terms = self.runtime.store, proposals.terms(self.policy)
        staging, staged = await asyncio.to_thread(proposals.staging_for, store, self.policy, change)
        commit = await asyncio.to_thread(proposals.commit, store, self.policy, change)
        assert commit == staged.commit, "only what the policy allowed may run"
        store.changes.advance(change.id, own_source=staged.model_copy(update={"command": terms.command}))
        # A fresh copy of the commit: what passes is what is exported, and not what the proposer left beside it.
        sandbox = SourceSandbox(self.runtime, terms, store.workspaces.scratch(f"{change.id}/verification"))
        await asyncio.to_thread(staging.copy, commit, sandbox.copy)
        if failure := await sandbox.verify():
            store.changes.conclude(change.id, "rejected", failure)
            return
        branch = Branch(name=branch_name(change.id), commit=commit)
        await asyncio.to_thread(staging.put_branch, branch)
        reason = (
            f"Verified. Pawl never adopts a change to its own source: it ends as the branch {branch.name}."
        )
        store.changes.conclude(change.id, "inconclusive", reason)
