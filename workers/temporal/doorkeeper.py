"""A proxy that runs the embedded Temporal in its own network namespace, and admits only this user's connections.

The dev server has no authentication, and listens on more ports than the two that it is given. Its clients
need no change: the kernel says whose a connection is. This stays running, so it imports next to nothing.
"""

import contextlib
import ctypes
import fcntl
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable

from pawl.base.addresses import LOOPBACK_HOST
from pawl.base.peers import Peers

LOOPBACK = "127.0.0.1"
MAX_HEAD_BYTES = 256 * 1024
_NS_GET_USERNS, _PR_SET_PDEATHSIG = 0xB701, 1
_REFUSED = (
    b"HTTP/1.1 403 Forbidden\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n"
    b"This Temporal answers only the user who runs Pawl, at the address in `pawl status`.\n"
)

Admit = Callable[[socket.socket], bytes | None]
"""Returns what to pass on first, or None to refuse the connection."""


def serve(bwrap: str, port: int, ui_port: int, argv: list[str]) -> int:
    """Run and proxy the server, and return its exit status. The ports are bound first, to stay on the host."""
    peers, doors = Peers(), [(_bound(port), lambda _: b""), (_bound(ui_port), _own_request)]
    _leave_the_network(bwrap)
    libc = ctypes.CDLL(None)
    server = subprocess.Popen(argv, preexec_fn=lambda: libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL))
    for signum in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signum, lambda number, _: server.send_signal(number))
    for door, admit in doors:
        threading.Thread(target=_keep, args=(door, peers, admit), daemon=True).start()
    return server.wait()


def check(bwrap: str, paths: list[str]) -> None:
    """Raises `OSError` unless `serve` can work here, with a server that needs these paths."""
    peers, door = Peers(), _bound(0)
    door.listen()
    visitor = socket.create_connection(door.getsockname())
    _leave_the_network(bwrap)
    if not peers.is_trusted(visitor.getsockname(), door.getsockname()):
        raise OSError("the kernel does not say whose a connection is")
    for path in paths:  # In a user namespace, root has no say over other users' files.
        if not os.access(path, os.R_OK | os.X_OK):
            raise OSError(f"{path} is another user's")


def _bound(port: int) -> socket.socket:
    door = socket.socket()
    door.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    door.bind((LOOPBACK, port))
    return door


def _leave_the_network(bwrap: str) -> None:
    """Enter a new network namespace. bubblewrap makes it, since AppArmor may let no other program do so."""
    argv = [
        bwrap,
        "--unshare-user",
        "--unshare-net",
        "--ro-bind",
        "/",
        "/",
        "/bin/sh",
        "-c",
        "echo $$; read _",
    ]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as maker:
        assert maker.stdout is not None
        if not (pid := maker.stdout.readline()):
            raise OSError("bubblewrap cannot make a network namespace")
        network = os.open(f"/proc/{int(pid)}/ns/net", os.O_RDONLY)
        for namespace in (fcntl.ioctl(network, _NS_GET_USERNS), network):
            if ctypes.CDLL(None, use_errno=True).setns(namespace, 0):
                raise OSError(f"a network namespace cannot be entered ({os.strerror(ctypes.get_errno())})")
            os.close(namespace)


def _keep(door: socket.socket, peers: Peers, admit: Admit) -> None:
    """Accept connections, but only once the server listens: an open port tells the guardian that it is ready."""
    while True:
        with contextlib.suppress(OSError), socket.create_connection(door.getsockname()):
            break
        time.sleep(0.02)
    try:
        door.listen(128)
    except OSError as error:
        print(f"Port {door.getsockname()[1]} was taken meanwhile: {error}", file=sys.stderr, flush=True)
        os._exit(1)
    while True:
        try:
            visitor = door.accept()[0]
            threading.Thread(target=_let_in, args=(visitor, peers, admit), daemon=True).start()
        except (OSError, RuntimeError):  # Out of descriptors or threads, for now.
            time.sleep(0.1)


def _let_in(visitor: socket.socket, peers: Peers, admit: Admit) -> None:
    with contextlib.suppress(OSError), visitor:
        if (
            not peers.is_trusted(visitor.getpeername(), visitor.getsockname())
            or (first := admit(visitor)) is None
        ):
            visitor.settimeout(1)
            visitor.sendall(_REFUSED)
            visitor.shutdown(socket.SHUT_WR)
            visitor.recv(MAX_HEAD_BYTES)  # Closing with a request unread would lose the answer.
            return
        with socket.create_connection(visitor.getsockname()) as server:
            server.sendall(first)
            inward = threading.Thread(target=_pass_on, args=(visitor, server, socket.SHUT_WR), daemon=True)
            inward.start()
            _pass_on(server, visitor, socket.SHUT_RDWR)
            inward.join()


def _pass_on(source: socket.socket, sink: socket.socket, then_shut: int) -> None:
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(then_shut)


def _own_request(visitor: socket.socket) -> bytes | None:
    """Read a UI request, or None if another site's page sent it. One for each connection, so all are checked."""
    received = b""
    while b"\r\n\r\n" not in received:
        if len(received) > MAX_HEAD_BYTES or not (more := visitor.recv(65536)):
            return None
        received += more
    head, _, body = received.partition(b"\r\n\r\n")
    hosts, origins = (
        [value.strip().lower() for value in re.findall(rf"(?i)\r\n{name}:([^\r]*)", head.decode("latin-1"))]
        for name in ("host", "origin")
    )
    if len(hosts) != 1 or not LOOPBACK_HOST.fullmatch(hosts[0]) or set(origins) - {f"http://{hosts[0]}"}:
        return None
    return re.sub(rb"(?i)\r\nconnection:[^\r]*", b"", head) + b"\r\nConnection: close\r\n\r\n" + body


def main() -> None:
    verb, bwrap, *rest = sys.argv[1:]
    try:
        if verb == "check":
            return check(bwrap, rest)
        status = serve(bwrap, int(rest[0]), int(rest[1]), rest[2:])
    except OSError as error:
        sys.exit(str(error))
    if status == -signal.SIGKILL:  # So that the guardian reports what happened.
        signal.raise_signal(signal.SIGKILL)
    sys.exit(status)


if __name__ == "__main__":
    main()
