import json
import os
import sqlite3
from contextlib import closing

import pytest

from pawl.base.encoding import digest
from pawl.base.errors import BadInput
from pawl.store.record.verify import verify
from pawl.store.workspace import snapshot_budget
from pawl.store.workspace.snapshot_file import SnapshotFile
from pawl.store.workspace.snapshots import Snapshots
from sandbox.files import remove_tree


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


def test_the_agent_pushes_out_only_its_own_and_equal_content_is_stored_once(snapshots, work, monkeypatch):
    monkeypatch.setattr(snapshot_budget, "MAX_AGENTS", 2)
    monkeypatch.setattr(snapshot_budget, "MAX_BEFORE_REWINDS", 1)
    (work / "same").write_bytes(os.urandom(1_000_000))
    agents = Snapshots(work, None, as_agent=True)
    for each in (snapshots, agents):
        for _ in range(4):
            (work / "changing").write_bytes(os.urandom(100_000))
            each.take()
        each.rewind(2)
        each.rewind(2)
    assert [each.number for each in snapshots.all()] == [1, 2, 3, 4, 6, 9, 10, 12]
    assert 1_600_000 < SnapshotFile.beside(work).stat().st_size < 1_700_000
    monkeypatch.setattr(snapshot_budget, "PAST_BYTES", 0)
    for _ in range(2):
        (work / "same").write_bytes(os.urandom(1_000_000))
        agents.take()
    assert [each.number for each in snapshots.all() if not each.is_agents] == [1, 2, 3, 4, 6]


def test_no_size_or_depth_of_the_workspace_keeps_it_from_being_rewound(snapshots, work):
    (work / "file").write_text("old")
    os.utime(work / "file", (1e9, 1e9))
    before = state(work)
    snapshots.take()
    (work / "file").write_text("new")
    work.joinpath(*"d" * 150).mkdir(parents=True)
    os.mkfifo(work / "pipe")
    with (work / "large").open("wb") as file:
        file.seek(5_000_000_000)
        file.write(b"end")
    saved = snapshots.rewind(1)
    assert (state(work), (work / "file").stat().st_mtime) == (before, 1e9)
    snapshots.rewind(saved.number)
    with (work / "large").open("rb") as file:
        file.seek(4_999_999_999)
        assert file.read() == b"\0end"


def test_the_snapshots_of_the_first_release_still_rewind(snapshots, work):
    with closing(sqlite3.connect(SnapshotFile.beside(work))) as connection, connection:
        connection.execute("CREATE TABLE blobs (key TEXT PRIMARY KEY, content BLOB NOT NULL)")
        connection.execute("CREATE TABLE snapshots (number INTEGER PRIMARY KEY, body TEXT NOT NULL)")

        def put(content):
            data = content if isinstance(content, bytes) else json.dumps(content).encode()
            connection.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (digest(data), data))
            return digest(data)

        note = {"note": ["file", 0o600, [put(b"hello")]]}
        trees = [put({"in": ["folder", 0o700, [put(note)]]}), "damaged", put(note)]
        for number, tree in enumerate(trees, 1):
            body = {"number": number, "at": "2026-01-01T00:00:00Z", "label": "", "state": tree, "files": 1}
            body |= {"size": 5, "call": None, "before_rewind_to": None, "rewinding": False}
            connection.execute("INSERT INTO snapshots VALUES (?, ?)", (number, json.dumps(body)))
    snapshots.rewind(1)
    assert state(work) == {work / "in": (0o40700, False), work / "in/note": (0o100600, b"hello")}
    snapshots.rewind(3)
    assert state(work) == {work / "note": (0o100600, b"hello")}


def test_a_rewind_that_cannot_be_done_safely_touches_nothing(snapshots, work):
    (work / "file").write_text("old")
    snapshots.take()
    (work / "file").write_text("new")
    with pytest.raises(BadInput, match="Those kept are: 1"):
        snapshots.rewind(9)
    with closing(sqlite3.connect(work.with_suffix(".snapshots"))) as connection, connection:
        connection.execute("UPDATE blobs SET content = ? WHERE content = ?", (b"bad", b"old"))
    with pytest.raises(BadInput, match="damaged"):
        snapshots.rewind(1)
    assert ((work / "file").read_text(), len(snapshots.all())) == ("new", 1)
