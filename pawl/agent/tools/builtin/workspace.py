"""Tools to read, write, edit and send the workspace's files, and to snapshot and rewind it."""

import asyncio
import functools
import json
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from pawl.agent.context import Builtin, Run, ToolContext
from pawl.agent.media import formats, reading
from pawl.agent.sandboxed import sandboxed_command
from pawl.agent.tools import placeholders
from pawl.agent.tools.output import ToolOutput
from pawl.agent.tools.reach import HIDDEN
from pawl.agent.tools.signatures import Signature
from pawl.agent.tools.toolbox import before_command, in_workspace, snapshots_of, unmounted
from pawl.base.encoding import encoding_of
from pawl.base.errors import BadInput
from pawl.store.access.secrets_in_files import check_for_secrets
from pawl.store.conversations import attachments
from pawl.store.conversations.attachments import File

MAX_FILE_BYTES = 10_000_000
_FOOTER_CHARS = 100
_UNREADABLE = 3
"""The status with which `sandboxed/files.py` gives a sample of a file that does not decode."""
_MEDIA = 4

READ_FILE = Signature(
    "read_file",
    "Read a text file from `line` on, look at a picture or at a PDF from `page` on, or list a folder. "
    "A relative path starts in /workspace. Folders that your owner shares are in /mnt.",
    {"path": str, "line": int, "lines": int, "page": int, "encoding": str},
    optional=frozenset({"line", "lines", "page", "encoding"}),
)
WRITE_FILE = Signature(
    "write_file",
    "Create or replace a text file.",
    {"path": str, "content": str, "encoding": str},
    optional=frozenset({"encoding"}),
)
EDIT_FILE = Signature(
    "edit_file",
    "Replace the exact text `old` in a file. It must occur once, unless `everywhere` is true.",
    {"path": str, "old": str, "new": str, "everywhere": bool, "encoding": str},
    optional=frozenset({"everywhere", "encoding"}),
)
SEND_FILE = Signature("send_file", "Give the user a file that you have made or found.", {"path": str})
SNAPSHOT = Signature(
    "snapshot_sandbox",
    "Save the files in /workspace as they are now, so that you can rewind to them.",
    {"label": str},
    optional=frozenset({"label"}),
)
LIST_SNAPSHOTS = Signature("list_sandbox_snapshots", "List the snapshots of /workspace.", {})
REWIND = Signature(
    "rewind_sandbox",
    "Put /workspace back as it was at a snapshot. The present files are saved first. "
    "Your history and /mnt stay as they are.",
    {"snapshot": int},
)


class _IsMedia(Exception):
    """The file to read is a picture or a PDF."""


async def _read(ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    page_chars = ctx.runtime.ceilings.tool_result_chars - _FOOTER_CHARS
    given = {name: value for name, value in arguments.items() if name != "page"}
    try:
        media = formats.signature(arguments["path"]).decode()
        return await _on_file("read", ctx, {**given, "page_chars": page_chars, "media": media})
    except _IsMedia:
        path = arguments["path"]
    file = File(path, await _file_bytes(ctx, path, ["/"], "read"))
    again = reading.by_path(path[:500])
    return ToolOutput(await reading.read_for_tool(ctx, file, arguments.get("page") or 1, again=again))


async def _change(action: str, ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    """Write or edit a file, restoring masked secrets that this file held. No other secret enters the sandbox."""
    hidden = ctx.store.vault.hidden()
    texts: dict[str, str] = {name: arguments[name] for name in ("content", "old", "new") if name in arguments}
    if not any(placeholders.found(hidden, text) for text in texts.values()):
        return await _on_file(action, ctx, arguments)
    whole = {"path": arguments["path"], "encoding": arguments.get("encoding"), "page_chars": MAX_FILE_BYTES}
    held = "" if (read := await _on_file("read", ctx, whole)).is_error else read.content
    filled = {name: placeholders.filled(hidden, text, held) for name, text in texts.items()}
    done = await _on_file(action, ctx, {**arguments, **filled})
    if done.is_error or filled == texts:
        return done
    return ToolOutput(f"{done.content} Each secret has the value that it had in this file.")


async def _on_file(action: str, ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    """Act on a file. The sandbox has no libraries, so the encoding of one that is not UTF-8 is found here.

    UTF-16 and UTF-32 are certain. Any other is a guess, which a read states and on which no write relies.
    """
    done = await _in_sandbox(action, ctx, arguments)
    if isinstance(done, ToolOutput):
        return done
    found, given = await asyncio.to_thread(encoding_of, done), arguments.get("encoding")
    if found.startswith(("utf-16", "utf-32")):
        done = await _in_sandbox(action, ctx, {**arguments, "encoding": found})
        if isinstance(done, ToolOutput):
            return replace(done, encoding=found)
    elif not given and action == "read":
        note = f"\n[Read as {found}. If it looks wrong, give its `encoding`.]"
        page = {"encoding": found, "page_chars": arguments["page_chars"] - len(note)}
        done = await _in_sandbox(action, ctx, arguments | page)
        if isinstance(done, ToolOutput) and not done.is_error:
            return ToolOutput(done.content + note, encoding=found)
    elif not given and action == "edit" and (arguments["old"] + arguments["new"]).isascii():
        done = await _in_sandbox(action, ctx, {**arguments, "in_ascii": True})
    if isinstance(done, ToolOutput):
        return done
    likely = "" if found.startswith("utf-8") else f", which is likely {found}"
    other = "To replace it with UTF-8, give utf-8." if action == "write" else "If not, use the shell for it."
    return ToolOutput(
        f"Cannot {action} {arguments['path'][:500]}: it is not text in {given or 'utf-8'}. "
        f"If it is text, give its `encoding`{likely}. {other}",
        is_error=True,
    )


async def _in_sandbox(action: str, ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput | bytes:
    """The result, or a sample of the file if it does not decode."""
    stdin = json.dumps({**arguments, "max_bytes": MAX_FILE_BYTES}).encode()
    argv, seconds = (*sandboxed_command("files"), action), ctx.runtime.ceilings.tool_seconds
    outcome, overrun = await in_workspace(ctx, argv, seconds, stdin, writes=action != "read", in_series=True)
    if overrun:
        return ToolOutput(f"The {action} {overrun}. Use the shell for this file.", is_error=True)
    if outcome.exit_code == _MEDIA:
        raise _IsMedia
    if outcome.exit_code == _UNREADABLE:
        return outcome.stdout
    said = outcome.stdout.decode(errors="replace")
    if outcome.exit_code:
        said = said or f"The {action} failed with status {outcome.exit_code}. Use the shell for this file."
        return ToolOutput("\n".join([said, *await unmounted(ctx)]), is_error=True)
    return ToolOutput(said)


async def _snapshot(ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    taken = await asyncio.to_thread(snapshots_of(ctx).take, arguments.get("label", ""), _call(ctx))
    return ToolOutput(f"Took snapshot {taken.number}: {taken.extent}.")


async def _list(ctx: ToolContext, _arguments: dict[str, Any]) -> ToolOutput:
    lines = [
        f"{each.number}  {each.at:%F %H:%M} UTC  {each.extent}  {each.label}".rstrip()
        for each in await asyncio.to_thread(snapshots_of(ctx).all)
    ]
    return ToolOutput("\n".join(lines) or "There are no snapshots.")


async def _rewind(ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    number = arguments["snapshot"]
    await before_command(ctx)
    saved = await asyncio.to_thread(snapshots_of(ctx).rewind, number, _call(ctx))
    return ToolOutput(f"Rewound to snapshot {number}. To undo that, rewind to {saved.number}.")


async def _send(ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    """Keep the file as it is now, to go with the reply. A test's reply goes nowhere, so this serves there too."""
    # Never /harness, which has what the agent has learnt from its owner.
    folders = ["/workspace"] if ctx.sender.is_guest else ["/workspace", "/mnt"]
    name = PurePosixPath(arguments["path"]).name
    content = await _file_bytes(ctx, arguments["path"], folders, "send")
    await asyncio.to_thread(check_for_secrets, ctx.store.vault.hidden(), name, content)
    sent = ctx.store.sent_files.add(ctx.stream, ctx.turn, File(name, content), ctx.call)
    return ToolOutput(f"{sent.name} ({sent.size:,} bytes) is attached to your reply.")


async def _file_bytes(ctx: ToolContext, path: str, folders: list[str], verb: str) -> bytes:
    """A file in one of `folders`. Raises `BadInput`, which says that Pawl cannot `verb` it, and why."""
    stdin = json.dumps({"path": path, "folders": folders, "max_bytes": attachments.MAX_BYTES}).encode()
    # The file comes out as the program's output, of which the owner's limit is meant for text.
    ceilings = ctx.runtime.ceilings.model_copy(update={"output_bytes": 2 * attachments.MAX_BYTES})
    roomy = replace(ctx, runtime=replace(ctx.runtime, ceilings=ceilings))
    argv, cannot = sandboxed_command("print_file"), f"Cannot {verb} {path[:500]}:"
    outcome, overrun = await in_workspace(roomy, argv, ceilings.tool_seconds, stdin, writes=False)
    if overrun:
        raise BadInput(f"{cannot} reading it {overrun}. Copy it to /workspace first.")
    if outcome.exit_code:
        why = outcome.stderr.decode(errors="replace").strip()
        raise BadInput("\n".join([f"{cannot} {why}", *await unmounted(ctx)]))
    if outcome.stdout == HIDDEN.encode():
        raise BadInput(f"{cannot} {HIDDEN.strip()}")
    return outcome.stdout


def _call(ctx: ToolContext) -> str | None:
    return f"{ctx.stream} {ctx.call}" if ctx.call else None


def _tool(signature: Signature, run: Run, group: str, *, repeatable: bool = True) -> Builtin:
    """A tool that runs the same code live and under test, as it reaches only the call's workspace."""
    return Builtin(signature, run, run, group, repeatable)


TOOLS = [
    _tool(READ_FILE, _read, "files"),
    _tool(WRITE_FILE, functools.partial(_change, "write"), "files"),
    _tool(EDIT_FILE, functools.partial(_change, "edit"), "files", repeatable=False),
    _tool(SNAPSHOT, _snapshot, "snapshots"),
    _tool(LIST_SNAPSHOTS, _list, "snapshots"),
    _tool(REWIND, _rewind, "snapshots"),
    Builtin(SEND_FILE, _send, _send, group="files", repeatable=True, for_guests=True),
]
