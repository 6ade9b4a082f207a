"""Runs the episodes that a batch hands out, with one activity for each job."""

import asyncio

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from activities.episodes import EpisodeActivities
    from activities.payloads import Handout, Placement
    from workflows.options import EPISODES, queue_name


class Episodes:
    """A failure is not raised here. The next batch runs the episode itself, and deals with the error if it recurs."""

    def __init__(self) -> None:
        self._started: dict[str, workflow.ActivityHandle[None]] = {}

    async def run(self, handout: Handout) -> None:
        """Start those that are new. Returns once the needed ones are done and no other waits for a lane."""
        queue = queue_name(workflow.info().task_queue, "episodes")
        for ref in (*handout.needed, *handout.ahead):
            if ref.key not in self._started:
                self._started[ref.key] = workflow.start_activity_method(
                    EpisodeActivities.run_episodes, ref, task_queue=queue, **EPISODES
                )
        needed = [self._started[ref.key] for ref in handout.needed]
        await workflow.wait_condition(
            lambda: (
                self._failed()
                or (all(each.done() for each in needed) and len(self._running()) <= handout.lanes)
            )
        )
        if self._failed():
            await self.finish()

    async def finish(self) -> None:
        await asyncio.gather(*self._started.values(), return_exceptions=True)

    async def cancel(self) -> None:
        for each in self._started.values():
            each.cancel()
        await self.finish()
        self._started = {}

    def settle(self) -> Placement:
        """Forget those that have ended, and say where the next batch's episodes are to run."""
        failed, self._started = self._failed(), self._running()
        return "here" if failed else "handed_out" if self._started else "anywhere"

    def _running(self) -> dict[str, workflow.ActivityHandle[None]]:
        return {key: each for key, each in self._started.items() if not each.done()}

    def _failed(self) -> bool:
        return any(each.done() and (each.cancelled() or each.exception()) for each in self._started.values())
