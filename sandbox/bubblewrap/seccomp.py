"""The system calls that a bubblewrap sandbox may not make, as a classic BPF program.

Namespaces do the isolating. This filter closes the ways around them and around the limits. It is
assembled here because libseccomp would be one more thing for every user to install.
"""

import errno
import struct
from typing import NamedTuple

# The kernel's AUDIT_ARCH value, and the column of `_Rule.numbers`.
ARCHITECTURES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_NUMBER_OFFSET, _ARCHITECTURE_OFFSET, _ARGUMENTS_OFFSET = 0, 4, 16
_X32_CALLS = 0x40000000
_CLONE_NEWUSER, _AF_VSOCK, _SET_ID = 0x10000000, 40, 0o6000


class _Rule(NamedTuple):
    numbers: tuple[int, int | None]
    error: int = errno.ENOSYS
    when: tuple[int, int, int] | None = None
    """An argument's position, a test and its operand. Without it the call always fails."""


def _no_set_id(numbers: tuple[int, int | None], mode_position: int) -> _Rule:
    return _Rule(numbers, errno.EPERM, (mode_position, _IF_ANY_BIT, _SET_ID))


_RULES = {
    # In a user namespace of its own, a command could mount file systems that no limit covers.
    "clone": _Rule((56, 220), errno.EPERM, (0, _IF_ANY_BIT, _CLONE_NEWUSER)),
    "unshare": _Rule((272, 97), errno.EPERM, (0, _IF_ANY_BIT, _CLONE_NEWUSER)),
    # A filter cannot read these calls' arguments. Programs fall back to the older ones.
    "clone3": _Rule((435, 435)),
    "openat2": _Rule((437, 437)),
    "io_uring_setup": _Rule((425, 425)),
    # Memory that belongs to no process, and so would not be counted.
    "memfd_create": _Rule((319, 279)),
    "memfd_secret": _Rule((447, 447)),
    "shmget": _Rule((29, 194)),
    "semget": _Rule((64, 190)),
    "msgget": _Rule((68, 186)),
    # It takes disk space faster than any watcher can look. The C library falls back to writing.
    "fallocate": _Rule((285, 47), errno.EOPNOTSUPP),
    # The first process must stay as it is, because the sandbox dies with Pawl through it.
    "ptrace": _Rule((101, 117)),
    "process_vm_writev": _Rule((311, 271)),
    # No namespace separates these from the host.
    "add_key": _Rule((248, 217)),
    "request_key": _Rule((249, 218)),
    "keyctl": _Rule((250, 219)),
    "syslog": _Rule((103, 116)),
    "bpf": _Rule((321, 280)),
    "perf_event_open": _Rule((298, 241)),
    "socket": _Rule((41, 198), errno.EAFNOSUPPORT, (0, _IF_EQUAL, _AF_VSOCK)),
    # A set-id program left in a mount would give Pawl's identity to whoever runs it on the host.
    "chmod": _no_set_id((90, None), 1),
    "fchmod": _no_set_id((91, 52), 1),
    "fchmodat": _no_set_id((268, 53), 2),
    "fchmodat2": _no_set_id((452, 452), 2),
    "creat": _no_set_id((85, None), 1),
    "open": _no_set_id((2, None), 2),
    "openat": _no_set_id((257, 56), 3),
    "mknod": _no_set_id((133, None), 1),
    "mknodat": _no_set_id((259, 33), 2),
}


def compile_filter(machine: str) -> bytes:
    """The program for `machine`, a key of `ARCHITECTURES`."""
    architecture, column = ARCHITECTURES[machine]
    # Calls in another ABI have other numbers, and would slip past every rule.
    program = [
        _instruction(_LOAD, _ARCHITECTURE_OFFSET),
        _instruction(_IF_EQUAL, architecture, skip_if_true=1),
        _instruction(_RETURN, _FAIL | errno.ENOSYS),
        _instruction(_LOAD, _NUMBER_OFFSET),
        _instruction(_IF_AT_LEAST, _X32_CALLS, skip_if_false=1),
        _instruction(_RETURN, _FAIL | errno.ENOSYS),
    ]
    for rule in _RULES.values():
        if (number := rule.numbers[column]) is not None:
            verdict = _verdict(rule)
            program += [_instruction(_IF_EQUAL, number, skip_if_false=len(verdict)), *verdict]
    return b"".join([*program, _instruction(_RETURN, _ALLOW)])


def _verdict(rule: _Rule) -> list[bytes]:
    fail = _instruction(_RETURN, _FAIL | rule.error)
    if rule.when is None:
        return [fail]
    position, test, operand = rule.when
    return [
        _instruction(_LOAD, _ARGUMENTS_OFFSET + 8 * position),
        _instruction(test, operand, skip_if_false=1),
        fail,
        _instruction(_RETURN, _ALLOW),
    ]


def _instruction(code: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", code, skip_if_true, skip_if_false, operand)
