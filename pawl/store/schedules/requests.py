"""Validates a scheduling request from the owner or the agent, and turns it into a `Job`."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pawl.base.errors import BadInput
from pawl.base.times import duration, moment, spell_duration
from pawl.settings.sections import SchedulerSettings
from pawl.store.schedules.tasks import Job
from pawl.store.schedules.timing import Timing

MAX_TEXT_CHARS = 10_000
CATCH_UP, LEAST_CATCH_UP, MOST_CATCH_UP = timedelta(hours=1), timedelta(seconds=10), timedelta(weeks=1)


@dataclass(frozen=True)
class Request:
    """A scheduling request's raw arguments. An empty one counts as not given, since models often fill in all."""

    command: str | None = None
    prompt: str | None = None
    check: str | None = None
    at: str | None = None
    after: str | None = None
    every: str | None = None
    cron: str | None = None
    timezone: str | None = None
    catch_up: str | None = None

    def job(self, settings: SchedulerSettings, now: datetime) -> Job:
        command, prompt, check = (self._text(name) for name in ("command", "prompt", "check"))
        if bool(command) == bool(prompt):
            raise BadInput("A task runs a command or a prompt. Give exactly one of the two.")
        if check and command:
            raise BadInput("A check goes with a prompt. Put the condition into the command itself.")
        timing = self._timing(settings.zone(self.timezone), now.astimezone(UTC))
        least = timedelta(seconds=settings.min_interval_seconds)
        if (gap := timing.shortest_gap()) and gap < least:
            raise BadInput(
                f"Its runs would be {spell_duration(gap)} apart, and the least is {spell_duration(least)}. "
                "Run it less often, or lower `scheduler.min_interval_seconds`."
            )
        catch_up = duration(self.catch_up) if self.catch_up else CATCH_UP
        if not LEAST_CATCH_UP <= catch_up <= MOST_CATCH_UP:
            raise BadInput(
                f"That catch-up window is out of range. "
                f"Give from {spell_duration(LEAST_CATCH_UP)} to {spell_duration(MOST_CATCH_UP)}."
            )
        return Job(command=command, prompt=prompt, check=check, timing=timing, catch_up=catch_up)

    def _text(self, name: str) -> str | None:
        text: str = getattr(self, name) or ""
        if len(text) > MAX_TEXT_CHARS or "\0" in text:
            raise BadInput(
                f"A task's {name} has at most {MAX_TEXT_CHARS:,} characters, and no NUL. "
                "Keep the rest in a file in the workspace."
            )
        return text if text.strip() else None

    def _timing(self, zone: str, now: datetime) -> Timing:
        given = {name for name in ("at", "after", "every", "cron") if getattr(self, name)}
        if len(given) != 1 and given not in ({"every", "at"}, {"every", "after"}):
            raise BadInput(
                "Say when, with one of `at`, `after`, `every` and `cron`. "
                "Only `every` can have an `at` or an `after` beside it, for its first run."
            )
        if self.cron:
            return Timing.by_cron(self.cron, zone, now)
        every = duration(self.every) if self.every else None
        if self.at:
            return Timing(zone=zone, first=moment(self.at, zone, now), every=every)
        first = now.replace(microsecond=0) + duration(self.after or self.every or "")
        return Timing(zone=zone, first=first, every=every)
