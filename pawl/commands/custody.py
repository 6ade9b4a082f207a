"""Looking after the record: checking it, signing it, erasing from it and bounding its size."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from pawl.commands import Json, open_store
from pawl.console import result, tell

app = typer.Typer()

Yes = Annotated[bool, typer.Option("--yes", help="Do not ask.")]


@app.command(epilog="Example: pawl verify --against /media/stick/head.json")
def verify(
    against: Annotated[
        Path | None, typer.Option(help="A head from `pawl sign --json`, which the record must continue.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check every hash in the record, and its signed head. Exits 1 if it was altered, cut short or rewritten."""
    from substrate.heads import Head
    from substrate.signing import WAY_ON
    from substrate.verify import verify_signed

    found = verify_signed(open_store(check_settings=False), Head.read(against) if against else None)
    facts = {
        "ok": not found.problems,
        "events": found.events,
        "problems": found.problems,
        "erased": found.erased,
        "unsigned": found.unsigned,
        "head": found.head and found.head.model_dump(),
    }
    if found.problems:
        lines = [*found.problems, "The record was altered or damaged. Put back a copy from before that."]
        if found.hashes_hold:
            lines[-1] = f"The hashes hold, but the signature does not. Put back what was there. {WAY_ON}"
        result(as_json, facts, "\n".join(lines))
        raise typer.Exit(1)
    lines = [f"All {found.events:,} events verify."]
    if found.erased:
        lines.append(f"The content of {found.erased:,} was erased or pruned, as the record says.")
    if found.head is None:
        lines.append("The record has never been signed. `pawl sign` or `pawl up` begins that.")
    else:
        tail = (
            f"{found.unsigned:,} newer events are not signed yet" if found.unsigned else "nothing is unsigned"
        )
        lines.append(f"Signed at {found.head.at} with key {found.head.public_key[:16]}; {tail}.")
    result(as_json, facts, "\n".join(lines))


@app.command(epilog="Example: pawl sign --json > /media/stick/head.json")
def sign(
    reset: Annotated[
        bool,
        typer.Option("--reset", help="Accept the record as it is: after a lost key, or on an older copy."),
    ] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Sign the record now, and print the head with its public key, to keep elsewhere for `verify --against`."""
    from substrate.errors import BadInput
    from substrate.signing import Signer

    signer = Signer(store := open_store(check_settings=False))
    if not signer.is_here():
        raise BadInput(
            f"{store.home.path} has no signing key and no owner's token. Sign in the agent's own home."
        )
    if reset:
        store.check_owner(store.home.read_owner_token())
        _confirm("Whatever was cut from the record or rewritten in it will no longer be detected.", yes)
    head = signer.reset() if reset else signer.sign()
    text = f"Signed root event {head.seq:,}, {head.hash}, at {head.at}.\nThe public key is {head.public_key}."
    result(as_json, head.model_dump(), text)


def _confirm(consequence: str, yes: bool) -> None:
    from substrate.errors import BadInput

    if yes:
        return
    if not sys.stdin.isatty():
        raise BadInput(f"{consequence} Nothing was done. Add --yes to go ahead.")
    tell(consequence)
    typer.confirm("Go ahead?", abort=True, err=True)
