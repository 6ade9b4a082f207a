"""The directories that sandboxes may write.

A sandbox can read the host path of its mounts. Live and throw-away workspaces therefore have names of one
meaningless form, or a tool could tell that it is being tested.
"""

import contextlib
import fcntl
import hmac
import os
from collections.abc import Iterator
from pathlib import Path

from sandbox.files import remove_tree
from substrate.home import Home
from substrate.hosting import Hosting
from substrate.people import Sender


class Workspaces:
    def __init__(self, home: Home, key: str, hosting: Hosting) -> None:
        self._home, self._key, self._hosting = home, key, hosting

    def live(self) -> Path:
        """Raises `NotReady` in a home that does not have it."""
        self._hosting.check()
        path = self.scratch("live")
        with contextlib.suppress(FileExistsError):
            self._home.workspace.symlink_to(path.relative_to(self._home.path))
        return path

    def of(self, sender: Sender) -> Path:
        """Each guest has a workspace apart from the owner's."""
        if not sender.is_guest:
            return self.live()
        self._hosting.check()
        return self.scratch(_stream_of(sender.person))

    def of_guest(self, person: str) -> Path:
        """Where it is, if there is one."""
        return self.path(_stream_of(person))

    def scratch(self, stream: str) -> Path:
        """Always the same directory for one stream, so that work cut off by a crash finds its files again."""
        (path := self.path(stream)).mkdir(parents=True, exist_ok=True)
        return path

    def path(self, stream: str) -> Path:
        return self._home.workspaces / (self._name(stream.partition("/")[0]) + self._name(stream))

    def has(self, stream: str) -> bool:
        return self.path(stream).is_dir()

    @contextlib.contextmanager
    def alone_in(self, stream: str) -> Iterator[bool]:
        """Whether nobody else in this home is at work there. A tool could see a lock on the workspace itself."""
        descriptor = os.open(lock := self.scratch(f"{stream}/lock"), os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield False
        else:
            try:
                yield True
            finally:
                remove_tree(lock)
        finally:
            os.close(descriptor)

    def discard(self, *owners: str) -> None:
        """Remove the workspaces of all the streams under these changes or evaluations."""
        names = tuple(map(self._name, owners))
        for path in self._home.workspaces.glob("*"):
            if path.name.startswith(names):
                remove_tree(path)

    def under(self, owner: str) -> list[Path]:
        return list(self._home.workspaces.glob(f"{self._name(owner)}*"))

    def _name(self, text: str) -> str:
        return hmac.digest(self._key.encode(), f"workspace {text}".encode(), "sha256")[:8].hex()


def _stream_of(person: str) -> str:
    return person.replace("/", "%2F")
