"""`pawl export`: a change as a git branch with its certificate, and as a pull request."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from evals.cases import suites
from evals.cases.leak_check import quotes_cases
from pawl.admin.export.description import describe, quotes_rules, title
from pawl.admin.export.remote import PullRequests, Remote
from pawl.base.encoding import canonical, digest
from pawl.base.errors import BadInput
from pawl.base.trees import Tree
from pawl.settings.export import Destination
from pawl.settings.loading import Settings
from pawl.store.changes.change import Change
from pawl.store.changes.own_source import proposals
from pawl.store.record.events import ChangeExported
from pawl.store.store import Store
from pawl.store.versions.git_mirror import commit_of
from pawl.store.versions.repository import Branch, Repository, branch_name


@dataclass
class Export:
    id: str
    branch: str
    repository: str
    commit: str
    base: str
    description: str
    remote: str | None = None
    """Set once the remote holds the commit."""
    pull_request: str | None = None
    notes: list[str] = field(default_factory=list)


def export_change(store: Store, settings: Settings, change_id: str, *, local: bool = False) -> Export:
    """Make a change's branch and, unless `local`, publish it. Safe to repeat, also after a failure half way."""
    change = store.changes.get(change_id)
    repository, base, commit = _commits(store, settings, change)
    cases, rules = suites.every_case(store), store.rules.all()
    description = describe(change, base, commit, store.spend.change_usd(change.id), cases, rules)
    branch = Branch(name=branch_name(change.id), commit=commit, description=description)
    _put_branch(store, repository, change, branch)

    export = Export(change.id, branch.name, str(repository.directory), commit, base, description)
    section = "export.own_source" if change.own_source else "export"
    destination = settings.export.own_source if change.own_source else settings.export
    try:
        if local:
            pass
        elif destination.remote is None:
            export.notes.append(f"Nothing was pushed, as `{section}.remote` is not set.")
        elif any(quotes_cases(old, new, cases) for old, new in _edits_sent(store, change)):
            export.notes.append("Nothing was pushed, as its files or their history quote cases.")
        elif any(quotes_rules(old, new, rules) for old, new in _edits_sent(store, change)):
            export.notes.append("Nothing was pushed, as its files or their history quote one of your rules.")
        elif any(_holds_a_secret(store, new) for _, new in _edits_sent(store, change)):
            export.notes.append("Nothing was pushed, as its files or their history hold a secret.")
        else:
            _publish(export, title(change), Remote(repository, destination.remote, section), destination)
    finally:  # A push stays on the record even if the pull request then fails.
        _record(store, export)
    return export


def _edits_sent(store: Store, change: Change) -> Iterator[tuple[Tree, Tree]]:
    """Every edit that a push would send, earlier versions' too: a case may have been added since their scan."""
    if change.candidate is None:
        origin, edited = store.changes.proposal(change)
        yield origin, edited.files
        return
    for version, parent in itertools.pairwise(store.versions.lineage(change.candidate)):
        yield store.versions.tree(parent), store.versions.tree(version)


def _holds_a_secret(store: Store, tree: Tree) -> bool:
    hidden = store.vault.hidden()
    return any(hidden.scrub(text) != text for text in tree.values())


def _commits(store: Store, settings: Settings, change: Change) -> tuple[Repository, str, str]:
    """The repository, rebuilt if it was lost, then the commit that the change was built on and its own."""
    if change.state == "running":
        raise BadInput(f"{change.id} is still running. Export it once it has ended or waits for you.")
    if staged := change.own_source:
        if change.state != "inconclusive":
            raise BadInput(
                f"{change.id} is {change.state}, and only a verified change to Pawl's own source becomes a "
                f"branch. `pawl show {change.id}` says why."
            )
        commit = proposals.commit(store, settings.policy, change)
        return Repository(store.home.staging), staged.base, commit
    if not (change.base and change.candidate):
        raise BadInput(
            f"{change.id} was {change.state} before it had a candidate, so there is no commit to export. "
            f"`pawl show {change.id}` says why."
        )
    store.sync_git()
    mirror = Repository(store.home.repository)
    return mirror, commit_of(mirror, change.base), commit_of(mirror, change.candidate)


def _put_branch(store: Store, repository: Repository, change: Change, branch: Branch) -> None:
    # A change that is carried over to a newer version gets another candidate, and its branch follows.
    earlier = store.versions.branch(branch.name)
    if not repository.put_branch(
        branch, replacing=commit_of(repository, earlier.commit) if earlier else None
    ):
        raise BadInput(
            f"The branch {branch.name} in {repository.directory} holds other work, and was left alone. "
            "Rename it with `git branch -m`, and export again."
        )
    if not change.own_source:
        store.versions.keep_branch(branch.model_copy(update={"commit": change.candidate}))


def _publish(export: Export, heading: str, remote: Remote, destination: Destination) -> None:
    url, base = destination.pulls_url, destination.base
    pushed = remote.publish(export.branch, export.commit, base, export.base, for_review=url is not None)
    export.remote = remote.address
    export.notes += pushed.notes
    if url is None:
        export.notes.append(
            "No pull request was opened, as the remote is not a known forge. "
            f"If it has GitHub's API, set `{remote.section}.api`."
        )
    elif destination.token is None:
        export.notes.append(f"No pull request was opened. Set `{remote.section}.token`, and export again.")
    else:
        pulls = PullRequests(url, destination.token, remote.section)
        export.pull_request = pulls.find(export.branch, export.commit)
        if not (export.pull_request or pushed.merged):
            export.pull_request = pulls.open(export.branch, export.commit, base, heading, export.description)


def _record(store: Store, export: Export) -> None:
    with store.db.transaction():
        event = ChangeExported(
            branch=export.branch,
            commit=export.commit,
            description=store.artifacts.put(export.description.encode()),
            remote=export.remote,
            pull_request=export.pull_request,
        )
        store.record.append(export.id, event, key=f"export:{digest(canonical(event.model_dump()))}")
        store.record.anchor(export.id)
