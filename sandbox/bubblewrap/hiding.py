"""Runs an owner's program, such as an MCP server, with their files and network but with a few paths hidden."""

import os
import platform
import sys
from collections.abc import Sequence
from pathlib import Path

from sandbox.bubblewrap.backend import find_bwrap
from sandbox.protocol import SandboxUnavailable

_SANDBOX_EXEC = "/usr/bin/sandbox-exec"


def hiding(places: Sequence[Path], argv: Sequence[str]) -> list[str]:
    """The command that runs `argv` with `places`, which are real paths, hidden. Raises `SandboxUnavailable`."""
    if platform.system() == "Darwin":
        return [*_seatbelt(places), *argv]
    if sys.platform != "linux" or (bwrap := find_bwrap()) is None:
        raise SandboxUnavailable(
            "Pawl's home cannot be hidden from it without bubblewrap. Install that, or add the server with "
            "--unconfined if it may read every key"
        )
    # From a user namespace of its own it cannot look into Pawl's processes, nor through their /proc/PID/root.
    options = ["--unshare-user", "--cap-drop", "ALL", "--dev-bind", "/", "/"]
    if os.getuid() == 0:  # Root owns the disks' device nodes.
        options += ["--dev", "/dev"]
    for place in map(str, places):
        is_folder = Path(place).is_dir()
        options += (
            ["--tmpfs", place, "--remount-ro", place] if is_folder else ["--ro-bind", os.devnull, place]
        )
    return [str(Path(bwrap).absolute()), *options, "--", "/usr/bin/env", "-u", "PWD", *argv]


def _seatbelt(places: Sequence[Path]) -> list[str]:
    """The `sandbox-exec` prefix for macOS. The paths go in as parameters, so that none has to be quoted."""
    denied = " ".join(f'(subpath (param "P{number}"))' for number in range(len(places)))
    values = [word for number, place in enumerate(places) for word in ("-D", f"P{number}={place}")]
    return [
        _SANDBOX_EXEC,
        *values,
        "-p",
        f"(version 1) (allow default) (deny file-read* file-write* {denied})",
    ]
