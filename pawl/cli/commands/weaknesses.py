"""`pawl weaknesses`: what the agent is bad at, and what has been tried about it."""

from typing import Annotated, Any

import typer

from pawl.base.wording import shorten, table
from pawl.cli.commands import Json, open_agent, open_store
from pawl.cli.output import result

app = typer.Typer()
group = typer.Typer()
app.add_typer(group, name="weaknesses")

Id = Annotated[str, typer.Argument(metavar="ID")]
IDS_PRINTED = 5


@group.callback(invoke_without_command=True, epilog="Example: pawl weaknesses")
def list_(
    context: typer.Context,
    dismissed: Annotated[bool, typer.Option("--dismissed", help="Those that you dismissed.")] = False,
    as_json: Json = False,
) -> None:
    """Rank what the agent is bad at, with the turns or cases that show it. It calls no model."""
    if context.invoked_subcommand:
        if as_json or dismissed:
            raise typer.BadParameter(f"Put options after `{context.invoked_subcommand}`.")
        return
    from pawl.views.weaknesses import accounts

    agent = open_agent(check_settings=True)
    found = accounts(agent.store, agent.settings, dismissed)
    nothing = (
        "None is dismissed."
        if dismissed
        else "The record shows no weakness. Rate a reply with `pawl feedback TURN down`, or run `pawl eval`."
    )
    result(as_json, found, "\n\n".join(map(_paragraph, found)) or nothing)


@group.command(epilog="Example: pawl weaknesses dismiss complaint-1f2e3d4c")
def dismiss(weakness: Id, as_json: Json = False) -> None:
    """Stop listing a weakness, and working on it. A change that is under way goes on."""
    open_agent(check_settings=True).initiative.dismiss(weakness)
    text = f"Dismissed. `pawl weaknesses restore {weakness}` brings it back."
    result(as_json, {"id": weakness, "dismissed": True}, text)


@group.command(epilog="Example: pawl weaknesses restore complaint-1f2e3d4c")
def restore(weakness: Id, as_json: Json = False) -> None:
    """Undo a dismissal."""
    open_agent(check_settings=True).initiative.restore(weakness)
    text = "Restored. It is listed for as long as the record shows it."
    result(as_json, {"id": weakness, "dismissed": False}, text)


@group.command("priors", epilog="Example: pawl weaknesses priors")
def priors_(as_json: Json = False) -> None:
    """Which kind of change has fixed which kind of weakness, what failed, and what a proposal cost."""
    from evals.weaknesses import priors

    found = priors.table(priors.outcomes(open_store()))
    rows = [
        (
            *(row[name] for name in ("kind", "surface", "tried", "adopted", "rolled_back")),
            ", ".join(f"{count} {_spaced(how)}" for how, count in row["failed"].items()) or "-",
            f"{row['mean_proposal_tokens']:,} tokens, ${row['mean_proposal_usd']:.2f}",
        )
        for row in found
    ]
    heading = ("WEAKNESS", "SURFACE", "TRIED", "ADOPTED", "ROLLED BACK", "FAILED", "A PROPOSAL")
    result(
        as_json,
        found,
        table([heading, *rows]) if rows else "No change that the agent proposed has ended yet.",
    )


def _paragraph(account: dict[str, Any]) -> str:
    lines = [f"{account['id']}  {_spaced(account['kind'])}, weight {account['weight']:g}", account["summary"]]
    for name in ("turns", "cases"):
        if ids := account[name]:
            more = f" and {len(ids) - IDS_PRINTED} more" if len(ids) > IDS_PRINTED else ""
            lines.append(f"{name.capitalize()}: {' '.join(ids[:IDS_PRINTED])}{more}")
    for each in account["tried"]:
        how = ", ".join(filter(None, [each["surface"], _spaced(each["state"])]))
        lines.append(f"Tried: {each['id']} ({how}): {shorten(each['reason'], 100)}")
    return "\n  ".join([*lines, f"Next:  {account['next']}"])


def _spaced(name: str) -> str:
    return name.replace("_", " ")
