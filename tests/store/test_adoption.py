import errno
import shutil
import subprocess
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from pawl.base.errors import BadInput
from pawl.base.trees import changed_paths, read_directory
from pawl.store.changes import adoption, rollback
from pawl.store.record.events import PauseSet
from pawl.store.record.verify import verify
from pawl.store.versions import exports
from tests.support.live import adopted, proved, states
from tests.support.samples import edit, submit
from workers.worker import MirrorKeeper


def git(store, *arguments):
    return subprocess.run(
        ["git", "-C", store.home.repository, *arguments], capture_output=True, text=True, check=True
    ).stdout


def test_of_two_changes_on_one_base_only_the_first_is_adopted(store):
    first, second = proved(store, "a"), proved(store, "b")
    for change in (first, second, first):
        adoption.adopt(store, change.id)
    assert (states(store), store.incumbent()) == (["adopted", "running"], first.candidate)


@pytest.mark.parametrize(
    ("tier", "verdict"), [("low", None), ("low", "worse"), ("medium", "better"), ("high", "better")]
)
def test_a_change_that_is_not_cleared_is_not_adopted(store, tier, verdict):
    change = proved(store, "a", tier, verdict)
    assert (adoption.adopt(store, change.id).state, store.incumbent()) == ("running", change.base)


def test_a_cancelled_change_is_not_adopted(store):
    change = store.changes.conclude(proved(store, "a").id, "cancelled", "Cancelled.")
    assert (adoption.adopt(store, change.id).state, store.incumbent()) == ("cancelled", change.base)


def test_an_approval_needs_the_owners_token_and_holds_for_one_candidate(store):
    change = store.changes.advance(proved(store, "a", "high").id, state="awaiting_approval")
    with pytest.raises(BadInput, match="owner's token"):
        adoption.approve(store, change.id, "a guess")
    assert adoption.is_approved(adoption.approve(store, change.id, store.home.owner_token.read_text()))
    assert not adoption.is_approved(store.changes.advance(change.id, candidate=proved(store, "b").candidate))


def test_an_approval_of_another_hash_is_refused(store):
    change, other = proved(store, "a", "high"), proved(store, "b")
    with pytest.raises(BadInput, match="Nothing was approved"):
        adoption.approve(store, change.id, store.home.read_owner_token(), other.candidate[:12])
    adoption.approve(store, change.id, store.home.read_owner_token(), change.candidate[:12])
    assert adoption.adopt(store, change.id).state == "adopted"


def test_an_approval_expires(store, monkeypatch):
    monkeypatch.setattr(adoption, "APPROVAL_LASTS", timedelta(0))
    change = adoption.approve(store, proved(store, "a", "high").id, store.home.read_owner_token())
    assert adoption.adopt(store, change.id).state == "running"
    assert "expired" in adoption.why_ask(store, change)


def test_an_approval_is_used_once(store):
    change = adoption.approve(store, proved(store, "a", "high").id, store.home.read_owner_token())
    adoption.adopt(store, change.id)
    rollback.roll_back(store)
    assert not adoption.is_approved(adoption.adopt(store, change.id))
    with pytest.raises(BadInput, match="is rolled_back"):
        adoption.approve(store, change.id, store.home.read_owner_token())
    assert store.incumbent() == change.base


def test_nothing_is_approved_before_the_gate_or_adopted_in_a_pause(store):
    with pytest.raises(BadInput, match="passed the gate"):
        adoption.approve(store, proved(store, "a", verdict=None).id, store.home.read_owner_token())
    store.controls.order(PauseSet(paused=True))
    assert adopted(store, "b").state == "running"


def test_rolling_back_undoes_all_that_was_built_on_top_and_can_itself_be_undone(store):
    seed, first, second = store.incumbent(), adopted(store, "a"), adopted(store, "b")
    assert rollback.roll_back(store, seed[:8]).undone == [first.id, second.id]
    assert (store.incumbent(), states(store)) == (seed, ["rolled_back", "rolled_back"])
    assert [change.undone_with for change in store.changes.all()] == [None, first.id]
    rollback.roll_back(store, second.candidate)
    assert states(store) == ["adopted", "adopted"]
    assert rollback.roll_back(store).version == first.candidate
    assert verify(store.db).problems == []


def test_rollback_goes_only_to_a_formerly_adopted_version(store):
    never = proved(store, "a").candidate
    for version, cause in [(None, "nothing to roll back"), (never, "never adopted"), ("%%%%", "No version")]:
        with pytest.raises(BadInput, match=cause):
            rollback.roll_back(store, version)


@pytest.mark.parametrize("lost", ["", "objects"])
def test_the_git_repository_is_rebuilt_with_the_same_hashes(store, lost):
    seed, change = store.incumbent(), adopted(store, "a")
    shutil.rmtree(store.home.repository / lost)
    store.sync_git()
    assert git(store, "log", "--format=%H", "main").split() == [change.candidate, seed]
    assert git(store, "show", "main:agent.py") == store.versions.tree(seed)["agent.py"]
    git(store, "fsck", "--strict")


def test_a_damaged_git_repository_is_moved_aside_with_whatever_the_owner_kept_in_it(store):
    git(store, "branch", "mine")
    (store.home.repository / "refs/heads/main.lock").touch()
    change = adopted(store, "a")
    [aside] = store.home.path.glob("harness.git.damaged-*")
    assert ((aside / "refs/heads/mine").exists(), git(store, "rev-parse", "main").strip()) == (
        True,
        change.candidate,
    )


async def test_a_mirror_that_met_a_full_disk_stays_in_place_and_catches_up(store, monkeypatch):
    seed, keeper = store.incumbent(), MirrorKeeper(store)
    await keeper.catch_up()
    with monkeypatch.context() as full:
        full.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=0))
        full.setattr("gitdb.LooseObjectDB.store", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
        change = adopted(store, "a")
        await keeper.catch_up()
    assert not list(store.home.path.glob("harness.git.damaged-*"))
    assert git(store, "rev-parse", "main").strip() == seed

    await keeper.catch_up()

    assert git(store, "rev-parse", "main").strip() == change.candidate


def test_an_export_never_overwrites(store, tmp_path):
    edit(tmp_path / "mine", {"notes.txt": "Mine."})
    with pytest.raises(BadInput, match="not empty"):
        exports.export(store, tmp_path / "mine", store.incumbent())


def test_an_old_export_that_was_moved_is_still_read_against_its_own_version(store, tmp_path):
    exports.export(store, tmp_path / "old", store.incumbent())
    adopted(store, "a")
    change = submit(store, edit((tmp_path / "old").rename(tmp_path / "moved"), {"tools/b.py": ""}))
    origin, edited = store.changes.proposal(change)
    assert changed_paths(origin, edited.files) == ["tools/b.py"]


def test_an_export_of_a_rolled_back_version_proposes_all_that_was_undone(store, tmp_path):
    seed, _, last = store.incumbent(), adopted(store, "a"), adopted(store, "b")
    rollback.roll_back(store, seed)
    exports.export(store, tmp_path / "again", last.candidate)
    origin, edited = store.changes.proposal(submit(store, tmp_path / "again"))
    assert changed_paths(origin, edited.files) == ["tools/a.py", "tools/b.py"]


def test_a_directory_can_be_edited_on_after_its_adoption(store, tmp_path):
    exports.export(store, tmp_path / "edit", store.incumbent())
    first = submit(store, edit(tmp_path / "edit", {"tools/a.py": "one"}))
    as_adopted = read_directory(tmp_path / "edit").files
    store.changes.conclude(first.id, "adopted", "Adopted.")
    second = submit(store, edit(tmp_path / "edit", {"tools/a.py": "two"}))
    assert store.changes.proposal(second)[0] == as_adopted
