"""Running git in one of Pawl's own bare repositories, with no hook and no prompt."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from pawl.base.environment import GIT_TRANSPORT, inherited
from pawl.base.errors import NotReady
from pawl.base.wording import excerpt

TIMEOUT_SECONDS = 300

_OVERRIDES = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false", "protocol.ext.allow=never"),
    *("gc.auto=0", "maintenance.auto=false"),
)
_NO_OWNER_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class Branch(BaseModel, frozen=True):
    name: str
    commit: str
    description: str = ""


def branch_name(change_id: str) -> str:
    return f"pawl/{change_id}"


@dataclass(frozen=True)
class Repository:
    directory: Path

    def run(self, *arguments: str, stdin: bytes = b"", variables: Mapping[str, str] = {}) -> bytes:
        """Run a local git command, without the owner's git settings. Raises `NotReady` if it fails."""
        done = self._git(arguments, {**_NO_OWNER_CONFIG, **variables}, stdin)
        if done.returncode:
            raise NotReady(
                f"git {arguments[0]} failed in {self.directory}: {_said(done)} "
                "Move that folder away, as Pawl makes it anew, and try again."
            )
        return done.stdout

    def text(self, *arguments: str, stdin: bytes = b"", variables: Mapping[str, str] = {}) -> str:
        return self.run(*arguments, stdin=stdin, variables=variables).decode(errors="replace").strip()

    def ask(self, *arguments: str, stdin: bytes = b"", variables: Mapping[str, str] = {}) -> bytes | None:
        """As `run`, for commands that answer no by failing, which gives None."""
        done = self._git(arguments, {**_NO_OWNER_CONFIG, **variables}, stdin)
        return None if done.returncode else done.stdout

    def transfer(self, *arguments: str, remedy: str) -> str:
        """Run a git command that reaches another repository, with the owner's keys, credential helpers and proxies."""
        done = self._git(arguments, inherited(*GIT_TRANSPORT), b"")
        if done.returncode:
            raise NotReady(f"git {arguments[0]} failed: {_said(done)} {remedy}")
        return done.stdout.decode(errors="replace")

    def fetch(self, source: str, refspec: str, *, remedy: str) -> None:
        options = ("--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")
        self.transfer("fetch", *options, "--update-shallow", "--", source, refspec, remedy=remedy)

    def commit_at(self, name: str) -> str | None:
        found = self.ask("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}")
        return found.decode().strip() if found else None

    def contains(self, tip: str, commit: str) -> bool:
        return self.ask("merge-base", "--is-ancestor", commit, tip) is not None

    def put_branch(self, branch: Branch, replacing: str | None = None) -> bool:
        """Create the branch, or move it from `replacing`. False if it holds other work, which is left alone."""
        ref = f"refs/heads/{branch.name}"
        tip = self.commit_at(ref)
        if tip is None or tip == replacing:
            self.run("update-ref", ref, branch.commit, tip or "")
        elif not self.contains(tip, branch.commit):
            return False
        if branch.description:
            self.run("config", "--", f"branch.{branch.name}.description", branch.description)
        return True

    def _git(
        self, arguments: tuple[str, ...], variables: Mapping[str, str], stdin: bytes
    ) -> subprocess.CompletedProcess[bytes]:
        from pawl.store.versions.git_command import IsolatedGit  # Slow to import.

        if not shutil.which("git"):
            raise NotReady("There is no `git` on PATH. Install git 2.32 or later.")
        fixed = {"GIT_DIR": str(self.directory), "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        command = [*(word for setting in _OVERRIDES for word in ("-c", setting)), *arguments]
        git = IsolatedGit(Path(variables.get("GIT_WORK_TREE", "/")))
        try:
            return git.run(command, {**inherited(), **fixed, **variables}, stdin, TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise NotReady(
                f"git {arguments[0]} did not end in {TIMEOUT_SECONDS} seconds. Check the connection, and try again."
            ) from None


def _said(done: subprocess.CompletedProcess[bytes]) -> str:
    words = " ".join(done.stderr.decode(errors="replace").split()) or f"status {done.returncode}"
    return f"{excerpt(words, 600).rstrip('.')}."
