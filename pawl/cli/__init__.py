"""The `pawl` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import io
import json
import os
import resource
import sqlite3
import sys
import traceback
from typing import Annotated

import typer

from pawl.base.errors import DatabaseUnavailable, PawlError
from pawl.cli.commands import (
    backup,
    changes,
    channels,
    cluster,
    export,
    family,
    gate,
    initiative,
    memory,
    mention_unread_reports,
    packages,
    record,
    schedules,
    secrets,
    servers,
    service,
    sign_what_was_written,
    skills,
    spend,
    suites,
    talk,
    tools,
    versions,
    weaknesses,
    workspace,
)
from pawl.cli.output import tell
from sandbox.protocol import SandboxUnavailable
from workers.launch import collect_less

app = typer.Typer(
    help="A personal agent that rewrites its own harness, and proves each change is better before adopting it.",
    epilog="Start with: pawl demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (
    service,
    cluster,
    talk,
    memory,
    record,
    schedules,
    workspace,
    channels,
    servers,
    packages,
    skills,
    tools,
    secrets,
    spend,
    suites,
    weaknesses,
    changes,
    initiative,
    export,
    gate,
    versions,
    family,
    backup,
):
    app.add_typer(group.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"Pawl {version('pawl-agent')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print Pawl's release.")
    ] = False,
) -> None:
    pass


_COMMAND = typer.main.get_command(app)
"""Built on import, so that the guardian's forks find it ready. Calling `app` would build it each time."""
_OPEN_FILES = 1024
"""As Linux gives by default."""


def main() -> None:
    collect_less()
    _allow_open_files()
    # Bytes that are not text, as from a terminal in another encoding, cannot be stored or sent on.
    arguments = [os.fsencode(argument).decode(errors="replace") for argument in sys.argv[1:]]
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        _COMMAND(arguments, prog_name="pawl")
    except (PawlError, SandboxUnavailable, DatabaseUnavailable) as error:
        _fail(str(error), arguments)
    except Exception as error:
        cause = getattr(error, "orig", error)
        if not isinstance(cause, sqlite3.DatabaseError | OSError):
            sys.exit(_scrubbed(traceback.format_exc()))
        _fail(
            f"Pawl could not read or write its files: {cause}. Check the disk, then run `pawl verify`.",
            arguments,
        )
    finally:
        mention_unread_reports()
        sign_what_was_written()


def _allow_open_files() -> None:
    """macOS starts a program with room for 256, which a busy worker's pipes and connections can pass."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        most = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


def _scrubbed(text: str) -> str:
    from pawl.base.home import Home
    from pawl.store.store import Store

    try:
        return Store.open(Home.from_environment()).vault.scrub(text)
    except Exception:  # The error at hand matters more, and a store that does not open gave out no secret.
        return text


def _fail(message: str, arguments: list[str]) -> None:
    message = _scrubbed(message)
    if "--json" in arguments:
        print(json.dumps({"error": message}))
    tell(f"Error: {message}")
    sys.exit(1)
