"""Checks and normalises a command before any backend runs it."""

import os
from dataclasses import replace
from itertools import combinations
from pathlib import Path, PurePosixPath

from sandbox.box import MB
from sandbox.protocol import Command, Mount, SandboxUnavailable

# Linux refuses one argument of 128 KiB, and all of them together at about 2 MiB.
_ARGUMENT_BYTES = 128 * 1024 - 1
_ARGV_BYTES = MB


def prepared(command: Command) -> Command:
    """Put `command` in the form that backends rely on: real sources, outer mounts first, a valid argv."""
    for mount in command.mounts:
        if not mount.source.exists():
            raise SandboxUnavailable(f"Cannot mount {mount.source}, which does not exist. Create it first.")
    mounts = [replace(mount, source=mount.source.resolve()) for mount in command.mounts]
    mounts.sort(key=lambda mount: mount.target)
    for outer, inner in combinations(mounts, 2):
        _refuse_links(outer, inner)
    argv = command.argv
    if not _executable(argv):
        # Arguments may come from a model, so this is the command's failure and not the sandbox's.
        complaint = "The command is empty, too long, or holds a character that cannot be passed to a program."
        argv = ("sh", "-c", f"echo '{complaint}' >&2; exit 126")
    return replace(command, argv=argv, mounts=tuple(mounts))


def _refuse_links(outer: Mount, inner: Mount) -> None:
    """Refuse a nested mount point behind a link. It is made on the host, where a link could lead anywhere."""
    target = PurePosixPath(inner.target)
    if target.is_relative_to(outer.target):
        point = outer.source / target.relative_to(outer.target)
        if Path(os.path.realpath(point)) != point:
            raise SandboxUnavailable(f"Cannot mount at {target}: {point} goes through a link. Remove it.")


def _executable(argv: tuple[str, ...]) -> bool:
    try:
        encoded = [argument.encode() for argument in argv]
    except UnicodeEncodeError:
        return False
    each_fits = all(len(argument) <= _ARGUMENT_BYTES and b"\0" not in argument for argument in encoded)
    return each_fits and 0 < sum(len(argument) + 9 for argument in encoded) <= _ARGV_BYTES
