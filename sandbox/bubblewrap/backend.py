"""Finds bubblewrap, launches a sandbox with it, and sets the resource limits of its first process."""

import json
import os
import platform
import re
import resource
import select
import selectors
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, cast

import platformdirs
import psutil

from sandbox.box import MB, OPEN_FILES, Box, Check, Stream, within_own_limit
from sandbox.bubblewrap import seccomp
from sandbox.bubblewrap.rootfs import root_options
from sandbox.bubblewrap.usage import Census
from sandbox.protocol import Command, Limit, SandboxUnavailable
from sandbox.supervisor import SupervisedSandbox

_SETUP_SECONDS = 60
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000", "--hostname", "sandbox"),
    *("--cap-drop", "ALL", "--clearenv", "--new-session", "--die-with-parent", "--as-pid-1"),
)
# The first process. The command cannot kill it, and when it exits the kernel kills all the others.
# Its own standard error is dropped, or the shell would add remarks such as "Killed" to the command's.
_INIT = """echo; read -r _ || exit
exec 3>&2 2>/dev/null
(exec 2>&3 3>&-; cd -- "$1" || exit 126; shift; unset OLDPWD; exec "$@")
exit $?"""
# Root owns the host's device nodes and needs no capability to chmod them. bubblewrap cannot bind a
# device read-only, but it keeps that flag from the source, so root starts it from a private view.
_READ_ONLY_DEVICES = (
    *("unshare", "--map-root-user", "--mount"),
    *("sh", "-c", 'mount -n -o remount,bind,ro /dev && exec "$@"', "sh"),
)


def find_bwrap() -> str | None:
    """The path of `bwrap`: on PATH, beside the interpreter, or in Pawl's cache.

    conda's folder is on PATH only when activated. `scripts/setup` fills the cache, which serves `uv tool` installs too.
    """
    fetched = platformdirs.user_cache_path("pawl") / "programs/bubblewrap/bin"
    return (
        shutil.which("bwrap")
        or shutil.which("bwrap", path=Path(sys.executable).parent)
        or shutil.which("bwrap", path=fetched)
    )


def bubblewrap_sandbox() -> SupervisedSandbox:
    if sys.platform != "linux" or platform.machine() not in seccomp.ARCHITECTURES:
        raise SandboxUnavailable("It runs only on Linux, on x86-64 or ARM64.")
    if (bwrap := find_bwrap()) is None:
        raise SandboxUnavailable("There is no `bwrap` on PATH or beside Python.")
    bwrap = str(Path(bwrap).absolute())
    usage = subprocess.run([bwrap, "--help"], capture_output=True, text=True, env={}).stdout
    launcher = _Launcher(
        program=(*(_READ_ONLY_DEVICES if os.getuid() == 0 else ()), bwrap, *_ISOLATION, *root_options()),
        system_calls=seccomp.compile_filter(platform.machine()),
        can_size_tmp="--size" in usage,
    )
    environment = f"bubblewrap {_system()} {platform.machine()} python-{platform.python_version()}"
    return SupervisedSandbox(environment, launcher.launch, dies_with_pawl=True)


def end_stranded(folder: Path) -> None:
    """Kill the bubblewrap forks, with a mount in `folder`, that a worker's death left half started.

    bubblewrap forks, ties itself to its parent, and only then lets the fork go on. If it dies just there, the fork
    has run nothing, is tied to nobody, and waits for ever.
    """
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.name() != "bwrap" or _INIT not in (argv := process.cmdline()):
                continue
            is_fork = Path(f"/proc/{process.pid}/ns/pid").readlink() != Path("/proc/self/ns/pid").readlink()
            is_ours = any(word.startswith(f"{folder}/") for word in argv)
            if is_fork and is_ours and psutil.Process(process.ppid()).cmdline() != argv:
                process.kill()


def _nameless_file() -> IO[bytes]:
    """A temporary file, in memory if Python can: a write that fails on a full disk would strand bubblewrap's fork."""
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("pawl"), "w+b", buffering=0)
    return TemporaryFile(buffering=0)


def _write_some(pipe: int, data: bytes | memoryview) -> int:
    """How much of `data` is done with: all of it, if nobody is left to read it."""
    try:
        return os.write(pipe, data)
    except BlockingIOError:
        return 0
    except BrokenPipeError:
        return len(data)


def _system() -> str:
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return "linux"
    return f"{release['ID']}-{release.get('VERSION_ID', 'rolling')}"


@dataclass(frozen=True)
class _Launcher:
    program: tuple[str, ...]
    system_calls: bytes
    can_size_tmp: bool

    @contextmanager
    def launch(self, command: Command, file_bytes: int) -> Iterator[Box]:
        with ExitStack() as stack:
            rules = stack.enter_context(_nameless_file())
            info = stack.enter_context(_nameless_file())
            rules.write(self.system_calls)
            rules.seek(0)
            bwrap = subprocess.Popen(
                [
                    *self.program,
                    *("--seccomp", str(rules.fileno()), "--info-fd", str(info.fileno())),
                    *self._mounts(command),
                    *("--", "/bin/sh", "-c", _INIT, "sh", command.workdir, *command.argv),
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=(rules.fileno(), info.fileno()),
                cwd="/",
                env={"PATH": os.defpath},
                start_new_session=True,
            )
            box = _BubblewrapBox(bwrap, command)
            stack.callback(box.close)
            box.await_setup(info)
            box.restrict(file_bytes)
            yield box

    def _mounts(self, command: Command) -> list[str]:
        size = ["--size", str(command.limits.disk_mb * MB)] if self.can_size_tmp else []
        options = ["--proc", "/proc", "--dev", "/dev", *size, "--tmpfs", "/tmp"]
        for mount in command.mounts:
            options += ["--bind" if mount.writable else "--ro-bind", str(mount.source), mount.target]
        # Root could otherwise change the host kernel's settings in /proc/sys, again with no capability.
        return [*options, "--remount-ro", "/proc", "--remount-ro", "/dev", "--remount-ro", "/"]


class _BubblewrapBox:
    def __init__(self, bwrap: subprocess.Popen[bytes], command: Command) -> None:
        self._bwrap = bwrap
        self._limits = command.limits
        self._has_writable_mount = any(mount.writable for mount in command.mounts)
        self._stdin, self._stdout, self._stderr = cast(
            list[IO[bytes]], [bwrap.stdin, bwrap.stdout, bwrap.stderr]
        )
        self._init = 0
        self._censuses = ExitStack()
        self._closing = threading.Lock()
        """Keeps a write from reaching another file that has got the closed input's descriptor."""
        os.set_blocking(self._stdin.fileno(), False)

    def await_setup(self, info: IO[bytes]) -> None:
        complaint = b""
        for stream, data in self._read(_SETUP_SECONDS):
            if stream == "stdout":
                info.seek(0)
                self._init = json.load(info)["child-pid"]
                return
            complaint += data
        raise SandboxUnavailable(complaint.decode(errors="replace").strip() or "bubblewrap did not start.")

    def restrict(self, file_bytes: int) -> None:
        """Limit the waiting first process, and so all that it starts. From outside, this costs no exec."""
        ceilings = {
            resource.RLIMIT_DATA: self._limits.memory_mb * MB,
            resource.RLIMIT_FSIZE: file_bytes,
            resource.RLIMIT_NOFILE: OPEN_FILES,
            resource.RLIMIT_CORE: 0,
        }
        # Older kernels count all of the user's processes, not only those in this user namespace.
        if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) >= (5, 14):
            ceilings[resource.RLIMIT_NPROC] = self._limits.processes + 1
        for kind, wanted in ceilings.items():
            ceiling = within_own_limit(kind, wanted)
            resource.prlimit(self._init, kind, (ceiling, ceiling))
        # If the host runs out of memory first, the sandbox is what it should lose.
        Path(f"/proc/{self._init}/oom_score_adj").write_text("1000")
        # A sandbox that cannot be looked into cannot be held to its limits, so fail now.
        Path(f"/proc/{self._init}/root/proc/1").stat()

    def write(self, data: bytes) -> None:
        with self._closing:
            if self._stdin.closed:
                return
            own = os.dup(self._stdin.fileno())
        try:
            (room := select.poll()).register(own, select.POLLOUT)
            left = memoryview(data)
            while left and room.poll():
                left = left[_write_some(own, left) :]
        finally:
            os.close(own)

    def write_now(self, data: bytes) -> int:
        with self._closing:
            return len(data) if self._stdin.closed else _write_some(self._stdin.fileno(), data)

    def close_input(self) -> None:
        with self._closing:
            self._stdin.close()

    def output(self) -> Iterator[tuple[Stream, bytes]]:
        return self._read(None)

    def checks(self) -> list[Check]:
        census = Census(f"/proc/{self._init}/root", self._limits)
        self._censuses.callback(census.close)
        return [census.check_processes, *([census.check_scratch] if self._has_writable_mount else [])]

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            if not self._init:
                # Also if bubblewrap has ended: its fork may be waiting for it. It is not reaped yet, so the id is ours.
                os.killpg(self._bwrap.pid, signal.SIGKILL)
            elif self._bwrap.poll() is None:
                # bubblewrap then outlives every process inside, so waiting for it is waiting for all.
                os.kill(self._init, signal.SIGKILL)

    def result(self) -> tuple[int, Limit | None]:
        code = self._bwrap.wait()
        return code if code >= 0 else 128 - code, None

    def close(self) -> None:
        self._censuses.close()
        self.kill()
        self._bwrap.wait()
        self.close_input()
        self._stdout.close()
        self._stderr.close()

    def _read(self, patience_seconds: float | None) -> Iterator[tuple[Stream, bytes]]:
        with selectors.DefaultSelector() as selector:
            selector.register(self._stdout, selectors.EVENT_READ, "stdout")
            selector.register(self._stderr, selectors.EVENT_READ, "stderr")
            while selector.get_map() and (ready := selector.select(patience_seconds)):
                for key, _ in ready:
                    if data := os.read(key.fd, 65536):
                        yield key.data, data
                    else:
                        selector.unregister(key.fd)
