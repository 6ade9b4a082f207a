"""`pawl mount`, `network` and `snapshot`. What they set holds from the next tool call, with no restart."""

import posixpath
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from pawl.base.errors import BadInput
from pawl.base.wording import counted, table
from pawl.cli.commands import Json, open_store
from pawl.cli.output import result

if TYPE_CHECKING:
    from pawl.store.access.mounts import Mounts
    from pawl.store.access.network import Network
    from pawl.store.workspace.restore_points import RestorePoints
    from pawl.store.workspace.snapshot_file import Snapshot

app = typer.Typer()
mount = typer.Typer(help="Share folders with the agent.", no_args_is_help=True)
network = typer.Typer(help="Choose the hosts that the agent may reach.", no_args_is_help=True)
snapshot = typer.Typer(help="Save the agent's workspace, and rewind it.", no_args_is_help=True)
app.add_typer(mount, name="mount")
app.add_typer(network, name="network")
app.add_typer(snapshot, name="snapshot")

Host = Annotated[str, typer.Argument(help="Such as example.com, '*.example.com', example.com:8443 or '*'.")]
Guest = Annotated[str | None, typer.Option(help="In that guest's workspace, such as telegram:123.")]
Secret = Annotated[str | None, typer.Option(help="The name of a secret to send with each request.")]


@mount.command("add", epilog="Example: pawl mount add ~/notes --write")
def add_mount(
    folder: Path,
    name: Annotated[str | None, typer.Option(help="By default the folder's own.")] = None,
    write: Annotated[
        bool, typer.Option("--write", help="Let the agent change and delete its files.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Let the agent read a folder at /mnt/NAME."""
    name, added = _mounts().add(folder, name, writable=write)
    text = f"The agent can {'read and write' if write else 'read'} {added.path} at /mnt/{name}."
    undo = " A rewind does not undo what it changes there." * write
    result(as_json, {"name": name, **added.model_dump()}, text + undo)


@mount.command("list", epilog="Example: pawl mount list")
def list_mounts(as_json: Json = False) -> None:
    """List the shared folders."""
    mounts = _mounts()
    facts = [
        {"name": name, **folder.model_dump(), "problem": mounts.problem(folder)}
        for name, folder in mounts.all().items()
    ]
    rows = [
        (
            f"/mnt/{each['name']}",
            each["path"],
            "writable" if each["writable"] else "read-only",
            f"not mounted: {each['problem']}" if each["problem"] else "",
        )
        for each in facts
    ]
    result(as_json, facts, table(rows) or "No folder is shared. Add one with `pawl mount add FOLDER`.")


@mount.command("remove", epilog="Example: pawl mount remove notes")
def remove_mount(name: str, as_json: Json = False) -> None:
    """Stop sharing a folder. Its files stay."""
    _mounts().remove(name)
    result(as_json, {"removed": name}, f"Removed the mount {name}.")


@network.command(epilog="Example: pawl network allow en.wikipedia.org")
def allow(
    host: Host,
    secret: Secret = None,
    header: Annotated[str | None, typer.Option(help="For the secret. By default Authorization.")] = None,
    as_json: Json = False,
) -> None:
    """Let the agent reach a public host. It can send there whatever it can read."""
    entry = _network().allow(host, secret, header)
    result(as_json, {"host": entry}, f"The agent can reach {'every public host' if entry == '*' else entry}.")


@network.command(epilog="Example: pawl network deny en.wikipedia.org")
def deny(host: Host, as_json: Json = False) -> None:
    """Take a host off the list."""
    entry, wider = _network().deny(host)
    text = f"Took {entry} off the list." + (f" The entry {wider} still allows it." if wider else "")
    result(as_json, {"host": entry, "still_allowed_by": wider}, text)


@network.command("list", epilog="Example: pawl network list")
def list_hosts(as_json: Json = False) -> None:
    """List the allowed hosts, and the search provider."""
    allowed = _network()
    rules, provider = allowed.rules(), allowed.search()
    facts = {
        "hosts": [{"host": host, **rule.model_dump()} for host, rule in rules.items()],
        "search": provider and provider.model_dump(),
    }
    rows = [
        (host, f"secret {rule.secret} in {rule.header}" if rule.secret else "")
        for host, rule in rules.items()
    ]
    hosts = table(rows) or "No host is allowed. Add one with `pawl network allow HOST`."
    result(
        as_json, facts, f"{hosts}\nSearch: {f'{provider.provider} at {provider.url}' if provider else 'off'}"
    )


@network.command(epilog="Example: pawl network search searxng https://search.example.com")
def search(
    provider: Literal["searxng", "brave", "off"],
    url: Annotated[str | None, typer.Argument(help="Brave needs none.")] = None,
    secret: Secret = None,
    local: Annotated[bool, typer.Option("--local", help="It is your own, at a private address.")] = False,
    as_json: Json = False,
) -> None:
    """Choose the provider that `web_search` asks."""
    from pawl.store.access.network import BRAVE, Search

    if provider == "searxng" and not url:
        raise BadInput("SearXNG needs its address: `pawl network search searxng URL`.")
    chosen = (
        None if provider == "off" else Search(provider=provider, url=url or BRAVE, secret=secret, local=local)
    )
    _network().set_search(chosen)
    text = f"The agent searches through {chosen.url}." if chosen else "The agent cannot search."
    result(as_json, {"search": chosen and chosen.model_dump()}, text)


@snapshot.command(epilog='Example: pawl snapshot take "before the clean-up"')
def take(label: Annotated[str, typer.Argument()] = "", as_json: Json = False) -> None:
    """Save the workspace as it is now."""
    taken = _points().snapshots.take(open_store(check_settings=False).vault.scrub(label))
    result(as_json, _facts(taken), f"Took snapshot {taken.number}: {taken.extent}.")


@snapshot.command("list", epilog="Example: pawl snapshot list")
def list_snapshots(guest: Guest = None, as_json: Json = False) -> None:
    """List the snapshots, oldest first."""
    kept = _points(guest).snapshots.all()
    rows = [
        (each.number, f"{each.at.astimezone():%F %H:%M}", _facts(each)["by"], each.extent, each.label)
        for each in kept
    ]
    result(as_json, list(map(_facts, kept)), table(rows) or "There are no snapshots.")


@snapshot.command(epilog="Example: pawl snapshot points")
def points(guest: Guest = None, as_json: Json = False) -> None:
    """List the restore points, oldest first. Pawl takes one before each turn that may write."""
    kept = _points(guest).all()
    facts = [
        {"turn": each.turn, "step": each.step, "at": each.at.isoformat(), "stream": each.stream}
        for each in kept
    ]
    rows = [(f"{each.at.astimezone():%F %T}", each.turn, f"step {each.step}", each.stream) for each in kept]
    result(as_json, facts, table(rows) or "There are no restore points.")


@snapshot.command(epilog="Examples: pawl snapshot rewind 3; pawl snapshot rewind --before TURN")
def rewind(
    number: Annotated[int | None, typer.Argument(help="A snapshot's.")] = None,
    before: Annotated[
        str | None, typer.Option(metavar="TURN", help="In place of a snapshot: as it was before this turn.")
    ] = None,
    step: Annotated[int, typer.Option(min=1, help="With --before: a later point within that turn.")] = 1,
    guest: Guest = None,
    as_json: Json = False,
) -> None:
    """Put the workspace back as it was. The present files are saved first; the record and mounts stay."""
    from pawl.store.workspace.restore_points import rewind_before

    if number is not None and before is None and step == 1:
        saved, where = _points(guest).snapshots.rewind(number), f"snapshot {number}"
    elif number is None and before is not None:
        saved, guest = rewind_before(open_store(check_settings=False), before, step)
        where = f"before {f'step {step} of ' * (step != 1)}turn {before}"
    else:
        raise BadInput("Give either a snapshot's number or `--before TURN`. `--step` goes with the second.")
    undo = f"pawl snapshot rewind {saved.number}" + (f" --guest {shlex.quote(guest)}" if guest else "")
    facts = {"number": number, "saved_as": saved.number}
    facts_of_turn = {"before": before, "step": step, "guest": guest} if before else {}
    result(as_json, {**facts, **facts_of_turn}, f"Rewound to {where}. To undo that: {undo}")


@snapshot.command("remove", epilog="Example: pawl snapshot remove 3 4")
def remove_snapshots(numbers: list[int], guest: Guest = None, as_json: Json = False) -> None:
    """Delete snapshots, and free the space that only they take. The workspace stays as it is."""
    _points(guest).snapshots.remove(numbers)
    result(as_json, {"removed": numbers}, f"Removed snapshot {', '.join(map(str, numbers))}.")


@snapshot.command(epilog="Example: pawl snapshot forget taxes/2025.csv")
def forget(
    paths: Annotated[list[str], typer.Argument(help="Files or folders, from the top of the workspace.")],
    guest: Guest = None,
    as_json: Json = False,
) -> None:
    """Take files out of every snapshot and restore point, for good. The workspace stays as it is."""
    inside = [posixpath.normpath(each).removeprefix("/workspace/") for each in paths]
    if wrong := next((each for each in inside if each.partition("/")[0] in ("", ".", "..")), None):
        raise BadInput(f"{wrong} is no path in the workspace. Give it from the top, as in notes/a.txt.")
    count = _points(guest).forget(paths=inside)
    result(as_json, {"paths": inside, "versions": count}, f"Forgot {counted(count, 'stored version')}.")


def _facts(taken: "Snapshot") -> dict[str, Any]:
    facts = taken.model_dump(mode="json", include={"number", "at", "label", "files", "size"})
    return {**facts, "by": "agent" if taken.is_agents else "owner"}


def _mounts() -> "Mounts":
    from pawl.store.access.mounts import Mounts

    return Mounts(open_store(check_settings=False))


def _network() -> "Network":
    from pawl.store.access.network import Network

    return Network(open_store(check_settings=False))


def _points(guest: str | None = None) -> "RestorePoints":
    from pawl.store.workspace.restore_points import restore_points

    return restore_points(open_store(check_settings=False), guest)
