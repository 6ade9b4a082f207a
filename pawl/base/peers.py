"""Finds which local user is at the other end of a loopback connection. This works only on Linux."""

import contextlib
import os
import socket
import struct
import sys
import threading

Address = tuple[str, int]

# From sock_diag(7): a netlink header, then `inet_diag_req_v2` or `inet_diag_msg`.
_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST, _ANY = 4, 20, 1, 0xFFFFFFFF
_QUESTION, _ANSWER = struct.Struct("=IHH8xBB2xI4s16s16s4xII"), struct.Struct("=4xH10x4x4s44x12xII")


class Peers:
    """Asks the kernel who owns a socket, in the network and user namespaces that applied at construction."""

    def __init__(self) -> None:
        self._own, self._lock = os.getuid(), threading.Lock()
        self._kernel: socket.socket | None = None
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                self._kernel = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG)

    def close(self) -> None:
        if self._kernel:
            self._kernel.close()

    def is_trusted(self, peer: Address, own: Address) -> bool | None:
        """Whether the peer is this user or root, who can read the home anyway. None if that cannot be told."""
        if self._kernel is None:
            return None
        ports, hosts = (
            struct.pack("!HH", peer[1], own[1]),
            (socket.inet_aton(each[0]) for each in (peer, own)),
        )
        asked = (_BY_FAMILY, _REQUEST, socket.AF_INET, socket.IPPROTO_TCP, _ANY, ports, *hosts, _ANY, _ANY)
        try:
            with self._lock:
                self._kernel.send(_QUESTION.pack(_QUESTION.size, *asked))
                kind, found, user, inode = _ANSWER.unpack_from(self._kernel.recv(8192))
        except (OSError, struct.error):
            return None
        # The kernel may answer with a listener. A socket that was closed has no inode, and reads as root's.
        return user in (self._own, 0) if (kind, found) == (_BY_FAMILY, ports) and inode else None
