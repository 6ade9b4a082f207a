"""`pawl mcp`: adding, listing, refreshing and removing MCP servers."""

import os
import re
import shlex
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pawl.base.errors import BadInput
from pawl.base.wording import shorten, table
from pawl.cli.commands import Json, open_store, run_async
from pawl.cli.output import result, tell

if TYPE_CHECKING:
    from pawl.store.access.servers import Server
    from pawl.store.store import Store

app = typer.Typer()
mcp_app = typer.Typer(help="MCP servers, whose tools the agent may call.", no_args_is_help=True)
app.add_typer(mcp_app, name="mcp")

Name = Annotated[str, typer.Argument(metavar="NAME")]


@mcp_app.command(epilog="Example: pawl mcp add time -- uvx mcp-server-time --local-timezone Europe/Paris")
def add(
    name: Name,
    target: Annotated[
        list[str],
        typer.Argument(
            metavar="URL | -- COMMAND...", help="A command runs as you, but cannot see Pawl's home."
        ),
    ],
    env: Annotated[
        list[str] | None, typer.Option(help="For a command: 'VARIABLE=value' or 'VARIABLE={secret:NAME}'.")
    ] = None,
    header: Annotated[
        list[str] | None, typer.Option(help="For a URL: such as 'Authorization: Bearer {secret:NAME}'.")
    ] = None,
    timeout: Annotated[int, typer.Option(min=1, max=1800, help="The seconds that a call may take.")] = 60,
    unconfined: Annotated[
        bool, typer.Option("--unconfined", help="Let the command read Pawl's home too, with every key.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Connect to a server once, and store its list of tools. They are offered from the next message."""
    from pawl.admin.erasure.secrets import scrub_and_tell
    from pawl.store.access import servers

    store = _open_as_owner()
    servers.check_name(name)
    if servers.added(store).get(name):
        raise BadInput(f"There is a server {name} already. Choose another name, or `pawl mcp remove {name}`.")
    is_url = re.match(r"https?://", target[0], re.IGNORECASE)
    way = (_by_url if is_url else _by_command)(target, env or [], header or [])
    asked = servers.Server(name=name, seconds=timeout, unconfined=unconfined, **way)
    server = _take_tools(store, servers.sealed(store, asked))
    scrub_and_tell(store, tell)
    result(
        as_json, _facts(server), f"Added {name}, with {len(server.tools)} tools.\n{_tools(server)}".strip()
    )


@mcp_app.command("list", epilog="Example: pawl mcp list time")
def list_(
    name: Annotated[str | None, typer.Argument(help="With it, list that server's tools.")] = None,
    as_json: Json = False,
) -> None:
    """List the servers, as stored. None is started."""
    from pawl.store.access import servers

    store = open_store(check_settings=False)
    if name:
        server = servers.get(store, name)
        result(as_json, _facts(server), _tools(server) or "It has no tools.")
        return
    found = servers.added(store).all().values()
    rows = [(each.name, f"{len(each.tools)} tools", each.url or shlex.join(each.command)) for each in found]
    result(
        as_json, [_facts(each) for each in found], table(rows) or "No servers yet. Try `pawl mcp add --help`."
    )


@mcp_app.command(epilog="Example: pawl mcp refresh time")
def refresh(name: Name, as_json: Json = False) -> None:
    """Take the tools that the server lists now, and show what has changed."""
    from pawl.agent.mcp.listing import differences
    from pawl.store.access import servers

    store = _open_as_owner()
    old = servers.get(store, name)
    new = _take_tools(store, old)
    changes, about = differences(old.tools, new.tools), {tool.name: tool.description for tool in new.tools}
    rows = [(how, tool, about.get(tool, "")) for how, tools in changes.items() for tool in tools]
    result(as_json, {**_facts(new), **changes}, table(rows) or f"The tools of {name} are as they were.")


@mcp_app.command(epilog="Example: pawl mcp remove time")
def remove(name: Name, as_json: Json = False) -> None:
    """Take a server's tools away, and close its session. Its secrets stay."""
    from pawl.store.access import servers

    store = _open_as_owner()
    servers.added(store).remove(servers.get(store, name).name)
    result(as_json, {"removed": name}, f"Removed {name}.")


def _open_as_owner() -> "Store":
    store = open_store(check_settings=False)
    store.check_owner(store.home.read_owner_token())
    return store


def _by_url(target: list[str], env: list[str], header: list[str]) -> dict[str, Any]:
    if env or target[1:]:
        raise BadInput("A server with a URL takes no --env and no arguments. Use --header.")
    if re.match(r"\w+://[^/?#]*@", target[0]):
        raise BadInput(
            "The URL holds a password, which would be stored openly. Use --header with {secret:NAME}."
        )
    remedy = "Write each --header as 'Name: value'."
    return {"url": target[0], "headers": _pairs(header, r"([A-Za-z0-9_-]+):[ \t]*([ -~]*)", remedy)}


def _by_command(target: list[str], env: list[str], header: list[str]) -> dict[str, Any]:
    """A command's settings, with its path, folder and PATH fixed now, so it runs the same wherever Pawl starts."""
    if header:
        raise BadInput("A server with a command takes no --header. Use --env.")
    if any("{secret:" in part for part in target):
        raise BadInput("Any process can read a command's arguments. Pass the secret with --env.")
    given = _pairs(env, r"(?s)([A-Za-z_]\w*)=(.*)", "Write each --env as VARIABLE=value.")
    environment = {"PATH": os.environ.get("PATH", os.defpath), **given}
    if (program := shutil.which(target[0], path=environment["PATH"])) is None:
        raise BadInput(
            f"There is no program {target[0]!r}. Give an http or https URL, or `--` and then the program and each "
            "of its arguments as separate words."
        )
    command = [str(Path(program).absolute()), *target[1:]]
    return {"command": command, "directory": str(Path.cwd()), "environment": environment}


def _pairs(given: list[str], pattern: str, remedy: str) -> dict[str, str]:
    """Parse options as name and value. A malformed one is not quoted in the error, as it may hold a key."""
    found = [match for each in given if (match := re.fullmatch(pattern, each))]
    if len(found) < len(given):
        raise BadInput(remedy)
    return {match[1]: match[2] for match in found}


def _take_tools(store: "Store", server: "Server") -> "Server":
    from pawl.agent.mcp.sessions import Sessions
    from pawl.store.access import servers

    async def ask() -> "Server":
        sessions = Sessions()
        try:
            return server.model_copy(update={"tools": await sessions.tools(store, server)})
        finally:
            await sessions.close()

    listed = run_async(ask())
    if listed != servers.added(store).get(server.name):
        servers.added(store).put(server.name, listed)
    return listed


def _facts(server: "Server") -> dict[str, Any]:
    return server.model_dump(
        mode="json", include={"name", "command", "url", "seconds", "unconfined", "tools"}
    )


def _tools(server: "Server") -> str:
    return table((tool.name, shorten(tool.description, 80)) for tool in server.tools)
