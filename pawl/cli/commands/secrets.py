"""Secrets. A value is never an argument, where other users and the shell's history would see it."""

import sys
from typing import Annotated

import typer

from pawl.base.wording import table
from pawl.cli.commands import Json, open_store
from pawl.cli.output import result, tell

app = typer.Typer()
secret = typer.Typer(
    help="Keep keys and passwords encrypted, and out of the agent's sight.", no_args_is_help=True
)
app.add_typer(secret, name="secret")


@secret.command(
    "set",
    epilog="Example: pawl secret set github --for host:api.github.com < token.txt",
    # The parser's own complaint about a stray argument would quote it.
    context_settings={"allow_extra_args": True},
)
def set_(
    context: typer.Context,
    name: str,
    bindings: Annotated[
        list[str] | None,
        typer.Option(
            "--for",
            metavar="KIND:NAME",
            help="The channel, server, provider, tool or host that may use it. May be repeated. "
            "Leave it out to replace a value and keep its bindings.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Store a secret, or replace it. The value is asked for, or read from standard input."""
    from pawl.admin.erasure.secrets import scrub_and_tell
    from pawl.base.errors import BadInput
    from pawl.store.access.vault import check_names

    if context.args:
        raise BadInput(
            "A secret is never an argument. Leave it out to be asked, or send it on standard input."
        )
    vault = (store := open_store(check_settings=False)).vault
    bound_to = bindings or next((each.bound_to for each in vault.listed() if each.name == name), [])
    check_names(name, bound_to)
    vault.put(name, _read_value(name), bound_to)
    scrub_and_tell(store, tell)
    result(as_json, {"name": name, "for": bound_to}, f"Stored {name}, for {', '.join(bound_to)}.")


def _read_value(name: str) -> str:
    from pawl.store.access.vault import MAX_CHARS

    if sys.stdin.isatty():
        return str(typer.prompt(f"The value of {name}", hide_input=True, err=True)).strip()
    data = sys.stdin.buffer.read(8 * MAX_CHARS)
    return data.decode("utf-8-sig", errors="surrogateescape").strip()


@secret.command("list", epilog="Example: pawl secret list")
def list_(as_json: Json = False) -> None:
    """Each secret's name and what may use it. No command prints a value."""
    listed = open_store(check_settings=False).vault.listed()
    facts = [{"name": each.name, "for": each.bound_to, "readable": each.readable} for each in listed]
    lost = "does not open with secrets.key: put the original back, or set it again"
    rows = [(each.name, ", ".join(each.bound_to), "" if each.readable else lost) for each in listed]
    result(as_json, facts, table(rows) or "There are no secrets. Add one with `pawl secret set`.")


@secret.command(epilog="Example: pawl secret remove github")
def remove(name: str, as_json: Json = False) -> None:
    """Delete a secret, with the values that it replaced."""
    from pawl.base.errors import BadInput

    if not open_store(check_settings=False).vault.remove(name):
        raise BadInput(f"There is no secret {name!r}. `pawl secret list` names them.")
    result(as_json, {"name": name, "removed": True}, f"Removed {name}.")
