"""Choosing a backend that works on this machine. There is no unsandboxed fallback."""

import asyncio
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

from sandbox.bubblewrap.backend import bubblewrap_sandbox, find_bwrap
from sandbox.protocol import DEFAULT_IMAGE, Command, Sandbox, SandboxUnavailable, run
from sandbox.remedies import bubblewrap_remedy

_VERSION_CHECK = "import sys; sys.version_info >= (3, 11) or sys.exit(sys.version)"
_PROBE = Command(("sh", "-c", f"echo > /tmp/probe && python3 -I -S -c '{_VERSION_CHECK}'"))


def _to_stderr(message: str) -> None:
    print(message, file=sys.stderr)


def open_sandbox(
    backend: Literal["auto", "bubblewrap", "docker"] = "auto",
    image: str = DEFAULT_IMAGE,
    announce: Callable[[str], None] = _to_stderr,
) -> Sandbox:
    """The first backend that really runs a command: bubblewrap, then Docker. Blocks while it tries.

    A missing `image` is pulled, after `announce` has been told. Raises `SandboxUnavailable` with each
    backend's failure and its remedy.
    """
    failures = []
    if backend in ("auto", "bubblewrap"):
        try:
            return _probed(bubblewrap_sandbox())
        except (SandboxUnavailable, OSError) as error:
            failures.append(f"bubblewrap: {error}\n{bubblewrap_remedy(find_bwrap())}")
    if backend in ("auto", "docker"):
        # Importing the SDK is slow, and most Linux machines never need it.
        from sandbox.docker.backend import docker_sandbox

        try:
            return _probed(docker_sandbox(image, announce))
        except SandboxUnavailable as error:
            failures.append(f"Docker: {error}")
    raise SandboxUnavailable("\n\n".join(["No sandbox works, and Pawl runs nothing without one.", *failures]))


def _probed(sandbox: Sandbox) -> Sandbox:
    # In a thread of its own, as the caller's may already have a running event loop.
    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(asyncio.run, run(sandbox, _PROBE)).result()
    if outcome.exit_code != 0:
        said = outcome.stderr.decode(errors="replace").strip() or f"exit code {outcome.exit_code}"
        raise SandboxUnavailable(f"It started, but lacks `sh`, Python 3.11 or a writable /tmp: {said}")
    return sandbox
