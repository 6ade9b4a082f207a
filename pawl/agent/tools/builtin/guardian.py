"""`guardian_action`: lets the agent check and restart its own processes, by a fixed list of actions and no shell."""

import asyncio
from typing import Any, assert_never, get_args

from pawl.agent.context import Builtin, ToolContext
from pawl.agent.tools.builtin import adapters
from pawl.agent.tools.output import ToolOutput
from pawl.agent.tools.signatures import Signature
from pawl.store.record.events import Disruption, Event, GuardianActed, GuardianAsked, GuardianNoted
from pawl.store.record.guardian_log import Supervision

ACTIONS = (
    "status",
    "build",
    "logs",
    "start_services",
    "stop_services",
    "restart_services",
    "restart_adapters",
    "restart_scheduler",
    "restart_all",
)
MAX_LOG_LINES = 30

GUARDIAN_ACTION = Signature(
    "guardian_action", f"Check or restart your own processes. One of: {', '.join(ACTIONS)}.", {"action": str}
)

_BUILDS = ToolOutput("The harness is whole, and passes the static checks.")
_NO_LOG = "Nothing to report: no process has died, and you have asked for no restart."
_NO_GUARDIAN = ToolOutput(
    "No guardian is running, so nothing can be started, stopped or restarted. Ask your owner to run `pawl up`.",
    is_error=True,
)
_NO_SUCH_ACTION = ToolOutput(f"There is no such action. Give one of: {', '.join(ACTIONS)}.", is_error=True)
_SYNCED = ToolOutput("The scheduler was given the stored tasks again.")


async def _act(ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    store, action = ctx.runtime.store, arguments["action"]
    supervision, processes = Supervision(store), ctx.runtime.guardian.processes()
    if action not in ACTIONS:
        return _NO_SUCH_ACTION
    if action == "restart_adapters":
        return adapters.restart(ctx)
    if action == "restart_scheduler":
        if ctx.control:
            await ctx.control.sync_schedules()
        return _SYNCED
    if action == "logs":
        return ToolOutput("\n".join(map(_log_line, supervision.latest(MAX_LOG_LINES))) or _NO_LOG)
    if action == "build":
        problem = await asyncio.to_thread(ctx.runtime.guardian.check, store.incumbent())
        return ToolOutput(problem, is_error=True) if problem else _BUILDS
    if processes is None:
        return _NO_GUARDIAN
    if action == "status":
        return _status(processes, [each.action for each in supervision.pending()])
    if action == "start_services":
        return _started(processes, withdrew=supervision.withdraw_stops())
    refusal = supervision.ask(action, ctx.turn)
    return ToolOutput(refusal, is_error=True) if refusal else _scheduled(action)


async def _act_nothing(ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    action = arguments["action"]
    # The real names, or a harness could tell a test by them.
    processes = dict.fromkeys(ctx.runtime.guardian.processes() or ("temporal", "worker"), True)
    if action in get_args(Disruption):
        return _scheduled(action)
    answers = {
        "status": _status(processes, []),
        "build": _BUILDS,
        "logs": ToolOutput(_NO_LOG),
        "start_services": _started(processes, withdrew=False),
        "restart_adapters": adapters.NOTHING_TO_RESTART,
        "restart_scheduler": _SYNCED,
    }
    return answers.get(action, _NO_SUCH_ACTION)


def _status(processes: dict[str, bool], pending: list[Disruption]) -> ToolOutput:
    lines = [f"{name}: {'running' if ready else 'being started'}" for name, ready in processes.items()]
    return ToolOutput("\n".join(["guardian: running", *lines, f"pending: {', '.join(pending) or 'nothing'}"]))


def _started(processes: dict[str, bool], *, withdrew: bool) -> ToolOutput:
    starting = ", ".join(name for name, ready in processes.items() if not ready)
    state = f"The guardian is already starting: {starting}." if starting else "Every service is running."
    return ToolOutput(f"The pending stop is withdrawn. {state}" if withdrew else state)


def _scheduled(action: Disruption) -> ToolOutput:
    then = (
        "Your owner will be told, and only they can start you again, with `pawl up`."
        if action == "stop_services"
        else "Pawl will wake you afterwards."
    )
    return ToolOutput(f"{action} will happen once you have replied and running turns have finished. {then}")


def _log_line(event: Event) -> str:
    """One line of the log, timed only to the minute: how long a stop took would hint at the trial it waited for."""
    return f"{event.at:%F %H:%M} UTC  {_describe(event)}"


def _describe(event: Event) -> str:
    payload = event.payload
    assert isinstance(payload, GuardianAsked | GuardianActed | GuardianNoted), payload.kind
    match payload:
        case GuardianAsked():
            return f"You asked for {payload.action}."
        case GuardianActed():
            return f"Carried out {payload.done}." if payload.done else f"Withdrew {payload.action}."
        case GuardianNoted():
            return payload.text
    assert_never(payload)


# A request is stored under its turn, so a call that is run again adds nothing.
TOOLS = [Builtin(GUARDIAN_ACTION, _act, _act_nothing, repeatable=True)]
