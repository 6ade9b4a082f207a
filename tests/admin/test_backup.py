"""A backup gives the same agent, whole, or is refused and leaves nothing."""

import contextlib
import errno
import gzip
import io
import os
import shutil
import stat
import tarfile
import tomllib
from dataclasses import replace

import pytest
from sqlalchemy import inspect, select, update

from evals.cases import suites
from evals.trial import lifetime
from pawl.admin import erasure
from pawl.admin.backup import archive, cipher, home_files, tables
from pawl.admin.backup.archive import Member
from pawl.admin.backup.folders import Packer
from pawl.admin.backup.restoring import restore
from pawl.admin.backup.saving import save
from pawl.base.errors import BadInput, NotReady
from pawl.base.home import Home
from pawl.base.messages import Message, ModelRequest, Text
from pawl.base.trees import write_directory
from pawl.store.changes.initiative.limits import Tab
from pawl.store.conversations.people import Address, guest
from pawl.store.db.schema import metadata, payloads
from pawl.store.db.schema.memory import FULL_TEXT_TABLES
from pawl.store.memory.notes import Memory
from pawl.store.record.events.memory import Origin
from pawl.store.record.signing import Signer
from pawl.store.record.verify import verify_signed
from pawl.store.spend.ledger import today
from pawl.store.store import Store
from pawl.store.workspace.snapshots import Snapshots
from pawl.web.access import Access
from sandbox import states
from sandbox.files import remove_tree
from tests.sandbox.test_files import nest
from tests.store.test_restore_points import depth_and_contents, write_at_the_bottom
from tests.support.live import adopted, in_canary, serve
from tests.support.samples import products
from tests.support.schedules import add_task
from workers.models import make_models

SECRET = "an-unusual-secret-value"
WORKSPACE = f"workspaces/{'a' * 32}"


def furnish(store):
    serve(store, "The dentist is in March. \x00\x01 \u2028 é")
    store.turns.receive("theirs", "A guest's words.", sender=guest("ann"))
    serve(store, "Forget this.", "private")
    erasure.erase(store, "private")
    Memory(store).add("Allergic to walnuts.", Origin())
    store.rules.edit(store.rules.add("Use EUR.").id, "Use CHF.")
    suites.add(store, "products", products(4))
    adopted(store, "first"), adopted(store, "second"), in_canary(store)
    add_task(store, prompt="Stretch.", every="1h")
    store.vault.put("github", SECRET, ["host:api.github.com"])
    store.artifacts.put(bytes(range(256))), store.artifacts.put(bytes(range(256)) * 300)
    store.outbox.put(Address(channel="chat", to="1"), "Sent.", "sent", buttons={"Yes": "y"})
    store.outbox.end(store.outbox.next("chat", "1"), "sent")
    store.outbox.put(Address(channel="chat", to="1"), "Unsent.", "unsent")
    store.home.settings.write_text("# Mine.\n[spend]\ndaily_usd = 2.0\n")
    workspace = store.workspaces.live()
    (workspace / "empty/folder").mkdir(parents=True)
    (workspace / os.fsdecode(b"caf\xe9 \n" + b"x" * 200)).write_bytes(b"\xff\x00")
    (workspace / "run.sh").write_text("echo\n")
    (workspace / "run.sh").chmod(0o750)
    os.utime(workspace / "run.sh", (10**9, 10**9))
    (workspace / "out").symlink_to(store.home.owner_token)
    (store.workspaces.of(guest("ann")) / "hers").write_text("Ann's.")
    Snapshots(workspace, store.record).take("before")
    Signer(store).sign()
    return store


@pytest.fixture(scope="module")
def made(tmp_path_factory, empty_database):
    """A backup and its agent, for the tests that change neither."""
    home = Home(tmp_path_factory.mktemp("original"))
    shutil.copy(empty_database, home.database)
    store = furnish(Store.create(home))
    save(store, path := tmp_path_factory.mktemp("backups") / "agent.tar.gz")
    yield store, path
    store.db.close()


@pytest.fixture
def restored(tmp_path):
    with contextlib.ExitStack() as stack:

        def restored(path, name="new", url=None, passphrase=None):
            restore(home := Home(tmp_path / name, url), path, passphrase)
            stack.callback((store := Store.open(home)).db.close)
            assert verify_signed(store).problems == []
            return store

        yield restored


@pytest.fixture
def refusal(tmp_path):
    def refusal(content, passphrase=None):
        (path := tmp_path / "given").write_bytes(content)
        with pytest.raises(BadInput) as caught:
            restore(Home(tmp_path / "deep/new"), path, passphrase)
        assert list(tmp_path.iterdir()) == [path]
        return str(caught.value)

    return refusal


def rows(store):
    """All but what a restore adds to the root stream, and which home has the workspace."""
    found = {table.name: set(map(repr, store.db.rows(select(table)))) for table in metadata.sorted_tables}
    found["streams"] = {row for row in found["streams"] if not row.startswith("('root'")}
    found["shelves"] = {row for row in found["shelves"] if not row.startswith("('workspace'")}
    return found


def files(store):
    found = {}
    for path in store.home.workspaces.rglob("*"):
        status = path.lstat()
        if path.is_symlink():
            found[path.relative_to(store.home.path)] = path.readlink()
        elif path.suffix != ".lock":
            content = path.is_file() and path.read_bytes()
            found[path.relative_to(store.home.path)] = (status.st_mode, int(status.st_mtime), content)
    return found


def assert_same_agent(original, copy):
    before, after = rows(original), rows(copy)
    for name in ("events", "payloads"):
        assert before.pop(name) < after.pop(name)
    assert before == after
    assert files(original) == files(copy)
    assert copy.home.settings.read_text() == original.home.settings.read_text()
    assert (copy.home.workspace / "run.sh").read_text() == "echo\n"
    assert copy.vault.reveal("github", "host:api.github.com") == SECRET
    copy.check_owner(original.home.read_owner_token())
    assert verify_signed(copy, Signer(original).head()).problems == []
    assert len(copy.history.search("dentists", "owner", 5)) == len(Memory(copy).search("walnut", 5)) == 1
    assert copy.outbox.next("chat", "1").text == "Unsent."
    assert [each.text for revision in (1, None) for each in copy.rules.in_force(revision)] == [
        "Use EUR.",
        "Use CHF.",
    ]
    assert copy.unheard.all() == original.unheard.all() != []
    assert copy.agent_id == original.agent_id and copy.life_id != original.life_id


def repacked(path, edit=lambda member, content: (member, content), extra=(), **header):
    """With checksums that fit, as a forger's would. `edit` returns None to drop a member."""
    with archive.reading(path, None, 10**9) as reader:
        writer = archive.Writer(file := io.BytesIO(), reader.header().model_copy(update=header))
        kept = [each for member in reader if (each := edit(member, reader.whole()))]
    for member, content in [*kept, *((member, b"") for member in extra)]:
        writer.add(replace(member, size=len(content)), [content])
    writer.finish()
    return file.getvalue()


def test_an_agent_moves_from_sqlite_into_postgresql_and_back(made, restored, postgres_url, tmp_path):
    original, path = made
    assert_same_agent(original, on_server := restored(path, url=postgres_url))
    assert not on_server.home.database.exists()
    with pytest.raises(BadInput, match="already holds an agent"):
        restored(path, "second", postgres_url)

    save(on_server, again := tmp_path / "again")
    assert_same_agent(original, restored(again, "back"))

    serve(on_server, "The dentist again.")  # Its sequences go on after the copied numbers.
    Memory(on_server).add("Likes walnuts after all.", Origin())
    on_server.outbox.put(Address(channel="chat", to="1"), "Later.", "later")
    assert (
        len(on_server.history.search("dentist", "owner", 5))
        == len(Memory(on_server).search("walnut", 5))
        == 2
    )


def test_a_restore_into_postgresql_that_fails_at_the_end_leaves_no_agent(
    made, postgres_url, tmp_path, monkeypatch
):
    monkeypatch.setattr("pawl.admin.backup.restoring.sync_folder", full_disk)
    with pytest.raises(BadInput, match="No space left"):
        restore(home := Home(tmp_path / "new", postgres_url), made[1])
    assert not home.path.exists() and not Store.exists(home)


def full_disk(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_the_commands_need_no_flags_and_say_what_protects_the_file(made, pawl, tmp_path):
    original, path = made[0], tmp_path / "f"
    saved = pawl("backup", path, PAWL_HOME=str(original.home.path), PAWL_DATABASE__URL="")
    assert (saved["secrets"], saved["newer_files"], stat.S_IMODE(path.stat().st_mode)) == (
        "readable",
        0,
        0o600,
    )
    assert "not encrypted" in saved["notes"][0]

    said = pawl("restore", path)
    assert (said["version"], said["turns"], said["schedules"]) == (original.incumbent(), 1, 1)
    assert [each["state"] for each in said["changes"]] == ["canary"]
    assert "stop it first" in said["notes"][0]
    assert pawl("verify")["ok"]
    assert {stat.S_IMODE((pawl.home / each).stat().st_mode) for each in home_files.NAMES} == {0o600}
    assert "already holds an agent" in pawl.error("restore", path)


def test_every_table_is_carried_or_built_again(made):
    with made[0].db.transaction(write=False) as connection:
        names = inspect(connection).get_table_names()
    assert {name for name in names if not name.startswith(("alembic_", *FULL_TEXT_TABLES))} == set(
        metadata.tables
    )


def test_what_is_written_during_a_backup_is_wholly_in_it_or_wholly_out(
    store, restored, tmp_path, monkeypatch
):
    other, pack, count = Store.open(store.home), Packer.pack, store.workspaces.live() / "count"
    (store.workspaces.scratch("change-1/episode") / "steps").write_text("0")
    writes = iter(["1"])

    def busy(packer, workspace):
        if number := next(writes, None):
            serve(other, f"Turn {number}.")
            count.write_text(number)
            Signer(other).sign()
        pack(packer, workspace)

    monkeypatch.setattr(Packer, "pack", busy)
    monkeypatch.setattr(
        tables, "save", lambda *given, save=tables.save: (serve(other, "Late."), save(*given))
    )
    with contextlib.closing(other.db):
        assert save(store, tmp_path / "f").newer_files == 0
        copy = restored(tmp_path / "f")
        assert (copy.home.workspace / "count").read_text() == "1"
        assert [len(copy.history.search(word, "owner", 5)) for word in ("Turn", "Late")] == [1, 0]
        assert copy.workspaces.has("change-1/episode")

        writes = iter(map(str, range(2, 99)))
        assert save(store, tmp_path / "f").newer_files > 0, "one that never rests is copied, and reported"


def test_a_backup_replaces_only_a_backup_and_only_with_a_whole_one(store, tmp_path, monkeypatch):
    (folder := tmp_path / "backups").mkdir()
    (thesis := folder / "thesis.tar.gz").write_bytes(gzip.compress(b"Years of work."))
    save(store, earlier := folder / "earlier")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for path, why in [
        (thesis, "not a Pawl backup"),
        (folder, "is a folder"),
        (store.home.owner_token, "not a Pawl backup"),
        (store.workspaces.live() / "f", "The agent can read"),
        (folder / "missing/f", "No such file"),
    ]:
        with pytest.raises(BadInput, match=why):
            save(store, path)
    with monkeypatch.context() as patch, pytest.raises(BadInput, match="No space left"):
        patch.setattr(archive.Writer, "finish", full_disk)
        save(store, earlier)
    store.db.execute(update(payloads).values(body=b"{}"))
    with pytest.raises(NotReady, match="does not verify"):
        save(store, earlier)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_backup_replaces_only_an_earlier_state_of_the_same_record(
    made, store, restored, tmp_path, monkeypatch
):
    def refused(agent, path, passphrase=None):
        before = path.read_bytes()
        with pytest.raises(BadInput, match="left as it is") as caught:
            save(agent, path, passphrase=passphrase)
        assert path.read_bytes() == before
        return str(caught.value)

    monkeypatch.setattr(cipher, "COST", 2)
    early, late, sealed, unmarked = (tmp_path / name for name in ("early", "late", "sealed", "unmarked"))
    save(store, early)
    serve(store, "Only the later backups have this.")
    for path in (late, sealed):
        save(store, path)
    save(store, sealed, passphrase="correct horse")
    unmarked.write_bytes(repacked(late, last_event=None))

    assert "another agent" in refused(made[0], late)
    assert "another agent" in refused(made[0], sealed, "correct horse")
    assert "same --passphrase" in refused(store, sealed)
    assert "another passphrase" in refused(store, sealed, "wrong horse")
    behind = restored(early)
    for path in (late, unmarked):
        assert "this copy of the agent lacks" in refused(behind, path)

    save(behind, early)
    save(restored(late, "level"), unmarked)
    serve(store, "More.")
    save(store, sealed, passphrase="correct horse")


def test_a_backup_without_secrets_holds_no_key_and_restores_with_new_ones(made, restored, tmp_path):
    original = made[0]
    save(original, path := tmp_path / "f", with_keys=False)
    whole = gzip.decompress(path.read_bytes())
    assert not [name for name in home_files.KEYS if (original.home.path / name).read_bytes().strip() in whole]

    copy = restored(path)
    copy.check_owner(copy.home.read_owner_token())
    assert [each.readable for each in copy.vault.listed()] == [False]
    assert Signer(copy).head().public_key != Signer(original).head().public_key


def test_a_browser_that_was_signed_out_after_the_backup_stays_signed_out(store, restored, tmp_path):
    access = Access(store)
    session = access.sign_in(access.link("").partition("=")[2])
    assert access.is_signed_in(session)
    save(store, path := tmp_path / "f")
    assert not Access(restored(path)).is_signed_in(session)


def test_a_write_ahead_log_that_an_earlier_record_left_is_in_the_way(made, tmp_path):
    (tmp_path / "pawl.db-wal").write_bytes(b"Of another record.")
    with pytest.raises(BadInput, match=r"pawl\.db-wal"):
        restore(Home(tmp_path), made[1])


def test_settings_never_carry_the_database_and_lose_their_keys_on_request():
    given = b'database.url = "postgresql://a:b@c/d"\n[provider]\napi_key = "k"\nmax_tokens = 9\n[export]\ntoken = "t"\n'
    with_keys, without = (
        tomllib.loads(home_files.portable_settings(given, with_keys=each).decode()) for each in (True, False)
    )
    assert with_keys == {
        "database": {},
        "provider": {"api_key": "k", "max_tokens": 9},
        "export": {"token": "t"},
    }
    assert without == {"database": {}, "provider": {"max_tokens": 9}, "export": {}}
    assert b"a:b" not in home_files.portable_settings(b"```\n" + given)


def test_a_passphrase_hides_all_of_it_and_shows_any_change(made, restored, refusal, tmp_path, monkeypatch):
    monkeypatch.setattr(cipher, "COST", 2)
    monkeypatch.setattr(cipher, "_CHUNK_BYTES", chunk := 4096)
    save(made[0], path := tmp_path / "given", passphrase="correct horse")
    sealed, first = path.read_bytes(), len(cipher.MAGIC) + 16

    assert "Add --passphrase" in refusal(sealed)
    assert "passphrase is wrong" in refusal(sealed, "wrong horse")
    assert "is not encrypted" in refusal(made[1].read_bytes(), "correct horse")
    for harmed in (sealed[: first + 2 * (chunk + 16)], sealed[:-1], sealed + b"\0", flipped(sealed, 9000)):
        assert "its encryption does not check" in refusal(harmed, "correct horse")
    path.write_bytes(sealed)
    assert restored(path, passphrase="correct horse").agent_id == made[0].agent_id


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]


def test_a_file_that_is_cut_altered_foreign_or_too_new_is_refused(made, refusal):
    whole = made[1].read_bytes()
    tar = gzip.decompress(whole)
    for cut in (600, len(whole) // 2, len(whole) - 1):
        assert "is cut short" in refusal(whole[:cut])
    for place in range(500, len(whole), len(whole) // 12):
        assert "Nothing was restored" in refusal(flipped(whole, place))
    assert "damaged" in refusal(whole + b"more")
    assert "'home/pawl.toml' does not match its checksum" in refusal(
        gzip.compress(tar.replace(b"= 2.0", b"= 9.0"), 1)
    )
    assert "ends before its manifest" in refusal(gzip.compress(tar[: tar.index(b"manifest.json")], 1))
    for foreign in (b"", b"hello", gzip.compress(b"hello" * 999), tar, made[0].home.database.read_bytes()):
        assert "not a Pawl backup" in refusal(foreign)
    assert "Upgrade Pawl" in refusal(repacked(made[1], revision="9999"))
    assert "Upgrade Pawl" in refusal(repacked(made[1], format=2))


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        (lambda member, content: (member, content.replace(b"dentist", b"surgeon")), "was altered"),
        (
            lambda member, content: None if "signing" in member.name else (member, content),
            "The record is signed",
        ),
        (
            lambda member, content: (member, content.replace(b",true]\n", b',"yes"]\n')),
            "do not fit their table",
        ),
    ],
)
def test_a_record_that_was_edited_under_new_checksums_is_refused(made, refusal, edit, why):
    assert why in refusal(repacked(made[1], edit))


def test_a_hostile_archive_writes_nothing_outside_the_home(made, refusal, tmp_path):
    folder, link = Member(WORKSPACE, "folder"), Member(f"{WORKSPACE}/out", "link", target=str(tmp_path))
    for members, why in [
        ([Member("../escaped")], "leads out"),
        ([Member(f"{tmp_path}/escaped")], "leads out"),
        ([folder, Member(f"{WORKSPACE}/../../../../../escaped")], "leads out"),
        ([folder, link, Member(f"{WORKSPACE}/out/escaped")], "behind a link"),
        ([folder, replace(link, target=f"{tmp_path}/escaped"), Member(link.name)], "twice"),
        ([replace(link, name=WORKSPACE)], "no workspace"),
        ([replace(link, name="home/owner.token")], "no part of an agent"),
        ([Member("home/harness.git/hooks/post-commit")], "no part of an agent"),
        ([Member("record/sqlite_master/1.jsonl")], "no table"),
    ]:
        assert why in refusal(repacked(made[1], lambda *_: None, members))

    start = gzip.decompress(made[1].read_bytes())[:1024]
    for fields, why in [
        ({"size": 2**60}, "larger than the free space"),
        ({"type": tarfile.XHDTYPE, "size": 2**30}, "far too long"),
        ({"type": tarfile.LNKTYPE, "linkname": "home/owner.token"}, "a hard link"),
        ({"type": tarfile.CHRTYPE}, "a device"),
    ]:
        info = tarfile.TarInfo(f"{WORKSPACE}/x")
        for name, value in fields.items():
            setattr(info, name, value)
        assert why in refusal(gzip.compress(start + info.tobuf(tarfile.GNU_FORMAT) + bytes(9999)))


def test_a_file_deeper_than_any_path_or_the_stack_comes_back(store, restored, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sync", lambda: None)  # It would wait for every other test's writes.
    work, path = store.workspaces.live(), tmp_path / "deep.tar.gz"
    try:
        nest(work, 1100)
        write_at_the_bottom(work, b"precious")
        (work / "later").write_text("At the top.")
        save(store, path)
        back = restored(path).workspaces.live()
        assert depth_and_contents(back) == (1100, [b"precious"])
        assert (back / "later").read_text() == "At the top."
    finally:  # pytest's own clean-up recurses.
        remove_tree(work / "deep")
        remove_tree(tmp_path / "new/workspaces")


def test_a_stored_tree_or_snapshot_cannot_name_a_file_outside_its_folder(tmp_path):
    with pytest.raises(BadInput, match="leads out"):
        write_directory({"../escaped": ""}, tmp_path / "checkout")
    with pytest.raises(OSError, match="outside its folder"):
        states.restore(None, tmp_path, {}, {"": {"../escaped": states.Entry("file", 0o600)}})


def test_a_draft_that_a_killed_backup_left_is_removed_by_the_next(store, tmp_path):
    (draft := tmp_path / ".pawl-backup-abc.partial").write_bytes(b"the keys")
    save(store, tmp_path / "agent.tar.gz")
    assert not draft.exists()


async def test_a_restore_renews_neither_the_days_cap_nor_the_error_budget(
    store, settings, restored, tmp_path
):
    [main], request = (
        make_models(settings, store),
        ModelRequest(messages=[Message(role="user", content=[Text(text="Hi.")])]),
    )
    await main.call(request, "test", purpose="chat")
    save(store, path := tmp_path / "backup")
    for trial in ("first", "second"):
        lifetime.charge(store, trial, thorough=False)
    store.spend.limits.raise_to(str(today()), Tab(micro_usd=7))
    for purpose in ("chat", "improvement"):
        await main.call(request, "test", purpose=purpose)

    copy = restored(path)

    assert copy.spend.by("purpose") == store.spend.by("purpose") and len(copy.spend.by("purpose")) == 2
    assert copy.spend.limits.on(str(today())).micro_usd == 7
    assert lifetime.charge(copy, "third", thorough=False) == lifetime.charge(store, "third", thorough=False)


@pytest.mark.slow
@pytest.mark.parametrize("database", ["postgresql"])
@pytest.mark.parametrize("on_this_host", [True, False])
def test_a_restore_knows_what_a_worker_with_another_home_spent(store, restored, tmp_path, on_this_host):
    store.hosting.check()
    save(store, path := tmp_path / "backup")
    worker = Store.open(Home(tmp_path / "worker", store.home.database_url))
    with contextlib.closing(worker.db):
        worker.spend.book(0.25, "improvement", "model", "test")
        worker.tallies.write(str(today())) if on_this_host else store.tallies.write_recent()
    assert restored(path).spend.today_usd() == 0.25


def test_a_restore_goes_on_where_the_tallies_cannot_be_looked_up(store, restored, tmp_path, monkeypatch):
    save(store, path := tmp_path / "backup")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ("x" * 300)))  # Root is refused no permission.
    assert restored(path).incumbent() == store.incumbent()
