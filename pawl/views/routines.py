"""Scheduled tasks and notes, as the pages and the API show them. The gate tests neither."""

from pydantic import AwareDatetime, Field

from pawl.store.memory.notes import Memory
from pawl.store.record.events import memory
from pawl.store.schedules import tasks
from pawl.views import View


class Task(View):
    id: str
    state: str = Field(description="scheduled, running, done or cancelled.")
    prompt: str | None
    command: str | None
    check: str | None
    when: str
    timezone: str
    next_run: AwareDatetime | None
    conversation: str
    last_outcome: str | None
    last_report: str
    failures: int = Field(description="In a row.")


class Note(View):
    id: int
    version: int
    text: str
    written_at: AwareDatetime
    turn: str | None = Field(description="The turn that wrote it. Null if the owner did.")
    expires_at: AwareDatetime | None = Field(description="Set for a lesson from a tool's failure.")


class NotePage(View):
    notes: list[Note] = Field(description="Newest first, or best first for a search.")
    next_skip: int | None = Field(description="Give it as `skip` for the next page.")


def task(found: tasks.Task) -> Task:
    job = found.job
    return Task.from_fields(
        found,
        **job.model_dump(include={"command", "prompt", "check"}),
        when=str(job.timing),
        timezone=job.timing.zone,
        next_run=found.due,
        conversation=found.recipient.conversation,
    )


def note(found: memory.Note) -> Note:
    return Note.from_fields(
        found, turn=found.origin.turn, expires_at=found.lesson and found.lesson.expires_at
    )


def notes(held: Memory, search: str, skip: int, limit: int) -> NotePage:
    found = held.search(search, limit + 1, skip) if search.strip() else held.newest(limit + 1, skip)
    return NotePage(
        notes=[note(each) for each in found[:limit]], next_skip=skip + limit if found[limit:] else None
    )
