"""Searching the record and reading its artifacts; checking and signing it, erasing from it and bounding its size."""

import base64
import sys
from pathlib import Path
from typing import Annotated

import typer

from pawl.base.wording import table
from pawl.cli.commands import Json, Yes, open_store
from pawl.cli.output import result, tell

app = typer.Typer()

DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would go, and change nothing.")]


@app.command(epilog="Example: pawl search dentist March")
def search(
    words: list[str], limit: Annotated[int, typer.Option(min=1, max=1000)] = 20, as_json: Json = False
) -> None:
    """Find the messages, replies and tool calls that have all the words, the best first."""
    from pawl.store.conversations.history_index import said, snippet

    query = " ".join(words)
    hits = open_store(check_settings=False).history.search(query, "owner", limit)
    facts = [
        {
            "id": event.id,
            "conversation": event.stream.removeprefix("conversation/"),
            "at": event.at.isoformat(),
            "kind": event.payload.kind,
            "person": person,
            "text": snippet(said(event.payload) or "", query),
        }
        for event, person in hits
    ]
    lines = [
        f"{hit.event.at.astimezone():%F %R}  {each['conversation']}  {each['kind']}  {each['id']}\n  {each['text']}"
        for hit, each in zip(hits, facts, strict=True)
    ]
    result(as_json, facts, "\n".join(lines) or "Nothing has all of those words. Try fewer.")


@app.command(epilog="Example: pawl artifact uploads/budget.csv --version 1 > budget.csv")
def artifact(
    name: Annotated[str | None, typer.Argument(help="Leave it out to list them.")] = None,
    version: Annotated[int | None, typer.Option(help="From 1. By default the newest.")] = None,
    as_json: Json = False,
) -> None:
    """Print a version of an attached file, a long tool result or a file of the harness."""
    from pawl.store.conversations.library import Library

    store = open_store(check_settings=False)
    library = Library(store, store.versions.lineage(store.incumbent())[::-1])
    if name is None:
        names = library.names().items()
        facts = [{"name": each, "versions": count} for each, count in names]
        result(as_json, facts, table([("NAME", "VERSIONS"), *names]))
        return
    content, version, newest = library.read(name, version)
    if not (as_json or sys.stdout.isatty()):
        sys.stdout.buffer.write(content)
        return
    about = {"name": name, "version": version, "versions": newest}
    try:
        result(as_json, {**about, "text": content.decode()}, content.decode())
    except UnicodeDecodeError:
        advice = f"It is {len(content):,} bytes that are not text. Send the output to a file."
        result(as_json, {**about, "base64": base64.b64encode(content).decode()}, advice)


@app.command(epilog="Example: pawl verify --against /media/stick/head.json")
def verify(
    against: Annotated[
        Path | None, typer.Option(help="A head from `pawl sign --json`, which the record must continue.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check every hash in the record, and its signed head. Exits 1 if it was altered, cut short or rewritten."""
    from pawl.store.record.heads import Head
    from pawl.store.record.signing import WAY_ON
    from pawl.store.record.verify import verify_signed

    store = open_store(check_settings=False)
    found = verify_signed(store, Head.read(against) if against else None)
    facts = {
        "ok": not found.problems,
        "events": found.events,
        "problems": found.problems,
        "erased": found.erased,
        "unsigned": found.unsigned,
        "head": found.head and found.head.model_dump(),
    }
    if found.problems:
        if not found.hashes_hold:
            remedy = "The record was altered or damaged. Restore an earlier backup in a new home."
        elif not against and not store.home.signing.exists() and (place := store.hosting.elsewhere()):
            remedy = f"The hashes hold. For the signature, verify in {place}, or here with `--against FILE`."
        elif against and not verify_signed(store).problems:
            remedy = (
                "The record fits this home's own head, but not the one that you kept. A restore or `pawl sign "
                "--reset` since then can explain that. Otherwise it was rewritten: restore an earlier backup."
            )
        else:
            remedy = f"The hashes hold, but the signature does not. Put back what was there. {WAY_ON}"
        result(as_json, facts, "\n".join([*found.problems, remedy]))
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
    from pawl.base.errors import BadInput
    from pawl.store.record.signing import Signer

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


@app.command(epilog="Example: pawl erase travel")
def erase(
    conversation: Annotated[str | None, typer.Argument(help="The conversation's name.")] = None,
    named: Annotated[str | None, typer.Option("--conversation", "-c", help="The same, as an option.")] = None,
    keep_forks: Annotated[
        bool, typer.Option("--keep-forks", help="Leave its forks their own turns.")
    ] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Erase a conversation's content for good, with its forks and all that was copied from it."""
    from pawl.admin import erasure
    from pawl.admin.erasure.trail import follow
    from pawl.base.errors import BadInput

    if len(names := {conversation, named} - {None}) != 1:
        raise BadInput("Name one conversation to erase. `pawl conversations` lists them.")
    name, store = str(names.pop()), open_store(check_settings=False)
    with store.db.transaction(write=False):
        trail = follow(store, name, keep_forks=keep_forks)
    stays, reached = erasure.foresee(store, trail)
    notes = sorted({(each.person, each.note.id) for each in trail.notes})
    forks = f" and its forks ({', '.join(trail.conversations[1:])})" if trail.conversations[1:] else ""
    what = (
        f"{name}{forks}: turns {len(trail.turns):,}, rules {len(trail.rules):,}, notes {len(notes):,}, "
        f"its restore points and snapshots, attachments and long outputs "
        f"{len(trail.artifacts):,}, cases {len(trail.cases):,}, replays {len(trail.replays):,}, "
        f"adapters {len(trail.adapters):,}, changes that lose their words {len(trail.changes):,}."
    )
    if trail.harness:
        what += f" Files of the harness that lose what they copied: {', '.join(sorted(trail.harness))}."
    what += "".join(each.in_words for each in reached)
    facts: dict[str, object] = {
        "conversations": trail.conversations,
        "turns": len(trail.turns),
        "rules": sorted(trail.rules),
        "notes": [{"person": person, "id": number} for person, number in notes],
        "cases": len(trail.cases),
        "changes": [each.id for each in trail.changes],
        "harness_files": sorted(trail.harness),
        "relatives": [each.facts for each in reached],
        "stays": stays.model_dump(),
        "dry_run": dry_run,
    }
    erasure.check(trail)
    if dry_run:
        result(as_json, facts, "\n".join([f"Would erase {what}", *stays.lines()]))
        return
    warning = f"This erases {what} What is under way is stopped, and it cannot be undone."
    _confirm("\n".join([warning, *stays.lines()]), yes)
    done = erasure.erase(store, name, keep_forks=keep_forks)
    lines = [
        f"Erased {what}",
        *([f"Stopped: {', '.join(done.stopped)}"] if done.stopped else []),
        *done.stays.lines(),
        "Run the same command again to see what is still left.",
    ]
    facts |= {"relatives": [each.facts for each in done.relatives], "stays": done.stays.model_dump()}
    facts |= {"events": done.events, "stopped": done.stopped, "compacted": done.compacted}
    result(as_json, facts, "\n".join(lines))
    if not done.compacted:
        tell(
            "Error: the database's free space may still hold some of it. Make room for a copy of the database, "
            "let long readers end, and run this command again."
        )
        raise typer.Exit(1)


@app.command(epilog="Example: pawl gc --dry-run")
def gc(dry_run: DryRun = False, as_json: Json = False) -> None:
    """Remove what is past its retention, give the space back, and say what takes the rest."""
    from pawl.admin.gc.collection import collect, give_back, usage
    from pawl.base.wording import table
    from pawl.settings.loading import load_settings

    store = open_store(check_settings=False)
    settings, before = load_settings(store.home), usage(store)
    found = collect(store, settings, dry_run=dry_run)
    if not dry_run:
        give_back(store)
    after = usage(store)
    freed = (
        sum(each.bytes for each in found.values()) + store.db.size()[1]
        if dry_run
        else max(0, sum(before.values()) - sum(after.values()))
    )
    facts = {
        "dry_run": dry_run,
        "removed": {kind: each._asdict() for kind, each in found.items()},
        "freed_bytes": freed,
        "usage": after,
    }
    rows = [(kind.replace("_", " "), f"{each.items:,}", f"{each.bytes:,}") for kind, each in found.items()]
    parts = [
        table([("WOULD REMOVE" if dry_run else "REMOVED", "ITEMS", "BYTES"), *rows]),
        table([("IN USE", "BYTES"), *((name, f"{size:,}") for name, size in after.items())]),
        f"That would free about {freed:,} bytes." if dry_run else f"Freed {freed:,} bytes.",
    ]
    result(as_json, facts, "\n\n".join(parts))


def _confirm(consequence: str, yes: bool) -> None:
    from pawl.base.errors import BadInput

    if yes:
        return
    if not sys.stdin.isatty():
        raise BadInput(f"{consequence}\nNothing was done. Add --yes to go ahead.")
    tell(consequence)
    typer.confirm("Go ahead?", abort=True, err=True)
