"""Decides what a sandboxed command may use beside its workspace: the network, shared folders and harness files.

Code that the owner has not read gets what it had at the gate: no network and so no secret, and no files but those
that its call hands it. A shared folder that the call names is read-only.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pawl.agent.context import ToolContext
from pawl.base.encoding import canonical, digest
from pawl.store.access.forbidden_files import take_backups_out
from pawl.store.access.grants import Grants, Program
from pawl.store.access.mounts import Folder, Mounts
from pawl.store.access.network import Network
from sandbox.protocol import Mount

HIDDEN = "Pawl hides this from the agent: it is a backup, a part of an agent's home, or a socket.\n"
_GOES_OUTSIDE = re.compile(r"/mnt|urllib|http\.client|https?://|socket")


@dataclass(frozen=True)
class Reach:
    unread: dict[str, Program] = field(default_factory=dict)
    """The version's programs that the owner has not read. Empty where a grant would change nothing."""
    runs: tuple[Program, ...] = ()
    """The unread programs that this command runs."""
    call: str = ""

    @classmethod
    def of_tool(cls, ctx: ToolContext, name: str, arguments: str) -> "Reach":
        unread = _unread(ctx)
        return cls(unread, (unread[name],) if name in unread else (), arguments)

    @classmethod
    def of_shell(cls, ctx: ToolContext, command: str) -> "Reach":
        """The reach of a shell command. Unless it names an unread program's folder, all such programs are hidden."""
        unread = _unread(ctx)
        named = (each for each in unread.values() if "harness" in command and each.folder in command)
        return cls(unread, tuple(named), command)

    def has_network(self, ctx: ToolContext) -> bool:
        return ctx.is_owners and not self.runs and bool(Network(ctx.store).rules())

    def harness(self, ctx: ToolContext) -> Path:
        """The folder to mount as /harness. A command with full access gets no unread program, as it could run one."""
        hidden = set() if self.runs else {path for each in self.unread.values() for path in each.files}
        view = digest(canonical(sorted(hidden)))[:16] if hidden else "all"
        return ctx.store.versions.checkout(ctx.version, view, lambda path: path not in hidden)

    def mounts(self, ctx: ToolContext) -> Iterator[Mount]:
        """The shared folders to mount, with covers over their hidden parts. Blocks, as it walks each folder."""
        for name, folder in shared_with(ctx).items():
            target = f"/mnt/{name}"
            if self.runs and not re.search(rf"mnt/{re.escape(name)}(?![\w-])", self.call):
                continue
            if (look := Mounts(ctx.store).look(folder)).problem is None:
                yield Mount(Path(folder.path), target, folder.writable and not self.runs)
                for path in look.hidden:
                    yield Mount(_cover(ctx, path), f"{target}/{path.relative_to(folder.path)}")

    def explain(self, ctx: ToolContext, output: str, *, failed: bool) -> list[str]:
        """Lines to add to the result, if withheld access may have changed it. The owner is then told too, once."""
        lines = []
        for program in self.runs:
            suspect = "".join([*program.files.values(), *([self.call, output] if failed else [])])
            if _GOES_OUTSIDE.search(suspect):
                how = f"`pawl tool show {program.name}`, and then `pawl tool grant {program.name}`"
                lines.append(
                    f"[Your owner has not read {program.name}, so it ran with no network, and could only read the "
                    f"folders in /mnt that its call names. They can lift that with {how}.]"
                )
                ctx.store.notices.tell_once(
                    f"The agent's {program.name} (revision {program.revision}) may need your folders or hosts, "
                    f"which code that nobody has read does not get. To allow it, run {how}."
                )
        return lines


def clear_workspace(ctx: ToolContext) -> None:
    """Move any backup out of the workspace; under test, where it is only a copy, delete it. Blocks."""
    aside = ctx.store.home.workspaces / "set-aside" if ctx.control else None
    if take_backups_out(ctx.workspace, aside) and aside:
        ctx.store.notices.tell_once(
            f"A backup lay in the workspace, where the agent could read its keys. It is now in {aside}."
        )


def _unread(ctx: ToolContext) -> dict[str, Program]:
    grants = Grants(ctx.store)
    return grants.unread(ctx.version) if ctx.is_owners and grants.matter() else {}


def shared_with(ctx: ToolContext) -> dict[str, Folder]:
    # Anyone can write under an unverified name.
    return Mounts(ctx.store).all() if ctx.is_owners and ctx.sender.verified else {}


def _cover(ctx: ToolContext, hidden: Path) -> Path:
    """The file or folder to mount over a hidden path."""
    note = ctx.store.home.run / "cover" / "hidden.txt"
    if not note.exists():
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(HIDDEN)
    return note.parent if hidden.is_dir() else note
