"""`pawl spend`: what has been spent, against the caps."""

from typing import TYPE_CHECKING, Annotated

import typer

from pawl.base.wording import table
from pawl.cli.commands import Json, open_store
from pawl.cli.output import result

if TYPE_CHECKING:
    from pawl.settings.spend import SpendSettings

app = typer.Typer()


@app.command(epilog="Example: pawl spend --days 30")
def spend(
    days: Annotated[int, typer.Option(min=1, max=3660, help="How many days to cover, with today.")] = 7,
    as_json: Json = False,
) -> None:
    """Today's spend against each cap, and what models, changes and earlier days have cost."""
    from datetime import timedelta

    from pawl.settings.loading import load_settings
    from pawl.settings.spend import PURPOSES
    from pawl.store.spend.ledger import DIVIDED, today

    store = open_store(check_settings=False)
    whole, ledger, day = load_settings(store.home).spend, store.spend, today()
    caps = ledger.own(whole)
    since = day - timedelta(days=days - 1)
    with store.db.transaction(write=False):
        total, spent = ledger.today_usd(), ledger.by("purpose", day)
        models, by_day = ledger.by("model", day), ledger.by("day", since)
        changes = {change: ledger.change_usd(change) for change in ledger.by("change", since) if change}
    purposes = {each: {"usd": spent.get(each, 0), "cap_usd": caps.daily_cap(each)} for each in PURPOSES}
    earlier = dict(sorted((item for item in by_day.items() if item[0] != str(day)), reverse=True))

    sections: dict[str, list[tuple[str, ...]]] = {
        f"Today, {day} (UTC): {_usd(total)} of {_usd(caps.daily_usd)}": [
            (name, _usd(each["usd"]), f"of {_usd(each['cap_usd'])}") for name, each in purposes.items()
        ],
        "Today's models": [(name, _usd(usd)) for name, usd in models.items()],
        "Changes, each in all": [
            (name, _usd(usd), f"of {_usd(caps.change_usd)}") for name, usd in changes.items()
        ],
        "Earlier days": [(name, _usd(usd)) for name, usd in earlier.items()],
    }
    text = "\n\n".join(
        f"{title}\n{table(('', *row) for row in rows)}" for title, rows in sections.items() if rows
    )
    facts = {
        "day": str(day),
        "usd": total,
        "daily_usd": caps.daily_usd,
        "change_usd": caps.change_usd,
        "purposes": purposes,
        "models": models,
        "changes": changes,
        "earlier_days": earlier,
    }
    result(
        as_json, facts, text if caps == whole else f"{text}\n\nThe cap is {_usd(caps.daily_usd)}. {DIVIDED}"
    )


def describe_caps(caps: "SpendSettings") -> str:
    return (
        f"Spend is capped at {_usd(caps.daily_usd)} a day and {_usd(caps.change_usd)} a change. Of each day, "
        f"self-improvement may use {_usd(caps.daily_cap('improvement'))},\nscheduled turns "
        f"{_usd(caps.daily_cap('scheduled'))} and guests {_usd(caps.daily_cap('guests'))}. "
        f"The rest is kept for your chat,\nand reading your messages for rules may use "
        f"{_usd(caps.daily_cap('hearing'))}; see `pawl spend`."
    )


def _usd(amount: float) -> str:
    return "<$0.01" if 0 < amount < 0.005 else f"${amount:,.2f}"
