import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from pawl.admin.gc.collection import collect
from pawl.base.errors import BadInput
from pawl.store.workspace import restore_points, snapshot_budget
from pawl.store.workspace.restore_points import RestorePoints
from pawl.store.workspace.snapshot_file import SnapshotFile
from pawl.store.workspace.snapshots import Snapshots
from sandbox import states
from sandbox.files import remove_tree, walk
from tests.sandbox.test_files import nest
from tests.store.test_snapshots import fill, state

COMMANDS = [
    "mkdir -p a/b/c d; echo 1 > a/b/c/f; echo 2 > a/g; echo 3 > top; ln -s a link",
    "echo X > top",
    "mv a/b d/moved",
    "echo more >> d/moved/c/f",
    "chmod 700 d; chmod 755 a/g",
    "mv a e; mkdir a; echo new > a/g; echo old >> e/g",
    "ln top d/twin",
    "echo through the twin >> d/twin",
    "rm d/twin",
    "ln e/g brief; echo through a link that goes >> brief; rm brief",
    "ln e/g brief; echo through a link that moves >> brief; mv brief d/brief; rm d/brief",
    "ln e/g d/twin; echo through a new link >> d/twin",
    "rm -r d; echo a file now > d",
    "rm d top; mkdir d top; touch d/empty \"$(printf 'caf\\351')\"",
    "python3 -c \"import mmap; f = open('a/g', 'r+b'); mmap.mmap(f.fileno(), 0)[:1] = b'N'\"",
    "mv e ../outside; echo gone >> ../outside/g",
    "mv ../outside back; echo here >> back/g",
    "rm -r ./*",
]


@pytest.fixture
def work(store):
    return store.workspaces.live()


@pytest.fixture
def points(work):
    return RestorePoints(work, None)


@pytest.fixture
def settled(monkeypatch):
    """As if every file were older than the disk's clock is coarse."""
    monkeypatch.setattr(states, "_SETTLED_NS", 0)


def stored(work):
    return SnapshotFile.beside(work).stat().st_size


@pytest.mark.parametrize("watched", [True, False])
def test_whatever_a_command_did_the_files_before_it_come_back(points, work, monkeypatch, watched):
    if not watched:
        monkeypatch.setattr("sandbox.watcher._LOCAL_DISKS", set())
    before = []
    for number, command in enumerate(COMMANDS):
        points.keep("main", f"turn-{number}")
        before.append(state(work))
        subprocess.run(["sh", "-ec", command], cwd=work, check=True)
    for number in (*range(0, len(COMMANDS), 2), *range(1, len(COMMANDS), 2)):
        points.rewind(f"turn-{number}")
        assert state(work) == before[number], COMMANDS[number - 1]


def write_at_the_bottom(tree, content):
    with closing(walk(tree, 0)) as entries:
        folder, _, _ = next(entries)
        with open("deep/file", "wb", opener=lambda name, flags: os.open(name, flags, dir_fd=folder)) as file:
            file.write(content)


def depth_and_contents(tree):
    depth, contents = 0, []
    for folder, name, _ in walk(tree, 0):
        if name == "file":
            with os.fdopen(os.open(name, os.O_RDONLY, dir_fd=folder), "rb") as file:
                contents.append(file.read())
        depth += name == "deep"
    return depth, contents


@pytest.mark.slow
def test_a_file_deeper_than_any_path_comes_back_and_is_copied(points, work, tmp_path):
    (copied := tmp_path / "copied").mkdir()
    try:
        nest(work, states.MAX_DEPTH)
        points.keep("main", "writes")
        write_at_the_bottom(work, b"precious")
        points.keep("main", "deletes")
        remove_tree(work / "deep")
        points.keep("main", "finds nothing")

        points.rewind("deletes")
        states.copy(work, copied)
        assert depth_and_contents(work) == depth_and_contents(copied) == (states.MAX_DEPTH, [b"precious"])
        points.rewind("finds nothing")
        assert not (work / "deep").exists()
    finally:  # pytest's own clean-up recurses.
        remove_tree(work / "deep")
        remove_tree(copied)


def test_no_command_runs_while_a_folder_is_too_deep_to_save(points, work, monkeypatch):
    monkeypatch.setattr(states, "MAX_DEPTH", 5)
    points.keep("main", "nests")
    nest(work, 6)
    for _ in range(2):
        with pytest.raises(BadInput, match="'deep' is nested"):
            points.keep("main", "refused")
    remove_tree(work / "deep")
    points.keep("main", "runs")
    assert [each.turn for each in points.all()] == ["nests", "runs"]


def test_a_point_looks_only_at_what_has_changed(points, work, monkeypatch, settled):
    for number in range(200):
        (folder := work / str(number % 5)).mkdir(exist_ok=True)
        (folder / str(number)).write_text(str(number))
    points.keep("main", "first")
    (work / "3/8").write_text("changed")
    looked, read, lstat, chunks = [], [], os.lstat, states._chunks
    monkeypatch.setattr(os, "lstat", lambda name, **more: looked.append(name) or lstat(name, **more))
    monkeypatch.setattr(states, "_chunks", lambda file, size: read.append(size) or chunks(file, size))
    points.keep("main", "second")
    assert {name for name in looked if str(name).isdigit()} == {"3", "8"}
    restore_points._watcher.cache_clear()  # A new worker.
    points.keep("main", "third")
    assert read == [len("changed")]


def test_what_a_turn_made_and_then_destroyed_is_in_a_later_step(points, work):
    points.keep("main", "turn")
    points.keep("main", "turn")
    (work / "upload").write_text("whole")
    points.keep("main", "turn")
    (work / "upload").unlink()
    assert [each.step for each in points.all()] == [1, 2]
    points.rewind("turn", step=2)
    assert (work / "upload").read_text() == "whole"
    points.rewind("turn")
    assert state(work) == {}


def test_bulk_stays_within_bounds_and_pushes_out_neither_a_small_file_nor_the_owners(
    points, work, monkeypatch
):
    monkeypatch.setattr(snapshot_budget, "PAST_BYTES", 1_000_000)
    (work / "owner's").write_bytes(owners := os.urandom(2_000_000))
    Snapshots(work, None).take()
    (work / "owner's").unlink()
    (work / "budget.csv").write_text("rent,900")
    points.keep("main", "tidy")
    (work / "budget.csv").unlink()
    for number in range(30):
        (work / "bulk").write_bytes(os.urandom(500_000))
        points.keep("main", f"bulk-{number}")
    assert stored(work) < 6_000_000
    with pytest.raises(BadInput, match="No restore point is kept"):
        points.rewind("bulk-3", started=datetime.now(UTC))
    points.rewind("bulk-28")
    points.rewind("tidy")
    assert [path.name for path in work.iterdir()] == ["budget.csv"]
    points.snapshots.rewind(1)
    assert (work / "owner's").read_bytes() == owners


def test_a_turn_that_overwrites_more_than_the_budget_can_be_undone_later(points, work, monkeypatch):
    monkeypatch.setattr(snapshot_budget, "PAST_BYTES", 100_000)
    (work / "film").write_bytes(film := os.urandom(3_000_000))
    for _ in range(4):
        points.keep("main", "harm")
        (work / "film").write_bytes(os.urandom(3_000_000))
    points.keep("main", "next")
    points.rewind("harm")
    assert (work / "film").read_bytes() == film


def test_with_no_room_for_a_point_the_command_is_refused_and_the_next_point_is_whole(
    points, work, monkeypatch
):
    points.keep("main", "first")
    (work / "large").write_bytes(os.urandom(11_000_000))
    before, usage = state(work), shutil.disk_usage(work)
    with monkeypatch.context() as patch, pytest.raises(BadInput, match="no room"):
        patch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=0))
        points.keep("main", "second")
    points.keep("main", "third")
    (work / "large").unlink()
    points.rewind("third")
    assert state(work) == before


def test_a_damaged_file_is_set_aside_and_no_earlier_turn_is_taken_for_a_later_one(points, work):
    began = datetime.now(UTC)
    points.keep("main", "first")
    fill(work)
    before = state(work)
    SnapshotFile.beside(work).write_bytes(b"damage" * 1000)
    points.keep("main", "second")
    (work / "run").unlink()
    with pytest.raises(BadInput, match="No restore point is kept"):
        points.rewind("first", started=began)
    points.rewind("second")
    assert state(work) == before


def test_a_forgotten_conversation_leaves_no_byte_and_the_others_keep_their_points(store, points, work):
    (work / "kept").write_text("as it was")
    points.keep("other", "earlier")
    (work / "uploads").mkdir()
    (work / "uploads/scan").write_text("PRIVATE scan")
    (work / "uploads-not").write_text("another's")
    points.keep("other", "between")
    (work / "draft").write_text("PRIVATE draft")
    points.keep("my talk", "turn")
    Snapshots(work, None, as_agent=True).take("PRIVATE label", call="my talk turn:0:tool:1")
    (work / "draft").unlink()
    shutil.rmtree(work / "uploads")
    assert points.forget(["my talk"], ["uploads"])
    assert b"PRIVATE" not in SnapshotFile.beside(work).read_bytes()
    assert ([each.turn for each in points.all()], points.snapshots.all()) == (["earlier", "between"], [])
    points.rewind("between")
    assert sorted(path.name for path in work.iterdir()) == ["kept", "uploads-not"]


def test_gc_frees_old_points_and_no_snapshot(store, settings, points, work):
    points.snapshots.take()
    (work / "old").write_bytes(os.urandom(1_000_000))
    began = datetime.now(UTC)
    points.keep("main", "old")
    (work / "old").unlink()
    points.keep("main", "next")
    assert collect(store, settings)["restore_points"] == (0, 0)
    assert collect(store, settings, now=began + timedelta(days=31))["restore_points"].bytes >= 1_000_000
    assert (stored(work) < 100_000, points.all(), len(points.snapshots.all())) == (True, [], 1)
    with pytest.raises(BadInput, match="No restore point is kept"):
        points.rewind("old", started=began)


def test_a_point_from_a_hostile_backup_cannot_name_a_file_outside(points, work):
    (work / "file").touch()
    points.keep("main", "turn")
    (work / "file").unlink()
    points.keep("main", "next")
    with closing(sqlite3.connect(SnapshotFile.beside(work))) as connection, connection:
        connection.execute("UPDATE versions SET name = ?", (b"../escaped",))
    with pytest.raises(BadInput, match="outside its folder"):
        points.rewind("turn")
    assert not (work.parent / "escaped").exists()
