"""Space that a sandbox takes outside the visible contents of its mounts.

This file's text also runs inside containers, so it imports nothing of Pawl's and nothing slow.
"""
# ruff: noqa: PTH116, PTH208

import os
import stat

ENTRY_BYTES = 4096
"""What an empty file or folder counts as, so that a limit on bytes also limits their number."""


def scratch_bytes(root: str) -> int:
    """The larger of the space used in `/tmp` and in deleted but open files, for the sandbox at `root`."""
    return max(tmp_bytes(root), _deleted_bytes(f"{root}/proc"))


def tmp_bytes(root: str) -> int:
    """Its own deleted files included."""
    tmp = os.statvfs(f"{root}/tmp")
    return max((tmp.f_blocks - tmp.f_bfree) * tmp.f_frsize, (tmp.f_files - tmp.f_ffree) * ENTRY_BYTES)


def _deleted_bytes(proc: str) -> int:
    sizes = {}
    for pid in filter(str.isdigit, os.listdir(proc)):
        try:
            for descriptor in os.listdir(f"{proc}/{pid}/fd"):
                status = os.stat(f"{proc}/{pid}/fd/{descriptor}")
                if stat.S_ISREG(status.st_mode) and status.st_nlink == 0:
                    sizes[status.st_dev, status.st_ino] = status.st_blocks * 512
        except OSError:
            continue  # It ended or closed a file meanwhile; the next look will catch up.
    return sum(sizes.values())
