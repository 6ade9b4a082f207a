from datetime import UTC, datetime

from pawl.settings.sections import SchedulerSettings
from pawl.store.record.chain import new_id
from pawl.store.schedules.requests import Request
from pawl.store.schedules.tasks import Recipient, Task, task_id

NEW_YORK = SchedulerSettings(timezone="America/New_York")


def add_task(store, now=None, reply_to=None, tasks=None, **request):
    """As if the agent had scheduled it at `now`."""
    now = now or datetime.now(UTC)
    job, recipient = Request(**request).job(NEW_YORK, now), Recipient(conversation="main", reply_to=reply_to)
    task = Task(id=task_id(new_id()), job=job, recipient=recipient, created=now, due=job.timing.first)
    return (tasks or store.tasks).add(task, NEW_YORK.max_tasks).id


def payloads(store, stream, kind):
    return [event.payload for event in store.record.read(stream) if event.payload.kind == kind]


def reports(store, conversation="main"):
    return [each.text for each in payloads(store, f"conversation/{conversation}", "task_reported")]
