"""Stores a proposed edit of Pawl's own source, checks it against the policy, and commits it.

The record holds the base's hash and the edited files, so the staging clone can be made anew from the checkout.
"""

from pathlib import Path

from pawl.base.errors import BadInput
from pawl.base.trees import Snapshot, Tree, changed_paths, describe
from pawl.base.wording import listed
from pawl.settings.own_source import OwnSourcePolicy
from pawl.settings.policy import Policy
from pawl.store.changes.change import Change, Staged
from pawl.store.changes.own_source.edits import read_edits
from pawl.store.changes.own_source.staging import Staging
from pawl.store.conversations.turns import check_text
from pawl.store.store import Store


def terms(policy: Policy) -> OwnSourcePolicy:
    if policy.own_source is None:
        raise BadInput(
            "Pawl's own source is closed to proposals. To open it, set `checkout` and `paths` under "
            "[policy.own_source] in pawl.toml, and run `pawl up`. See docs/operations.md."
        )
    return policy.own_source


def request(store: Store, policy: Policy, goal: str, directory: Path | None = None) -> Change:
    """Ask for a change to the checkout's present commit. With `directory`, its files are the proposal."""
    checkout = terms(policy).checkout
    if goal or directory is None:
        check_text(goal, "goal")
    staging = Staging(store.home.staging)
    base = staging.fetch_base(checkout)
    edits = read_edits(staging, base, directory) if directory else None
    if edits and len(edits[0].keys() - edits[1].files.keys()) * 2 > len(staging.entries(base)):
        raise BadInput(
            f"{directory} lacks most of the files in {checkout}. Name an edited copy of all of it."
        )
    with store.db.transaction():
        change = store.changes.advance(store.changes.request("owner", goal).id, own_source=Staged(base=base))
        if directory and edits:
            change = store.changes.propose(change.id, *edits, source=str(directory.resolve()))
    return change


def staging_for(store: Store, policy: Policy, change: Change) -> tuple[Staging, Staged]:
    """The staging clone, with the change's base in it."""
    if (staged := change.own_source) is None:
        raise BadInput(f"{change.id} is a change to the harness. Start it again with `pawl improve`.")
    staging = Staging(store.home.staging)
    if staging.commit_at(staged.base) is None:
        staging.fetch_base(terms(policy).checkout, staged.base)
    return staging, staged


def denial(policy: Policy, before: Tree, after: Snapshot) -> str | None:
    found = [path for path in changed_paths(before, after.files) if not policy.opens_source(path)]
    found += [f"{path} ({why})" for path, why in after.refused.items()]
    if not found:
        return None
    return f"Denied without being run: `policy.own_source` does not open {listed(found, 5)}. Leave that out."


def commit(store: Store, policy: Policy, change: Change) -> str:
    """Commit the proposal, always with the same hash. The message omits the goal, which a forge could act on."""
    staging, staged = staging_for(store, policy, change)
    before, after = store.changes.proposal(change)
    edits = {path: after.files.get(path) for path in changed_paths(before, after.files)}
    message = f"{describe(before, after.files)}\n\n{change.id}"
    return staging.commit(staged.base, edits, message, change.requested_at)
