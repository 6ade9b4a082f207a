"""A small machine of the run's own: private namespaces, with a small disk and only a loopback network.

Nothing inside can see or signal a process outside, fill another disk or take another program's port, and all that
is inside ends with the first process, which is this module.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

DISK_MB = 400
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


def enclosed(disk: Path, argv: list[str]) -> list[str]:
    """The command that runs `argv` inside, with the small disk mounted on the empty folder `disk`."""
    namespaces = ["--mount", "--pid", "--net", "--ipc", "--fork", "--kill-child", "--mount-proc"]
    if os.getuid():
        # Root for long enough to mount, and then the caller again, as bubblewrap and PostgreSQL expect.
        namespaces.append("--map-root-user")
        argv = ["unshare", f"--map-user={os.getuid()}", f"--map-group={os.getgid()}", *argv]
    return ["unshare", *namespaces, sys.executable, "-I", "-S", __file__, str(disk), *argv]


def main(disk: str, *argv: str) -> int:
    if os.getpid() != 1:
        sys.exit("This runs only in namespaces of its own. Use `python -m benchmarks.chaos`.")
    subprocess.run(["mount", "-n", "-t", "tmpfs", "-o", f"size={DISK_MB}m", "chaos", disk], check=True)
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    child = os.spawnvp(os.P_NOWAIT, argv[0], list(argv))
    # The children of a killed process fall to this one.
    while (ended := os.wait())[0] != child:
        pass
    return os.waitstatus_to_exitcode(ended[1])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
