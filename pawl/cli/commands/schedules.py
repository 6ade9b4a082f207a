"""Scheduled tasks. They are in the store, so these commands work whether or not Pawl is running."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pawl.base.wording import shorten, table
from pawl.cli.commands import Json, open_store, run_async
from pawl.cli.output import result, tell

if TYPE_CHECKING:
    from pawl.store.schedules.tasks import Task
    from pawl.store.store import Store

app = typer.Typer()
schedule = typer.Typer(help="Run a prompt or a command later, or regularly.", no_args_is_help=True)
app.add_typer(schedule, name="schedule")

SHOWN_RUNS = 20


@schedule.command(epilog='Example: pawl schedule add "What is on my list today?" --cron "0 8 * * MON-FRI"')
def add(
    prompt: Annotated[str | None, typer.Argument(help="What the agent is to do.")] = None,
    command: Annotated[str | None, typer.Option(help="Run this in the sandbox, with no model.")] = None,
    at: Annotated[str | None, typer.Option(help="08:00, or 2030-03-14 08:00.")] = None,
    after: Annotated[str | None, typer.Option(help="Elapsed time, such as 2h30m.")] = None,
    every: Annotated[str | None, typer.Option(help="Elapsed time between runs, such as 30m.")] = None,
    cron: Annotated[str | None, typer.Option(help="Five fields, on the time zone's clock.")] = None,
    timezone: Annotated[str | None, typer.Option(help="By default `scheduler.timezone`.")] = None,
    check: Annotated[
        str | None, typer.Option(help="A command that comes first: exit 0 runs the prompt, and 1 skips it.")
    ] = None,
    catch_up: Annotated[str | None, typer.Option(help="How late a run may start. By default 1h.")] = None,
    conversation: Annotated[str, typer.Option("--conversation", "-c", help="Where it reports.")] = "main",
    may_schedule: Annotated[
        bool, typer.Option("--may-schedule", help="Let its runs schedule other tasks.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Schedule a prompt or a command."""
    from pawl.base.errors import BadInput
    from pawl.settings.loading import load_settings
    from pawl.store.conversations.turns import conversation_stream
    from pawl.store.record.chain import new_id
    from pawl.store.schedules import wording
    from pawl.store.schedules.requests import Request
    from pawl.store.schedules.tasks import Recipient, Task, task_id

    store, now = open_store(check_settings=False), datetime.now(UTC)
    settings = load_settings(store.home).scheduler
    conversation_stream(conversation)
    if any(store.vault.scrub(text) != text for text in filter(None, (command, prompt, check))):
        raise BadInput(
            "That holds the value of a secret, which would be stored openly. "
            "Leave it out, and have Pawl send it: `pawl network allow HOST --secret NAME`."
        )
    job = Request(command, prompt, check, at, after, every, cron, timezone, catch_up).job(settings, now)
    task = Task(
        id=task_id(new_id()),
        job=job,
        recipient=Recipient(conversation=conversation),
        created=now,
        vouched=True,
        may_schedule=may_schedule,
        due=job.timing.first,
    )
    store.tasks.add(task, settings.max_tasks)
    result(as_json, _facts(task), f"Scheduled. {wording.summary(task)}")
    _sync(store, needs_pawl=True)


@schedule.command("list", epilog="Example: pawl schedule list")
def list_(as_json: Json = False) -> None:
    """List the tasks, with their next and last runs."""
    from pawl.base.times import spell

    tasks = open_store(check_settings=False).tasks.all()
    rows = [
        (
            task.id,
            task.state,
            task.job.timing,
            spell(task.due, task.job.timing.zone) if task.due else "-",
            task.last_outcome or "-",
            shorten(task.job.prompt or f"$ {task.job.command}", 40),
        )
        for task in tasks
    ]
    text = table([("ID", "STATE", "WHEN", "NEXT RUN", "LAST RUN", "WHAT"), *rows])
    result(as_json, [_facts(task) for task in tasks], text if tasks else "There are no scheduled tasks.")


@schedule.command(epilog="Example: pawl schedule show task-1f3a9c20")
def show(task: str, as_json: Json = False) -> None:
    """Show a task, and its latest runs and misses."""
    from pawl.base.times import spell
    from pawl.store.record.events.schedules import TaskEnded, TaskMissed
    from pawl.store.schedules.tasks import task_stream

    store = open_store(check_settings=False)
    facts = _facts(found := store.tasks.get(task))
    events = store.record.latest(task_stream(task), ["task_ended", "task_missed"], SHOWN_RUNS)[::-1]
    runs: list[dict[str, Any]] = []
    rows: list[tuple[str, str, str]] = []
    for event in events:
        run, zone = event.payload, found.job.timing.zone
        runs.append({"at": event.at.isoformat(), **run.model_dump(mode="json", exclude={"task"})})
        if isinstance(run, TaskEnded):
            rows.append((spell(event.at, zone), run.outcome, shorten(run.text, 80)))
        elif isinstance(run, TaskMissed):
            rows.append((spell(run.due, zone), "missed", f"{run.count} in a row" * (run.count > 1)))
    lines = [f"{name}: {value}" for name, value in facts.items() if value]
    result(as_json, {**facts, "runs": runs}, "\n".join([*lines, "", table(rows) or "It has not run."]))


@schedule.command(epilog="Example: pawl schedule run task-1f3a9c20")
def run(task: str, as_json: Json = False) -> None:
    """Run a task now, besides its own times."""
    store = open_store(check_settings=False)
    asked = store.tasks.update(task, asked=True)
    result(as_json, _facts(asked), f"{task} will run now. `pawl schedule show {task}` says how it went.")
    _sync(store, needs_pawl=True)


@schedule.command(epilog="Example: pawl schedule cancel task-1f3a9c20")
def cancel(task: str, as_json: Json = False) -> None:
    """Stop a task, and any run in progress. It stays in the list."""
    store = open_store(check_settings=False)
    cancelled = store.firings.cancel(task)
    result(as_json, _facts(cancelled), f"{task} is {cancelled.state}.")
    _sync(store)


@schedule.command(epilog="Example: pawl schedule delete task-1f3a9c20")
def delete(task: str, as_json: Json = False) -> None:
    """Stop a task and take it off the list. Its events stay in the record."""
    store = open_store(check_settings=False)
    store.firings.cancel(task)
    store.tasks.delete(task)
    result(as_json, {"id": task, "state": "deleted"}, f"Deleted {task}.")
    _sync(store)


def _facts(task: "Task") -> dict[str, Any]:
    from zoneinfo import ZoneInfo

    job, recipient = task.job, task.recipient
    return {
        "id": task.id,
        "state": task.state,
        **job.model_dump(include={"command", "prompt", "check"}),
        "when": str(job.timing),
        "timezone": job.timing.zone,
        "next_run": task.due and task.due.astimezone(ZoneInfo(job.timing.zone)).isoformat(),
        "catch_up_seconds": round(job.catch_up.total_seconds()),
        "conversation": recipient.conversation,
        "channel": recipient.reply_to and recipient.reply_to.channel,
        "may_schedule": task.may_schedule,
        "last_outcome": task.last_outcome,
        "failures": task.failures,
    }


def _sync(store: "Store", *, needs_pawl: bool = False) -> None:
    from pawl.base.errors import NotReady
    from pawl.service.operations import Pawl

    async def sync() -> None:
        await (await Pawl.connect(store)).control.sync_schedules()

    try:
        run_async(sync())
    except NotReady:  # The worker's next sweep does it.
        if needs_pawl:
            tell("Pawl is not running, and no task runs until it is. Start it with `pawl up --detach`.")
