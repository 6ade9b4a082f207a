import os
import sqlite3
from contextlib import closing

import pytest

from sandbox.files import remove_tree
from substrate import snapshots as limits
from substrate.errors import BadInput
from substrate.snapshot_file import SnapshotFile
from substrate.snapshots import Snapshots
from substrate.verify import verify


@pytest.fixture
def work(tmp_path):
    (folder := tmp_path / "work").mkdir()
    return folder


@pytest.fixture
def snapshots(work):
    return Snapshots(work, None)


def state(folder):
    def content(path):
        return path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()

    return {path: (path.lstat().st_mode, content(path)) for path in folder.rglob("*")}


def fill(work):
    (work / "src/empty").mkdir(parents=True)
    (work / "src/big").write_bytes(os.urandom(1_500_000))
    (work / "run").write_text("one")
    (work / "run").chmod(0o755)
    (work / "naïve\n.txt").touch(mode=0o400)
    (work / "link").symlink_to("nowhere")
    (work / "src").chmod(0o555)


def test_a_rewind_restores_everything_can_be_undone_and_keeps_the_record(store, tmp_path):
    work, outside = store.workspaces.live(), tmp_path / "outside"
    snapshots = Snapshots(store.home.workspace, store.record)
    fill(work)
    before, first = state(work), snapshots.take("good")
    outside.mkdir()
    remove_tree(work / "src")
    (work / "src").symlink_to(outside)
    (work / "run").chmod(0o644)
    (work / "link").unlink()
    (work / "link/deep").mkdir(parents=True)
    (work / "new").write_text("new")
    after = state(work)

    saved = snapshots.rewind(first.number)
    assert (state(work), state(outside)) == (before, {})
    snapshots.rewind(saved.number)
    assert state(work) == after
    kinds = [event.payload.kind for event in store.record.read("workspace")]
    assert kinds == ["snapshot_taken", *["snapshot_taken", "workspace_rewound"] * 2]
    assert verify(store.db).problems == []


def test_a_repeated_call_does_nothing_more(snapshots, work):
    assert snapshots.take(call="a") == snapshots.take(call="a")
    saved = snapshots.rewind(1, call="b")
    (work / "later").touch()
    assert snapshots.rewind(1, call="b").number == saved.number
    assert (work / "later").exists()


def test_a_rewind_that_a_crash_cut_off_is_finished_and_loses_nothing(snapshots, work, monkeypatch):
    fill(work)
    before = state(work)
    snapshots.take()
    remove_tree(work)
    work.mkdir()
    (work / "draft").write_text("unsaved")
    after = state(work)

    def crash(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "fchmod", crash)
        snapshots.rewind(1)
    assert state(work) not in (before, after)
    (work / "added since").touch()
    midway = state(work)
    snapshots.recover()
    assert state(work) == before
    for number, files in ((2, after), (3, midway)):
        snapshots.rewind(number)
        assert state(work) == files


def test_equal_content_is_stored_once_and_the_oldest_snapshots_go(snapshots, work, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ASKED_FOR", 3)
    monkeypatch.setattr(limits, "MAX_BEFORE_REWINDS", 1)
    (work / "same").write_bytes(os.urandom(100_000))
    for _ in range(4):
        (work / "changing").write_bytes(os.urandom(10_000))
        snapshots.take()
    snapshots.rewind(2)
    snapshots.rewind(2)
    assert [each.number for each in snapshots.all()] == [2, 3, 4, 6]
    with SnapshotFile.locked(work.with_suffix(".snapshots")) as file:
        assert 130_000 < file.size() < 135_000
    monkeypatch.setattr(limits, "MAX_STORED_BYTES", 1)
    snapshots.rewind(3)
    assert [each.number for each in snapshots.all()] == [3, 7]


def test_a_rewind_that_cannot_be_done_safely_touches_nothing(snapshots, work):
    (work / "file").write_text("old")
    snapshots.take()
    (work / "file").write_text("new")
    with pytest.raises(BadInput, match="Those kept are: 1"):
        snapshots.rewind(9)
    with (work / "sparse").open("wb") as file:
        file.truncate(limits.MAX_WORKSPACE_BYTES)
    with pytest.raises(BadInput, match="more than 1,000,000,000 bytes"):
        snapshots.rewind(1)
    (work / "sparse").unlink()
    with closing(sqlite3.connect(work.with_suffix(".snapshots"))) as connection, connection:
        connection.execute("UPDATE blobs SET content = ? WHERE content = ?", (b"bad", b"old"))
    with pytest.raises(BadInput, match="damaged"):
        snapshots.rewind(1)
    assert ((work / "file").read_text(), len(snapshots.all())) == ("new", 1)
