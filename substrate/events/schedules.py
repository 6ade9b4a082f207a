"""What happens to a scheduled task."""

from typing import Literal

from pydantic import BaseModel


class TaskFired(BaseModel, frozen=True):
    kind: Literal["task_fired"] = "task_fired"
    task: str


ScheduleEvent = TaskFired
