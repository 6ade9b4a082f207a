"""The directories that sandboxes may write.

A sandbox can read the host path of its mounts. Live and throw-away workspaces therefore have names of one
meaningless form, or a tool could tell that it is being tested.

A throw-away one belongs to a stream under a change or a run, such as `change-1/proposal`, and the first half of its
name stands for that owner. A lasting one has no `/` in its stream, and no owner.
"""

import contextlib
import hmac
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from pawl.base.durable import try_lock
from pawl.base.home import Home
from pawl.store.conversations.people import Sender
from pawl.store.workspace.hosting import Hosting
from sandbox.files import remove_tree


class Workspaces:
    def __init__(self, home: Home, key: str, hosting: Hosting) -> None:
        self._home, self._key, self._hosting = home, key, hosting

    def live(self) -> Path:
        """The owner's workspace. Raises `NotReady` if another home has it."""
        self._hosting.check()
        path, link = self.scratch("live"), self._home.workspace
        if not link.exists():
            link.unlink(missing_ok=True)
            with contextlib.suppress(FileExistsError):
                link.symlink_to(path.relative_to(self._home.path))
        return path

    def of(self, sender: Sender) -> Path:
        """The sender's workspace. Each guest has one apart from the owner's."""
        if not sender.is_guest:
            return self.live()
        self._hosting.check()
        return self.scratch(_stream_of(sender.person))

    def of_guest(self, person: str) -> Path:
        """The path of a guest's workspace, which may not exist."""
        return self.path(_stream_of(person))

    def scratch(self, stream: str) -> Path:
        """Create the stream's workspace. Its path is fixed, so that work cut off by a crash finds its files again."""
        (path := self.path(stream)).mkdir(parents=True, exist_ok=True)
        return path

    def path(self, stream: str) -> Path:
        name = self._name(stream.partition("/")[0]) + self._name(stream)
        if "/" not in stream:  # Its two halves would be equal, which a tool could notice.
            name = hmac.digest(self._key.encode(), f"lasting {name}".encode(), "sha256")[:16].hex()
        return self._home.workspaces / name

    def has(self, stream: str) -> bool:
        return self.path(stream).is_dir()

    @contextlib.contextmanager
    def alone_in(self, stream: str) -> Iterator[bool]:
        """Yield whether this got the stream's lock in this home. It is a separate folder, so no tool can see it."""
        descriptor = os.open(lock := self.scratch(f"{stream}/lock"), os.O_RDONLY)
        with contextlib.ExitStack() as stack:
            stack.callback(os.close, descriptor)
            if taken := try_lock(descriptor):
                stack.callback(remove_tree, lock)
            yield taken

    def discard(self, owner: str, *, unless: Callable[[], object] = bool) -> None:
        """Remove the workspaces of all the streams under this change or evaluation.

        `unless` is asked once they are listed, so work that begins after its answer keeps its files.
        """
        if (found := self.under(owner)) and not unless():
            for path in found:
                remove_tree(path)

    def under(self, owner: str) -> list[Path]:
        """The throw-away workspaces of a change or a run. Never a lasting one, whatever `owner` is called."""
        return list(self._home.workspaces.glob(f"{self._name(owner)}*"))

    def _name(self, text: str) -> str:
        return hmac.digest(self._key.encode(), f"workspace {text}".encode(), "sha256")[:8].hex()


def _stream_of(person: str) -> str:
    return person.replace("/", "%2F")
