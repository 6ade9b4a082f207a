"""The directories that sandboxes may write.

A sandbox can read the host path of its mounts. Live and throw-away workspaces therefore have names of one
meaningless form, or a tool could tell that it is being tested.

A throw-away one belongs to a stream under a change or a run, such as `change-1/proposal`, and the first half of its
name stands for that owner. A lasting one has no `/` in its stream, and no owner.
"""

import contextlib
import fcntl
import hmac
import os
from collections.abc import Callable, Iterator
from pathlib import Path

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
        path = self._home.workspaces / (self._name(stream.partition("/")[0]) + self._name(stream))
        if "/" in stream or (path.is_dir() and not self._lasting(path).is_dir()):
            return path
        return self._lasting(path)

    def rename_lasting(self) -> None:
        """Rename the lasting workspaces to which an earlier Pawl gave two equal halves, when a turn worker starts.

        Until then they are used where they are, as that Pawl may still be running.
        """
        for path in [each for each in self._home.workspaces.glob("*") if _has_equal_halves(each)]:
            # The folder, its snapshots or their journal. What a crash leaves, the next start takes.
            if not (target := self._lasting(path)).exists():
                with contextlib.suppress(FileNotFoundError):  # Another worker was quicker.
                    path.rename(target)
        self.live()

    def has(self, stream: str) -> bool:
        return self.path(stream).is_dir()

    @contextlib.contextmanager
    def alone_in(self, stream: str) -> Iterator[bool]:
        """Yield whether this got the stream's lock in this home. It is a separate folder, so no tool can see it."""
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

    def discard(self, owner: str, *, unless: Callable[[], object] = bool) -> None:
        """Remove the workspaces of all the streams under this change or evaluation.

        `unless` is asked once they are listed, so work that begins after its answer keeps its files.
        """
        if (found := self.under(owner)) and not unless():
            for path in found:
                remove_tree(path)

    def under(self, owner: str) -> list[Path]:
        """The throw-away workspaces of a change or a run. Never a lasting one, whatever `owner` is called."""
        found = self._home.workspaces.glob(f"{self._name(owner)}*")
        return [each for each in found if not _has_equal_halves(each)]

    def _lasting(self, former: Path) -> Path:
        """A lasting workspace's path: its old name (nothing lists the guests), hashed unlike any throw-away one's."""
        name = hmac.digest(self._key.encode(), f"lasting {former.stem}".encode(), "sha256")[:16].hex()
        return former.with_stem(name)

    def _name(self, text: str) -> str:
        return hmac.digest(self._key.encode(), f"workspace {text}".encode(), "sha256")[:8].hex()


def _has_equal_halves(path: Path) -> bool:
    return path.stem[:16] == path.stem[16:]


def _stream_of(person: str) -> str:
    return person.replace("/", "%2F")
