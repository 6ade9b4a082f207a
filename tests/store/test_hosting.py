"""Of the homes that share a record, one has the workspace."""

import contextlib
import shutil

import pytest

from pawl.base.errors import BadInput, NotReady
from pawl.base.home import Home
from pawl.store.record.signing import Signer
from pawl.store.store import Store

pytestmark = pytest.mark.parametrize("database", ["postgresql"])


@pytest.fixture
def other(store, tmp_path):
    with contextlib.closing((there := Store.open(Home(tmp_path / "other", store.home.database_url))).db):
        yield there


def test_another_home_gets_no_workspace_token_or_key_until_the_owner_claims_it(store, other, pawl):
    Store.create(other.home).db.close()
    with pytest.raises(NotReady, match="pawl claim-workspace"):
        other.workspaces.live()
    with pytest.raises(BadInput, match=r"secrets\.key"):
        other.vault.put("password", "hunter2-hunter2", ["tool:shell"])
    assert [path.name for path in other.home.path.iterdir()] == [other.home.database_note.name]

    pawl.home = other.home.path
    Signer(store).sign()
    assert f"verify in {store.home.path}" in pawl.run("verify", status=1).stdout
    assert "--yes" in pawl.error("claim-workspace")
    assert str(store.home.path) in pawl("claim-workspace", "--yes")["was_at"]
    assert other.workspaces.live().is_dir()
    with pytest.raises(NotReady, match=str(other.home.path)):
        store.workspaces.live()

    with pytest.raises(BadInput, match="not the owner's token"):
        store.check_owner(store.home.read_owner_token())
    pawl("sign", "--reset", "--yes")
    assert pawl("verify")["ok"]


def test_a_home_keeps_the_workspace_however_long_the_database_stores_nothing(store, monkeypatch):
    monkeypatch.setattr("pawl.store.workspace.hosting.KEPT_TOKENS", 3)
    for _ in range(5):
        with pytest.raises(OSError, match="full"), store.db.transaction():
            store.hosting.renew()
            raise OSError("The database's disk is full.")
    assert store.hosting.elsewhere() is None


@pytest.mark.parametrize("copy_runs_first", [True, False])
def test_of_a_home_and_its_copy_only_the_first_to_run_goes_on(store, other, copy_runs_first):
    shutil.copytree(store.home.path, other.home.path, symlinks=True, dirs_exist_ok=True)
    first, second = (other, store) if copy_runs_first else (store, other)
    first.hosting.renew()
    for use in (second.hosting.renew, second.workspaces.live):
        with pytest.raises(NotReady, match=str(first.home.path)):
            use()
    assert first.workspaces.live().is_dir()
