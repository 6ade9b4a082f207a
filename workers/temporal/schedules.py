"""Temporal's schedules, rebuilt from the tasks in the store.

Temporal reads a cron line otherwise than cron does: a time that summer time skips never fires, a repeated one
fires twice, and both kinds of day must match. So it is given the next few due times instead, and more as they pass.
"""

import contextlib
import itertools
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleCalendarSpec,
    ScheduleIntervalSpec,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleRange,
    ScheduleSpec,
    ScheduleState,
    ScheduleUpdate,
)
from temporalio.service import RPCError, RPCStatusCode

from activities.payloads import TaskRef
from pawl.settings.temporal import DEFAULT_PREFIX
from pawl.store.schedules.tasks import Task
from pawl.store.store import Store
from workers.temporal.binding import Binding

WORKFLOW = "ScheduledTaskWorkflow"
TIMES_AHEAD = 10
_EPOCH = datetime.fromtimestamp(0, UTC)


class Schedules:
    def __init__(self, client: Client, store: Store, rpc_timeout: timedelta) -> None:
        self._client, self._store, self._timeout = client, store, rpc_timeout
        self._binding = Binding.of(store)
        self._prefix = f"schedule-{store.life_id}-"

    async def sync(self) -> list[str]:
        """Match the schedules to the tasks, and start what is overdue. Returns the tasks whose schedules it removed."""
        # Listed first, or the schedule of a task that is added meanwhile would look left over.
        notes = {
            each.id.removeprefix(self._prefix): each.schedule and each.schedule.state.note
            async for each in await self._client.list_schedules(rpc_timeout=self._timeout)
            if each.id.startswith(self._prefix)
        }
        tasks = {task.id: task for task in self._store.tasks.all() if not task.is_over}
        for task in tasks.values():
            schedule, handle = self._schedule(task), self._client.get_schedule_handle(self._prefix + task.id)
            with _unless_gone():
                if notes.get(task.id) != schedule.state.note:
                    await self._put(handle.id, schedule)
                if self._store.firings.needs_a_look(task, datetime.now(UTC)):
                    await handle.trigger(rpc_timeout=self._timeout)
        over = sorted(notes.keys() - tasks.keys())
        for task_id in over:
            with _unless_gone():
                await self._client.get_schedule_handle(self._prefix + task_id).delete(
                    rpc_timeout=self._timeout
                )
        return over

    async def _put(self, name: str, schedule: Schedule) -> None:
        try:
            await self._client.create_schedule(name, schedule, rpc_timeout=self._timeout)
        except ScheduleAlreadyRunningError:
            handle = self._client.get_schedule_handle(name)
            await handle.update(lambda _: ScheduleUpdate(schedule), rpc_timeout=self._timeout)

    def _schedule(self, task: Task) -> Schedule:
        """A task's schedule. Its note changes whenever its times, its task queue or its payload key do."""
        timing = task.job.timing
        if timing.every:
            interval = ScheduleIntervalSpec(timing.every, (timing.first - _EPOCH) % timing.every)
            spec, note = ScheduleSpec(intervals=[interval], start_at=timing.first), str(timing)
        else:
            start = task.due or timing.first
            times = itertools.islice(timing.since(start), TIMES_AHEAD)
            spec = ScheduleSpec(calendars=[_exactly(at) for at in times])
            note = f"{timing}, from {start:%F %T} UTC" if timing.cron else str(timing)
        action = ScheduleActionStartWorkflow(
            WORKFLOW,
            TaskRef(task=task.id),
            id=f"firing-{self._store.life_id}-{task.id}",
            task_queue=self._binding.task_queue(self._store),
            static_summary="One run of a scheduled task",
        )
        if (self._binding.prefix, self._binding.key) != (DEFAULT_PREFIX, None):
            note += f" ({self._binding.prefix}, key {self._binding.key or 'none'})"
        policy = SchedulePolicy(overlap=ScheduleOverlapPolicy.SKIP, catchup_window=task.job.catch_up)
        return Schedule(action, spec, policy, ScheduleState(note=note))


def _exactly(at: datetime) -> ScheduleCalendarSpec:
    return ScheduleCalendarSpec(
        year=[ScheduleRange(at.year)],
        month=[ScheduleRange(at.month)],
        day_of_month=[ScheduleRange(at.day)],
        hour=[ScheduleRange(at.hour)],
        minute=[ScheduleRange(at.minute)],
        second=[ScheduleRange(at.second)],
    )


@contextlib.contextmanager
def _unless_gone() -> Iterator[None]:
    """Ignore a schedule that is not found, since Temporal's list lags behind its schedules."""
    try:
        yield
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
