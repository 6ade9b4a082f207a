"""Asking for a tool or a skill to be installed or removed. Like any edit, it is a change."""

from collections.abc import Mapping

from pawl.base.encoding import canonical, digest
from pawl.base.errors import BadInput
from pawl.base.trees import Snapshot, Tree, check_tree
from pawl.store.changes.change import Change
from pawl.store.changes.examples import Installation, Kind
from pawl.store.changes.states import OPEN
from pawl.store.store import Store

MAX_EXAMPLES = 10
MAX_EXAMPLE_CHARS = 4000


def files_of(tree: Tree, kind: Kind, name: str) -> dict[str, str]:
    """The files of a tool or a skill, by their paths in the harness."""
    if kind == "tool":
        return {path: text for path, text in tree.items() if path == f"tools/{name}.py"}
    return {path: text for path, text in tree.items() if path.startswith(f"skills/{name}/")}


def revision(files: Tree) -> str:
    """A short digest of the files. Giving it back proves that these exact files were shown."""
    return digest(canonical(files))[:8]


def request(
    store: Store,
    installation: Installation,
    files: Mapping[str, str],
    *,
    by_owner: bool,
    source: str | None = None,
) -> Change:
    """Propose `files` in place of all that the tool or skill has now. The same request again is the same change."""
    _check_examples(installation)
    with store.db.transaction():
        origin = store.versions.tree(store.incumbent())
        present = files_of(origin, installation.kind, installation.name)
        if files == present:
            raise BadInput(
                f"The {installation.kind} {installation.name} is installed already, exactly so. Nothing was changed."
            )
        edited = {path: text for path, text in origin.items() if path not in present} | dict(files)
        check_tree(edited)
        for rival in store.changes.all(*OPEN):
            theirs = rival.installation
            if theirs and (theirs.goal, rival.is_owner_install) == (installation.goal, by_owner):
                proposed = files_of(store.changes.proposal(rival)[1].files, theirs.kind, theirs.name)
                if (proposed, theirs.examples) == (files, installation.examples):
                    return rival
                if by_owner:  # Or the owner could confirm the draft that they have just had mended.
                    store.changes.conclude(rival.id, "cancelled", "A newer request took its place.")
        change = (
            store.changes.request("owner", installation.goal, claim="requested")
            if by_owner
            else store.changes.request("agent", installation.goal)
        )
        reason = "Starting." if by_owner else change.reason
        store.changes.advance(change.id, installation=installation, reason=reason)
        return store.changes.propose(change.id, origin, Snapshot(files=edited), source)


def _check_examples(installation: Installation) -> None:
    examples = installation.examples
    if len(examples) > MAX_EXAMPLES or any(
        len(each.model_dump_json()) > MAX_EXAMPLE_CHARS for each in examples
    ):
        raise BadInput(
            f"Give at most {MAX_EXAMPLES} examples, of at most {MAX_EXAMPLE_CHARS:,} characters each."
        )
    if any(isinstance(each.input, str) and not each.input.strip() for each in examples):
        raise BadInput("An example's message is empty. Give some text.")
