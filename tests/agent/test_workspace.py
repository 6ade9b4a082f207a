import codecs
import json
import os
import time
from pathlib import Path

import pytest

from pawl.agent.tools.builtin import workspace
from pawl.base.errors import BadInput
from pawl.store.access.mounts import Mounts
from pawl.store.conversations.people import SCHEDULER, Sender, guest
from tests.sandbox.support import REPOSITORY, Sleeper


@pytest.fixture
def notes(tmp_path):
    (folder := tmp_path / "my notes").mkdir()
    (folder / "a").write_text("private")
    return folder


async def test_edits_keep_every_byte_that_they_do_not_name(hands):
    cases = [
        (codecs.BOM_UTF8 + b"a\r\nb\r\nc", codecs.BOM_UTF8 + b"x\r\ny\r\nz\r\nc"),
        ("a\r\nb\r\n".encode("utf-16"), "x\r\ny\r\nz\r\n".encode("utf-16")),
        ("\ufeffa\nb".encode("utf-16-be"), "\ufeffx\ny\nz".encode("utf-16-be")),
        ("a\nb, Zoë\n".encode("utf-16-le"), "x\ny\nz, Zoë\n".encode("utf-16-le")),
        (b"caf\xe9\r\n\r\na\nb\r", b"caf\xe9\r\n\r\nx\ny\nz\r"),
    ]
    file = hands.site.workspace / "file"
    file.touch(mode=0o700)
    for before, after in cases:
        file.write_bytes(before)
        await hands.edit_file(path="file", old="a\nb", new="x\ny\nz")
        assert file.read_bytes() == after
    file.write_bytes(cases[0][0])
    await hands.write_file(path="/workspace/file", content="\\1 é\n")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == ("\\1 é\r\n".encode("utf-8-sig"), 0o700)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Müller €", "cp1252"),
        ("王小明", "gbk"),
        ("表ソース", "cp932"),
        ("Москва", "cp1251"),
        ("Taxi £40", "cp1252"),
    ],
)
async def test_a_table_in_another_encoding_is_read_right_and_never_spoilt(hands, name, encoding):
    table, text = hands.site.workspace / "table.csv", f'name;sum\r\n"{name}\nsecond line";10\r\n'
    table.write_bytes(text.encode(encoding))
    guessed = (await hands.read_file(path="table.csv")).content
    assert name in guessed
    for refused in (
        await hands.write_file(path="table.csv", content="name;sum\n"),
        await hands.edit_file(path="table.csv", old="10", new="10 ü"),
    ):
        assert refused.is_error and "not text in utf-8" in refused.content and "`encoding`" in refused.content
    assert (
        await hands.write_file(path="table.csv", content=guessed, encoding=encoding)
    ).is_error  # Its note.
    garbled = text.encode(encoding).decode(errors="replace")
    assert (await hands.write_file(path="table.csv", content=garbled, encoding="utf-8")).is_error
    assert (await hands.edit_file(path="table.csv", old="\\", new="/", everywhere=True)).is_error
    read = (await hands.read_file(path="table.csv", encoding=encoding)).content
    assert name in read and table.read_bytes() == text.encode(encoding)
    await hands.write_file(path="table.csv", content=read.replace("sum", "total"), encoding=encoding)
    await hands.edit_file(path="table.csv", old=name, new=name * 2, encoding=encoding)
    assert table.read_bytes() == text.replace("sum", "total").replace(name, name * 2).encode(encoding)


async def test_a_refused_edit_says_why_and_changes_nothing(hands, monkeypatch):
    monkeypatch.setattr(workspace, "MAX_FILE_BYTES", 10)
    await hands.write_file(path="new/file", content="aaa")
    for old, new, why in [
        ("aa", "b", "more than once"),
        ("c", "b", "not in it"),
        ("aaa", "b" * 11, "10 bytes"),
    ]:
        refused = await hands.edit_file(path="new/file", old=old, new=new)
        assert refused.is_error and why in refused.content
    assert (
        "3 replacements"
        in (await hands.edit_file(path="new/file", old="a", new="b", everywhere=True)).content
    )
    assert (await hands.read_file(path="new")).content == "file"


@pytest.mark.settings(limits={"tool_result_chars": 130})
async def test_a_long_file_is_read_in_pages_and_what_is_not_text_is_refused(hands):
    (hands.site.workspace / "long").write_text("".join(f"line {n}\r\n" for n in range(1, 7)), "utf-8-sig")
    first = "line 1\nline 2\nline 3\nline 4\n[Lines 1 to 4 of 6. For more, give line=5.]"
    assert (await hands.read_file(path="long")).content == first
    assert (await hands.read_file(path="long", line=5)).content == "line 5\nline 6"
    (hands.site.workspace / "image").write_bytes(b"\x89PNG\0")
    os.mkfifo(hands.site.workspace / "pipe")
    for path, why in [("image", "not text"), ("pipe", "not a regular file"), ("a\0b", "null")]:
        assert why in (await hands.read_file(path=path)).content


async def test_a_link_does_not_lead_out_of_the_sandbox(hands, notes):
    (hands.site.workspace / "link").symlink_to(notes / "a")
    assert "No such file" in (await hands.read_file(path="link")).content
    await hands.write_file(path="link", content="changed")
    assert (notes / "a").read_text() == "private"


async def test_a_mount_is_read_only_unless_the_owner_says_otherwise(hands, store, notes):
    Mounts(store).add(notes)
    assert (await hands.but(sender=SCHEDULER).shell(command="cat /mnt/my-notes/a")).content == "private"
    assert "Read-only" in (await hands.write_file(path="/mnt/my-notes/a", content="new")).content
    Mounts(store).add(notes, writable=True)
    await hands.snapshot_sandbox()
    await hands.write_file(path="/mnt/my-notes/a", content="new")
    assert (await hands.rewind_sandbox(snapshot=1)).content.startswith("Rewound")
    assert (notes / "a").read_text() == "new"


async def test_only_the_owners_live_turns_have_the_mounts(hands, store, notes):
    Mounts(store).add(notes)
    for other in ({"sender": guest("ann")}, {"sender": Sender(verified=False)}, {"control": None}):
        assert "my-notes" not in (await hands.but(**other).shell(command="ls /mnt")).content


async def test_a_folder_that_became_a_link_is_left_out_and_the_agent_is_told(hands, store, notes):
    Mounts(store).add(notes, "notes")
    notes.rename(notes.with_name("moved"))
    notes.symlink_to(store.home.path)
    said = (await hands.shell(command="ls /mnt/notes")).content
    assert "pawl.db" not in said and "/mnt/notes is not mounted: its path now goes through a link" in said


def test_no_mount_overlaps_pawl_or_lies_in_a_writable_one(store, notes, tmp_path):
    mounts, link = Mounts(store), tmp_path / "link"
    link.symlink_to(store.workspaces.live())
    (notes / "inner").mkdir()
    mounts.add(notes, "notes", writable=True)
    refused = [
        *((path, None, "PAWL_HOME") for path in (store.home.path, tmp_path, link, Path("/"))),
        (REPOSITORY / "docs", None, "installation"),
        (Path("/dev"), None, "system"),
        (notes / "a", None, "not a folder"),
        (notes / "inner", None, "writable"),
        (notes / "inner", "notes", "already"),
        (notes, "../etc", "cannot name"),
    ]
    for path, name, why in refused:
        with pytest.raises(BadInput, match=why):
            mounts.add(path, name)
    assert list(mounts.all()) == ["notes"]


async def test_an_episode_rewinds_its_own_files_and_leaves_no_live_event(hands, store):
    tested = hands.but(control=None, workspace=store.workspaces.scratch("change-1/episode"))
    await hands.snapshot_sandbox(label="the owner's")
    assert (await tested.list_sandbox_snapshots()).content == "There are no snapshots."
    await tested.snapshot_sandbox()
    (tested.site.workspace / "file").touch()
    await tested.rewind_sandbox(snapshot=1)
    assert (list(tested.site.workspace.iterdir()), len(store.record.read("workspace"))) == ([], 1)
    store.workspaces.discard("change-1")
    assert {path.stem for path in store.home.workspaces.iterdir()} == {store.workspaces.live().name}


async def test_f20_the_shell_sees_no_key_from_the_worker_or_a_start_up_file(hands, tmp_path, monkeypatch):
    for name in (".profile", ".bashrc", ".bash_profile"):
        (tmp_path / name).write_text("export OTHER_KEY=sesame-2")
    profile = str(tmp_path / ".profile")
    for name, value in {
        "A_KEY": "sesame-1",
        "HOME": str(tmp_path),
        "ENV": profile,
        "BASH_ENV": profile,
    }.items():
        monkeypatch.setenv(name, value)
    seen = await hands.shell(command="env; sh -lic env; bash -lic env; cat /proc/[0-9]*/environ; true")
    assert "HOME=/tmp" in seen.content and "sesame" not in seen.content


async def test_f22_the_shell_returns_though_a_background_server_holds_the_pipe(ask):
    server, began = Sleeper(), time.monotonic()
    command = f"{server} & nohup setsid {server} 2>&1 & (({server} &) &); echo started"
    assert (await ask(f"call shell {json.dumps({'command': command})}")).text == "started"
    assert time.monotonic() - began < 50 and not server.running()


@pytest.mark.settings(limits={"shell_seconds": 0.5})
async def test_f22_at_the_deadline_the_whole_group_ends(hands):
    server = Sleeper()
    ended = await hands.shell(command=f"trap '' TERM HUP; setsid {server} & {server}")
    assert "stopped after 0.5 seconds" in ended.content and not server.running()
