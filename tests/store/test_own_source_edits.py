import os
import shutil

import pytest

from pawl.base.errors import BadInput, NotReady
from pawl.settings.policy import Policy
from pawl.store.changes.own_source import proposals
from pawl.store.changes.own_source.staging import Staging
from sandbox.files import remove_tree
from tests.support.forge import git, source_checkout
from tests.support.samples import edit


@pytest.fixture
def checkout(tmp_path):
    return source_checkout(tmp_path / "checkout")


@pytest.fixture
def copy(checkout, tmp_path):
    return shutil.copytree(checkout, tmp_path / "copy", symlinks=True)


@pytest.fixture
def policy(checkout):
    return Policy(own_source={"checkout": checkout, "paths": ["**"]})


def test_the_source_is_closed_by_default(store, copy):
    with pytest.raises(BadInput, match="closed to proposals"):
        proposals.request(store, Policy(), "Improve.", copy)
    assert not store.changes.all()


def test_the_commit_holds_the_edits_exactly_and_can_be_made_again(store, policy, checkout, copy):
    (copy / "app/old.py").unlink()
    edits = {"check": "#!/bin/sh\r\n", "app/old.py/new.py": "é = 1"}
    edit(copy, {**edits, "app/run.log": "Ignored.", "app/build/a.py": "", "__pycache__/a.pyc": ""})
    change = proposals.request(store, policy, "", copy)
    commit, base = proposals.commit(store, policy, change), git(checkout, "rev-parse", "HEAD")

    staging = Staging(store.home.staging)
    listed = git(staging.directory, "diff", "--no-renames", "--name-status", base, commit).split()
    assert listed == ["D", "app/old.py", "A", "app/old.py/new.py", "M", "check"]
    entries = staging.entries(commit)
    assert {path: staging.content(entries[path]).decode() for path in edits} == edits
    assert entries["check"].mode == "100755"

    git(checkout, "commit", "--quiet", "--allow-empty", "--message=Later")
    remove_tree(staging.directory)
    assert proposals.commit(store, policy, change) == commit


def test_only_plain_text_files_can_be_proposed_whatever_the_policy_opens(store, policy, copy):
    edit(copy, {".gitattributes": "* filter=x", ".gitignore": "*", "app/.git/config": "", ":(top)a b": ""})
    edit(copy, {"app/big.py": "#" * 300_000, "app/link.py": None, "app/logo.png": None, "app/nul.py": "\0"})
    (copy / "app/token").symlink_to(store.home.owner_token)
    (copy / "app/old.py").unlink()
    os.mkfifo(copy / "app/old.py")  # Opening it would never return.

    before, after = store.changes.proposal(proposals.request(store, policy, "", copy))
    assert not before and not after.files
    assert after.refused.keys() == {
        *(".gitattributes", ".gitignore", "app/.git", ":(top)a b", "app/big.py"),
        *("app/link.py", "app/logo.png", "app/nul.py", "app/token", "app/old.py"),
    }
    assert proposals.denial(policy, before, after).startswith("Denied without being run")


def test_no_hook_filter_or_attribute_acts_on_a_proposal(store, policy, checkout, copy, tmp_path, monkeypatch):
    edit(checkout, {".gitattributes": "*.py filter=mark eol=crlf\n"})
    git(checkout, "add", ".")
    git(checkout, "commit", "--quiet", "--message=Attributes")
    mark = edit(tmp_path / "hooks", {"reference-transaction": f"#!/bin/sh\ntouch {tmp_path}/ran\n"})
    program = mark / "reference-transaction"
    program.chmod(0o755)
    config = (
        f'[core]\nhooksPath={mark}\nfsmonitor={program}\n[filter "mark"]\nclean={program}\nsmudge={program}\n'
    )
    edit(tmp_path, {".gitconfig": config})
    monkeypatch.setenv("HOME", str(tmp_path))
    edit(copy, {".git/config": config, ".gitattributes": "*.py filter=mark eol=crlf\n", "gate.py": "A = 1\n"})

    commit = proposals.commit(store, policy, proposals.request(store, policy, "", copy))
    Staging(store.home.staging).copy(commit, tmp_path / "out")
    assert (tmp_path / "out/gate.py").read_bytes() == b"A = 1\n"
    assert not (tmp_path / "ran").exists()


def test_a_wrong_directory_or_checkout_starts_no_change(store, policy, tmp_path):
    other = edit(tmp_path / "other", {"notes.md": ""})
    with pytest.raises(BadInput, match="lacks most of the files"):
        proposals.request(store, policy, "", other)
    with pytest.raises(BadInput, match="Cannot read"):
        proposals.request(store, policy, "", tmp_path / "missing")
    with pytest.raises(NotReady, match=r"policy\.own_source\.checkout"):
        proposals.request(store, Policy(own_source={"checkout": other, "paths": ["**"]}), "Improve.")
    assert not store.changes.all()
