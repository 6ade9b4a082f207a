import gzip
import io
import os
import tarfile
import unicodedata
import zipfile
import zlib
from datetime import UTC, datetime, timedelta

import pytest

from pawl.admin import erasure
from pawl.admin.backup.restoring import restore
from pawl.admin.backup.saving import save
from pawl.admin.erasure.secrets import holders
from pawl.admin.gc.collection import collect
from pawl.base.encoding import digest
from pawl.base.errors import BadInput
from pawl.base.home import Home
from pawl.store.access import secrets_in_files
from pawl.store.access.mounts import Mounts
from pawl.store.access.scrubbing import Hidden
from pawl.store.conversations import attachments
from pawl.store.conversations.attachments import MAX_BYTES, MAX_FILES, File
from pawl.store.conversations.people import OWNER, guest
from pawl.store.record.verify import verify_signed
from pawl.store.store import Store
from tests.support.model_server import text, tool_call

SECRET = "wk-0123456789-secret"


def sent(store, turn):
    return [store.sent_files.read(turn, at + 1) for at in range(len(store.sent_files.of(turn)))]


async def test_a_file_is_kept_as_it_was_and_only_once(agent, store):
    file, first = store.home.workspace / "रिपोर्ट.bin", os.urandom(12_000_000)
    file.write_bytes(first)
    await agent("send_file", path="रिपोर्ट.bin")
    await agent("send_file", path="/workspace/रिपोर्ट.bin")
    file.write_bytes(b"later")
    await agent("send_file", path="रिपोर्ट.bin")
    file.unlink()
    assert sent(store, agent.turn) == [File(file.name, first), File(file.name, b"later")]
    assert [(each.name, each.read_bytes()) for each in store.sent_files.save(agent.turn)] == sent(
        store, agent.turn
    )


async def test_what_cannot_be_sent_says_why(agent, store, tmp_path):
    work = store.home.workspace
    (work / "folder").mkdir()
    (work / "out").symlink_to(store.home.owner_token)
    (work / "loop").symlink_to("loop")
    os.mkfifo(work / "pipe")
    with (work / "large").open("wb") as large:
        large.truncate(MAX_BYTES + 1)
    reasons = dict.fromkeys(["out", "/etc/passwd", "../harness/SELF.md"], "outside /workspace")
    reasons |= {"folder": "a folder", "none": "no such file", "pipe": "not a regular", "large": "20,000,000"}
    for path, reason in (reasons | {"loop": "Cannot send", "a\0b": "Cannot send"}).items():
        assert reason in await agent("send_file", path=path)
    assert sent(store, agent.turn) == []


def test_a_reply_has_a_limit_and_a_call_that_is_run_again_adds_nothing(agent, store):
    def add(number, content=b""):
        store.sent_files.add(agent.stream, agent.turn, File(str(number), content), f"call-{number}")

    add(0, bytes(MAX_BYTES))
    add(0, b"changed since")
    with pytest.raises(BadInput, match="at most"):
        add(1, b"x")
    assert not store.artifacts.has(digest(b"x"))
    for number in range(1, MAX_FILES):
        add(number)
    with pytest.raises(BadInput, match="at most"):
        add(MAX_FILES)
    assert [each.size for each in store.sent_files.of(agent.turn)] == [MAX_BYTES] + [0] * (MAX_FILES - 1)


async def test_a_guest_gets_only_their_own_files(say, agent, store, tmp_path):
    ann, shared = guest("ann"), tmp_path / "shared"
    shared.mkdir()
    Mounts(store).add(shared)
    for file in (store.home.workspace / "diary", shared / "tax", store.workspaces.of(ann) / "hers"):
        file.write_text(file.name)
    for path in ("diary", "/harness/SELF.md", "hers"):
        await say(f'call send_file {{"path": "{path}"}}', "ann", ann)
    for conversation, sender in (("main", OWNER), ("ann", ann)):
        agent.hears("Hello", conversation, sender)
        await agent("send_file", path="/mnt/shared/tax")
    assert list(store.history.artifacts(ann.person)) == ["sent/hers"]
    assert list(store.history.artifacts("owner")) == ["sent/tax"]


async def test_under_test_it_answers_the_same_and_nothing_reaches_the_owner(agent, store):
    (store.home.workspace / "a.csv").write_text("a,b")

    async def answers():
        return [await agent("send_file", path="a.csv"), await agent("read_artifact", name="sent/a.csv")]

    agent.hears("Hello", tested=True)
    tested = await answers()
    agent.replies("Here.")
    assert store.history.artifacts("owner") == {}
    agent.hears("Hello")
    assert await answers() == tested and tested[1].endswith("a,b")


@pytest.mark.settings(provider={"small": True})
async def test_a_small_model_is_offered_it_for_work_on_files(say, store, model):
    (store.home.workspace / "a.csv").write_text("a,b")
    model.answers(text("file"), tool_call("send_file", path="a.csv"), text("Here."))
    assert await say("Send me a.csv") == "Here."
    assert "send_file" in model.requests[1].tools and store.history.artifacts("owner") == {"sent/a.csv": 1}


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", content)
    return buffer.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        (member := tarfile.TarInfo("book.xlsx")).size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.mark.parametrize(
    "pack",
    [
        lambda data: tarred(zipped(data)),
        lambda data: zipped(b"<?xml?><w:t>%b</w:t><w:t>%b</w:t>" % (data[:-5], data[-5:])),
        lambda data: data.decode().encode("utf-16"),
        zipped,
        lambda data: gzip.compress(zipped(data)),
        lambda data: b"%PDF-1.7\nstream\nplain\nendstream\nstream\n" + zlib.compress(data) + b"\nendstream",
    ],
)
def test_f21_a_secret_is_found_inside_a_packed_file(pack):
    hidden, padding = Hidden([("bank", SECRET)]), "word " * 50
    secrets_in_files.check_for_secrets(hidden, "a", pack(f"{padding}[secret bank]".encode()))
    with pytest.raises(BadInput, match="secret bank"):
        secrets_in_files.check_for_secrets(hidden, "a", pack(f"{padding}{SECRET}".encode()))


def test_xml_that_is_cut_off_in_its_first_tag_is_searched_as_text():
    hidden, start = Hidden([("bank", SECRET)]), b'<?xml version="1.0" '
    secrets_in_files.check_for_secrets(hidden, "a", start)
    with pytest.raises(BadInput, match="secret bank"):
        secrets_in_files.check_for_secrets(hidden, "a", start + SECRET.encode())


def test_the_files_of_a_tar_count_once_against_the_limit(monkeypatch):
    monkeypatch.setattr(secrets_in_files, "MAX_UNPACKED_BYTES", 150_000)
    hidden, packed = Hidden([("bank", SECRET)]), tarred(bytes(100_000))
    secrets_in_files.check_for_secrets(hidden, "a", packed)
    with pytest.raises(BadInput, match="secret bank"):
        secrets_in_files.check_for_secrets(hidden, "a", tarred(bytes(100_000) + SECRET.encode()))
    with pytest.raises(secrets_in_files.TooMuchToSearch):
        secrets_in_files.check_for_secrets(hidden, "a", tarred(bytes(200_000)))


def test_a_file_that_unpacks_without_end_is_refused(monkeypatch):
    monkeypatch.setattr(secrets_in_files, "MAX_UNPACKED_BYTES", 10_000)
    with pytest.raises(BadInput, match="unpacks"):
        secrets_in_files.check_for_secrets(Hidden([("bank", SECRET)]), "a", zipped(bytes(20_000)))


async def test_f21_a_file_with_a_secret_is_not_kept_and_one_from_before_is_named(agent, store):
    for name in ("before", "after"):
        (store.home.workspace / name).write_text(f"{name}={SECRET}")
    await agent("send_file", path="before")
    store.vault.put("bank", SECRET, ["host:bank.example"])
    assert "holds the value of [secret bank]" in await agent("send_file", path="after")
    assert [each.name for each in store.sent_files.of(agent.turn)] == ["before"]
    assert ("The attachment sent/before", "pawl erase -c main") in holders(
        store, store.vault.hidden(), "pawl"
    )


def test_a_file_outlasts_gc_and_a_restore_and_goes_with_its_conversation(agent, store, settings, tmp_path):
    files = [File("a.txt", b"private"), File("b.txt", b"to edit")]
    for file in files:
        store.sent_files.add(agent.stream, turn := agent.turn, file, file.name)
    agent.replies("Here.")
    copy, edited = store.sent_files.save(turn)
    edited.write_text("The owner's work.")
    for days in (40, 41):
        collect(store, settings, now=datetime.now(UTC) + timedelta(days=days))
    assert not copy.exists()
    assert [each.read_bytes() for each in store.sent_files.save(turn)] == [b"private", b"The owner's work."]
    save(store, tmp_path / "backup")
    restore(home := Home(tmp_path / "restored"), tmp_path / "backup")
    restored = Store.open(home)
    assert sent(restored, turn) == files
    restored.db.close()
    (beside := copy.with_name("a (mine).txt")).write_text("Saved under another name.")
    stays = erasure.erase(store, "main").stays
    assert (edited.read_text(), beside.exists()) == ("The owner's work.", True)
    assert stays.commands["sent"] == [f"rm -r {copy.parents[1]}"]
    assert not (copy.exists() or store.sent_files.of(turn) or store.artifacts.has(digest(b"private")))
    assert verify_signed(store).problems == []


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        *(
            (each, each)
            for each in ("हिन्दी रिपोर्ट.csv", "ใบแจ้งหนี้.pdf", "می\u200cشود.txt", "請求書「1」📎.pdf")
        ),
        *((each, each) for each in ("Q&A #1 [50%].txt", ".env")),
        (unicodedata.normalize("NFD", "café 한글.txt"), "café 한글.txt"),
        ("10.00\u202fAM.png", "10.00 AM.png"),
        ("../..\\a\n$(b)'\u202efdp.exe", "a__(b)__fdp.exe"),
        ("..", "file"),
        ("ก" * 100 + ".pdf", "ก" * 78 + ".pdf"),
    ],
)
def test_a_file_comes_in_under_its_own_name_unless_that_would_do_harm(store, given, kept):
    [attachment] = attachments.keep(store.artifacts, [File(given, b"")])
    assert attachment.path.split("/")[2:] == [kept]
