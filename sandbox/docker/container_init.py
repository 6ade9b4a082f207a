"""The first process of a container. The command cannot signal it, and the container ends with it.

The Docker backend passes this text to the image's `python3`, so it imports nothing of Pawl's.
"""

import ctypes
import os
import resource
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

LAST_WORDS = b"\0pawl-ended:"
"""Ends standard error, followed by the reason. A command that forges it harms only itself."""

_PR_SET_DUMPABLE = 4
_POLL_SECONDS = 0.05
_KILLED = 128 + signal.SIGKILL


def supervise(
    scratch_bytes: Callable[[str], int],
    seconds: float,
    memory_bytes: int,
    disk_bytes: int,
    file_bytes: int,
    workdir: str,
    environment: dict[str, str],
) -> None:
    """Run the command in `sys.argv`, and exit when it does or at its deadline, with or without Pawl."""
    # The command runs as the same user, and could otherwise trace this process and stop its clock.
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    # A first process receives only the signals that it handles.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _exit_within(30, 1)
    os.write(1, b"\n")
    if not os.read(0, 1):
        os._exit(1)
    signal.alarm(0)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)

    deadline = time.monotonic() + seconds
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    if (command := os.fork()) == 0:
        _become_command(memory_bytes, file_bytes, workdir, environment)
    while time.monotonic() < deadline:
        signal.sigtimedwait([signal.SIGCHLD], _POLL_SECONDS)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == command:
                code = os.waitstatus_to_exitcode(ended[1])
                _end(code if code >= 0 else 128 - code, b"exit")
        if scratch_bytes("") > disk_bytes:
            _end(_KILLED, b"disk")
    _end(_KILLED, b"time")


def _become_command(memory_bytes: int, file_bytes: int, workdir: str, environment: dict[str, str]) -> None:
    # Python ignores these two, and a program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Only PATH is kept: the image knows where its programs are, but the engine adds the host's proxies.
    environment = {**environment, "PATH": os.environ["PATH"]}
    script = 'cd -- "$1" || exit 126; shift; unset OLDPWD; exec "$@"'
    os.execve("/bin/sh", ["sh", "-c", script, "sh", workdir, *sys.argv[1:]], environment)


def _end(code: int, reason: bytes) -> None:
    _exit_within(5, code)
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)
    with suppress(OSError):
        while True:
            os.wait()
    with suppress(OSError):
        os.set_blocking(2, True)
        os.write(2, LAST_WORDS + reason)
        # An engine that finds nobody to take its input may drop the connection, and output with it.
        # Pawl closes the input when it reads those words.
        os.set_blocking(0, True)
        while os.read(0, 65536):
            pass
    os._exit(code)


def _exit_within(seconds: int, code: int) -> None:
    signal.signal(signal.SIGALRM, lambda *_: os._exit(code))
    signal.alarm(seconds)
