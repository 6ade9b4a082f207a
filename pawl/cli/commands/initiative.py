"""`pawl initiative`, the loop that improves the agent unasked, and its foreground form, `pawl improve --rounds`."""

import math
import os
import select
import sys
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from pawl.base.wording import table
from pawl.cli.commands import Json, open_catalogue, open_store, run_async
from pawl.cli.output import result, tell

if TYPE_CHECKING:
    from pawl.store.changes.initiative.orders import Orders
    from pawl.store.changes.weaknesses import Surface
    from pawl.store.store import Store

app = typer.Typer()

ATTEMPTS_SHOWN = 10
OFFER_SECONDS = 20


def amount(given: float | None) -> float | None:
    if given is not None and not (math.isfinite(given) and 0 <= given <= 1e6):
        raise typer.BadParameter("give a number from 0 to 1,000,000.")
    return given


DailyUsd = Annotated[
    float | None,
    typer.Option(callback=amount, help="What improving unasked may spend in a UTC day. At first 1."),
]
Quiet = Annotated[
    str | None,
    typer.Option(
        metavar="FROM-TO", help="When it calls no model and sends nothing, such as 22:00-07:00; or `none`."
    ),
]
Zone = Annotated[
    str | None, typer.Option(help="Of the quiet hours. By default `scheduler.timezone`, or this machine's.")
]


@app.command(epilog="Example: pawl initiative on --daily-usd 2 --quiet-hours 22:00-07:00")
def initiative(
    switch: Annotated[
        Literal["on", "off", "stop"] | None,
        typer.Argument(help="`stop` ends a `pawl improve --rounds` that goes on in the background."),
    ] = None,
    daily_usd: DailyUsd = None,
    daily_minutes: Annotated[
        float | None,
        typer.Option(
            callback=amount, help="Its time in model calls in a day, which bounds a free model. At first 60."
        ),
    ] = None,
    quiet_hours: Quiet = None,
    timezone: Zone = None,
    as_json: Json = False,
) -> None:
    """Show or set whether the agent looks for its weaknesses and fixes them unasked."""

    store = open_store(check_settings=False)
    changed = terms(
        store.campaigns.orders(), quiet_hours, timezone, daily_usd=daily_usd, daily_minutes=daily_minutes
    )
    if switch == "stop" and (campaign := store.campaigns.foreground()):
        _stop(store, campaign.id)
    if changed or switch in ("on", "off"):
        give_orders(store, changed | ({"on": switch == "on"} if switch in ("on", "off") else {}))
    _report(store, as_json)


def terms(
    before: "Orders", quiet_hours: str | None, timezone: str | None, **amounts: float | None
) -> dict[str, Any]:
    """The fields of `Orders` that these options change. Raises `BadInput`."""
    from pawl.base.errors import BadInput
    from pawl.base.home import Home
    from pawl.settings.loading import load_settings
    from pawl.store.changes.initiative.orders import QuietHours

    changed: dict[str, Any] = {name: value for name, value in amounts.items() if value is not None}
    old = before.quiet_hours
    if quiet_hours is None and timezone is not None:
        if old is None:
            raise BadInput("--timezone is that of the quiet hours, and there are none. Add --quiet-hours.")
        quiet_hours = f"{old.start:%H:%M}-{old.end:%H:%M}"
    if quiet_hours is not None and quiet_hours.strip().lower() in ("none", "off"):
        changed["quiet_hours"] = None
    elif quiet_hours is not None:
        zone = timezone or (old.zone if old else load_settings(Home.from_environment()).scheduler.zone())
        changed["quiet_hours"] = QuietHours.parse(quiet_hours, zone)
    return changed


def give_orders(store: "Store", changed: dict[str, Any]) -> None:
    was_on = store.campaigns.orders().on
    if store.campaigns.order(**changed).on:
        wake(store)
    elif was_on:
        from pawl.store.changes.initiative.campaigns import AMBIENT

        _stop(store, AMBIENT)


def wake(store: "Store") -> None:
    from pawl.store.changes.initiative.campaigns import AMBIENT
    from pawl.store.processes import running

    if store.campaigns.orders().on and running(store.home):
        from pawl.service.operations import signal_if_running  # Slow to import.

        signal_if_running(store, lambda control: control.wake_campaign(AMBIENT))


def offer(orders: "Orders") -> bool | None:
    """Ask whether to turn the initiative on. None if nobody at a terminal answers soon, so no script hangs on it."""
    try:
        attended = sys.stdout.isatty() and os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except (OSError, ValueError, AttributeError):
        attended = False
    if not attended or os.environ.get("CI"):
        return None
    tell(
        "Pawl can look for its own weaknesses and fix them unasked, keeping only what it proves better. That takes\n"
        f"at most ${orders.daily_usd:.2f} a day, nothing when there is nothing to fix, and you get a digest."
    )
    print(f"Turn that on? [y/N, and no after {OFFER_SECONDS} seconds] ", end="", file=sys.stderr, flush=True)
    if select.select([sys.stdin], [], [], OFFER_SECONDS)[0]:
        return sys.stdin.readline().strip().lower() in ("y", "yes")
    tell()
    return None


def describe(orders: "Orders") -> str:
    if not orders.on:
        return "It changes itself only when asked. `pawl initiative on` lets it find and fix its weaknesses unasked."
    quiet = f", and never in {orders.quiet_hours}" if orders.quiet_hours else ""
    return (
        f"It improves itself unasked, with at most ${orders.daily_usd:.2f} and {orders.daily_minutes:g} model minutes "
        f"a day{quiet}. `pawl initiative off` stops that."
    )


def _report(store: "Store", as_json: bool) -> None:
    from datetime import UTC, datetime

    from pawl.store.changes.initiative import digest
    from pawl.store.changes.initiative.campaigns import AMBIENT
    from pawl.store.processes import running

    campaigns, today = store.campaigns, store.spend.limits.today(datetime.now(UTC))
    orders, ambient, foreground = campaigns.orders(), campaigns.get(AMBIENT), campaigns.foreground()
    doing = (ambient.doing if running(store.home) else "Waiting for `pawl up`.") if orders.on else None
    until, recent = ambient.until if orders.on else None, campaigns.attempts()[-ATTEMPTS_SHOWN:]
    facts = {
        **orders.model_dump(mode="json", exclude={"given_at"}),
        "doing": doing,
        "until": until and until.isoformat(),
        "today": {"usd": today.usd, "model_minutes": today.seconds / 60},
        "foreground": foreground and foreground.model_dump(mode="json", exclude={"end", "until"}),
        "recent": digest.facts(store, recent),
    }
    rows = {
        "Initiative": "on" if orders.on else "off; `pawl initiative on` starts it",
        "Now": doing and f"{doing}{f' Until {until:%F %H:%M} UTC.' if until else ''}",
        "Today (UTC)": f"${today.usd:.2f} of ${orders.daily_usd:.2f}; "
        f"{today.seconds / 60:.0f} of {orders.daily_minutes:g} model minutes",
        "Quiet hours": f"{orders.quiet_hours}: no model call and no digest" if orders.quiet_hours else "none",
        "pawl improve": foreground and f"{foreground.doing} `pawl initiative stop` ends it.",
    }
    text = table(row for row in rows.items() if row[1])
    result(as_json, facts, f"{text}\n\n{digest.text(store, recent, sealed=True)}" if recent else text)


def improve_in_rounds(
    most: int | None,
    budget_usd: float | None,
    weakness: str | None,
    surface: "Surface | None",
    suites: list[str],
    *,
    wait: bool,
    as_json: bool,
) -> None:
    from evals import weaknesses
    from pawl.cli.following import follow
    from pawl.service import rounds
    from pawl.service.operations import Pawl

    catalogue, begun = open_catalogue(), list[str]()
    store, named = catalogue.store, suites and catalogue.resolve(suites)
    if weakness is not None:
        weaknesses.find(store, catalogue.settings, weakness)

    async def run() -> None:
        agent = await Pawl.connect(store)
        begun.append((await rounds.begin(agent, most, budget_usd, weakness, surface, named)).id)
        if wait:
            tell("Started. Ctrl-C stops it and cancels the change in hand; what has been adopted stays.")
            await follow(agent, begun[0])

    try:
        run_async(run())
        interrupted = False
    except KeyboardInterrupt:
        if not begun:
            raise
        _stop(store, begun[0])
        interrupted = True
    campaign = store.campaigns.get(begun[0])
    result(as_json, *rounds.outcome(store, campaign))
    raise typer.Exit(130 if interrupted else 1 if campaign.end == "failures" else 0)


def _stop(store: "Store", campaign: str) -> None:
    from pawl.service import rounds
    from pawl.service.operations import signal_if_running

    signal_if_running(store, rounds.stop(store, campaign))
