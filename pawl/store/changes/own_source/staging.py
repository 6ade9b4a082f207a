"""The staging clone: a bare copy of the owner's checkout, which is only ever fetched from.

Proposed files enter as blobs through standard input. Git is never pointed at a directory that holds them,
so no hook, filter, attribute or config of theirs can run.
"""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pawl.base.trees import write_directory
from pawl.store.record.chain import new_id
from pawl.store.versions.repository import Repository
from sandbox.files import remove_tree

FILE, EXECUTABLE, LINK, SUBMODULE = "100644", "100755", "120000", "160000"

# This file outranks every `.gitattributes`, so that a copy holds the commit's exact bytes.
_VERBATIM = "* -text -filter -ident -working-tree-encoding\n"
_REMEDY = "Set `policy.own_source.checkout` to the top folder of a git checkout of Pawl."


@dataclass(frozen=True)
class Entry:
    mode: str
    blob: str
    size: int


class Staging(Repository):
    def fetch_base(self, checkout: Path, revision: str = "HEAD") -> str:
        """Copy a commit and its history from the checkout, and return its hash."""
        self._create()
        ref = f"refs/bases/{new_id()}"
        self.fetch(str(checkout), f"{revision}:{ref}", remedy=_REMEDY)
        return self.text("rev-parse", ref)

    def entries(self, commit: str) -> dict[str, Entry]:
        entries = {}
        for line in filter(None, self.run("ls-tree", "-r", "-l", "-z", commit).split(b"\0")):
            about, _, path = line.partition(b"\t")
            mode, _, blob, size = about.decode().split()
            entries[os.fsdecode(path)] = Entry(mode, blob, 0 if mode == SUBMODULE else int(size))
        return entries

    def content(self, entry: Entry) -> bytes:
        return self.run("cat-file", "blob", entry.blob)

    def copy(self, commit: str, directory: Path) -> None:
        """Replace `directory` with the commit's files, and no `.git`."""
        remove_tree(directory)
        directory.mkdir(parents=True)
        with self._index(commit) as index:
            self.run("checkout-index", "--all", variables={**index, "GIT_WORK_TREE": str(directory)})

    def commit(self, base: str, edits: Mapping[str, str | None], message: str, at: datetime) -> str:
        """Commit `edits` on `base`. None removes a file. Modes are kept. The same arguments give the same hash."""
        entries, lines = self.entries(base), []
        # Removals go first, since a folder may take the place of a file.
        for path, text in sorted(edits.items(), key=lambda edit: edit[1] is not None):
            if text is None:
                lines.append(f"0 {'0' * 40}\t{path}\0")
            else:
                blob = self.text("hash-object", "-w", "--no-filters", "--stdin", stdin=text.encode())
                lines.append(f"{entries[path].mode if path in entries else FILE} {blob}\t{path}\0")
        with self._index(base) as index:
            self.run("update-index", "-z", "--index-info", stdin="".join(lines).encode(), variables=index)
            tree = self.text("write-tree", variables=index)
        who = {"NAME": "Pawl", "EMAIL": "pawl@localhost", "DATE": f"{int(at.timestamp())} +0000"}
        signature = {f"GIT_{role}_{key}": who[key] for role in ("AUTHOR", "COMMITTER") for key in who}
        return self.text("commit-tree", "-p", base, tree, stdin=f"{message}\n".encode(), variables=signature)

    @contextlib.contextmanager
    def ignoring(self, entries: Mapping[str, Entry]) -> Iterator[Callable[[Sequence[str]], set[str]]]:
        """Yield a function that picks the paths ignored by the commit's `.gitignore` files. Folders end in `/`."""
        rules = {
            path: self.content(entry).decode(errors="replace")
            for path, entry in entries.items()
            if Path(path).name == ".gitignore" and ".." not in Path(path).parts
        }
        with tempfile.TemporaryDirectory() as folder:
            write_directory(rules, Path(folder))

            def ignored(paths: Sequence[str]) -> set[str]:
                # With `./` in front, git reads no name as one of its magic pathspecs.
                asked = b"".join(os.fsencode(f"./{path}\0") for path in paths)
                command = (
                    "-c",
                    f"core.excludesFile={os.devnull}",
                    "check-ignore",
                    "--no-index",
                    "-z",
                    "--stdin",
                )
                found = self.ask(*command, stdin=asked, variables={"GIT_WORK_TREE": folder}) or b""
                return {os.fsdecode(path).removeprefix("./") for path in found.split(b"\0")}

            yield ignored

    @contextlib.contextmanager
    def _index(self, commit: str) -> Iterator[dict[str, str]]:
        with tempfile.TemporaryDirectory() as folder:
            variables = {"GIT_INDEX_FILE": f"{folder}/index"}
            self.run("read-tree", commit, variables=variables)
            yield variables

    def _create(self) -> None:
        if self.directory.exists():
            return
        draft = Path(tempfile.mkdtemp(dir=self.directory.parent))
        try:
            Repository(draft).run("init", "--quiet", "--bare", "--template=", "--initial-branch=main")
            write_directory({"info/attributes": _VERBATIM}, draft)
            with contextlib.suppress(OSError):  # Another process got there first.
                draft.rename(self.directory)
        finally:
            remove_tree(draft)
