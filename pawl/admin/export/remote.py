"""Pushing a branch. Pawl only ever creates branches on a remote: it moves none and deletes none."""

from dataclasses import dataclass

from pawl.base.errors import BadInput
from pawl.store.versions.repository import Repository


@dataclass(frozen=True)
class Published:
    notes: list[str]
    merged: bool = False
    """The base branch holds the commit already, so there is nothing to review."""


@dataclass(frozen=True)
class Remote:
    repository: Repository
    address: str
    section: str
    """The name of its settings section, for error messages."""

    def publish(self, branch: str, commit: str, base: str, parent: str, *, for_review: bool) -> Published:
        """Push the branch. With `for_review`, nothing is pushed unless a pull request against `base` can follow."""
        heads, notes = self._heads(), []
        if not heads:
            # First, because a forge makes the first branch that it gets the default one.
            self._create(base, parent)
            notes.append(f"The remote was empty, so {base} was created at the change's base, {parent[:12]}.")
        elif base in heads and self._shares_history(self._fetched(base, heads[base]), commit):
            if self.repository.contains(heads[base], commit):
                return Published([f"The remote's {base} holds this commit already."], merged=True)
            if earlier := int(self.repository.text("rev-list", "--count", f"{heads[base]}..{parent}")):
                notes.append(
                    f"Earlier commits that the remote's {base} lacks are on the branch too: {earlier}."
                )
        elif for_review:
            fault = f"'s {base} shares no history with this change" if base in heads else f" has no {base}"
            raise BadInput(
                f"The remote{fault}, so nothing was pushed. Correct `{self.section}.base`, name an empty "
                f"repository, or make a base: git -C {self.repository.directory} push {self.address} "
                f"{parent[:12]}:refs/heads/NAME"
            )

        if branch not in heads:
            self._create(branch, commit)
        elif not self.repository.contains(self._fetched(branch, heads[branch]), commit):
            raise BadInput(
                f"The remote's {branch} holds other commits, and was left alone. "
                "Rename or delete it there, and export again."
            )
        return Published(notes)

    def _heads(self) -> dict[str, str]:
        listed = self.repository.transfer("ls-remote", "--heads", "--", self.address, remedy=self._remedy)
        pairs = (line.split("\t") for line in listed.splitlines())
        return {ref.removeprefix("refs/heads/"): commit for commit, ref in pairs}

    def _fetched(self, branch: str, tip: str) -> str:
        if self.repository.commit_at(tip) is None:
            self.repository.fetch(self.address, f"refs/heads/{branch}", remedy=self._remedy)
        return tip

    def _shares_history(self, one: str, other: str) -> bool:
        return self.repository.ask("merge-base", one, other) is not None

    def _create(self, branch: str, commit: str) -> None:
        options = ("--quiet", "--no-follow-tags", "--no-recurse-submodules")
        refspec = f"{commit}:refs/heads/{branch}"
        self.repository.transfer("push", *options, "--", self.address, refspec, remedy=self._remedy)

    @property
    def _remedy(self) -> str:
        return (
            f"Check `{self.section}.remote` and that git can push there without a prompt, then export again."
        )
