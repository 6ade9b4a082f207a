"""Run an MCP server, so that all of its process group ends with it, or with Pawl. Standard library only.

The arguments are Pawl's process id, the most bytes in one message, and the command. This process leads the
group. It writes to standard error only at its end: why the server ended, and its last words.
"""

import collections
import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from typing import IO, NoReturn

GRACE_SECONDS = 2
last_words: collections.deque[bytes] = collections.deque(maxlen=5)


def end(why: str) -> NoReturn:
    try:
        os.write(2, f"it {why}.\n".encode() + b"".join(last_words.copy()))
    finally:
        os.killpg(0, signal.SIGKILL)
        os._exit(1)


def relay(messages: IO[bytes], most: int) -> None:
    while line := messages.readline(most + 1):
        if len(line) > most:
            end(f"sent a message of more than {most:,} bytes")
        with contextlib.suppress(OSError):
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()


def listen(remarks: IO[bytes]) -> None:
    """A line is kept whole or not at all: half of a secret could not be scrubbed."""
    whole = True
    while line := remarks.readline(4000):
        ended = len(line) < 4000 or line.endswith(b"\n")
        if whole and ended:
            last_words.append(line)
        whole = ended


def outlast(pawl: int) -> None:
    while os.getppid() == pawl:
        time.sleep(0.5)
    os.killpg(0, signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    end("lost its client")


def main(pawl: int, most: int, command: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # The server gets it too, and this outlasts the server.
    try:
        server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    except OSError as error:
        end(f"could not be run ({command[0]}: {error.strerror})")
    readers = [
        threading.Thread(target=relay, args=(server.stdout, most)),
        threading.Thread(target=listen, args=(server.stderr,)),
    ]
    for thread in (*readers, threading.Thread(target=outlast, args=(pawl,))):
        thread.start()
    status = server.wait()
    os.killpg(0, signal.SIGTERM)
    for reader in readers:
        reader.join(GRACE_SECONDS / 4)
    end(f"exited with status {status}" if status >= 0 else f"was killed by signal {-status}")


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
