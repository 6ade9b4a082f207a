"""An erasure reaches notes and workspaces, and a secret is scrubbed from what was stored before it was set."""

import shlex
import subprocess

from sqlalchemy import select, update

from pawl import erasure
from substrate.attachments import File
from substrate.events import Replied, ToolFinished
from substrate.events.context import RecalledForTurn
from substrate.events.memory import Origin
from substrate.memory import Memory
from substrate.people import Address, guest
from substrate.restore_points import restore_points
from substrate.schema import metadata, payloads
from substrate.snapshots import Snapshots
from substrate.verify import verify_signed
from tests.support.live import serve
from tests.support.schedules import add_task

MARK, PRIVATE = "zq7xjk9wvq", "conversation/private"


def holding(store):
    rows = (str(row) for table in metadata.tables.values() for row in store.db.rows(select(table)))
    files = subprocess.run(
        ["grep", "-rl", MARK, store.home.path], capture_output=True, text=True, check=False
    )
    return [row[:500] for row in rows if MARK in row] + files.stdout.splitlines()


def attach(store, name, file, **more):
    turn = store.turns.receive(name, "See this.", files=[file], **more)
    message = store.turns.message(turn)
    (path := store.workspaces.of(message.sender) / message.files[0].path).parent.mkdir(parents=True)
    path.write_bytes(file.content)
    return turn, path


def test_its_notes_uploads_and_snapshots_go_and_the_listed_commands_remove_the_rest(store, command):
    workspace, points, notes = store.workspaces.live(), restore_points(store), Memory(store)
    (workspace / "budget.csv").write_text("The owner's.")
    notes.add("Likes tea.", Origin())
    turn, upload = attach(store, "private", File("scan.txt", MARK.encode() * 9))
    here = Origin(turn=turn, conversation="private")
    notes.edit(1, None, f"Likes {MARK} tea.", here)
    notes.edit(notes.add(f"First {MARK}.", here).id, None, f"Second {MARK}.", here)
    notes.edit(notes.add(f"Third {MARK}.", here).id, None, "Reworded by hand.", Origin())
    points.keep(PRIVATE, turn)
    (workspace / "draft").write_text(f"{MARK} for a moment")
    Snapshots(workspace, store.record, as_agent=True).take(MARK, call=f"{PRIVATE} call")
    (workspace / "draft").unlink()
    (workspace / "a report").write_text(f"About {MARK}.")
    later, _ = serve(store, "Something else.")
    points.keep("conversation/main", later)
    owners = points.snapshots.take("mine")
    store.record.append(
        "conversation/main", RecalledForTurn(turn=later, round=0, text=f"[2v2] Second {MARK}.")
    )

    done = command("erase", "private", "--yes")

    stays = done["stays"]
    assert (stays["notes"], stays["files"], stays["quoted_in"]) == (["3"], ["a report"], ["main"])
    assert (stays["uploads"], stays["snapshots"], len(done["notes"])) == ([], [str(owners.number)], 3)
    assert [each.text for each in notes.newest()] == ["Reworded by hand.", "Likes tea."]
    assert not upload.parent.exists() and [each.turn for each in points.all()] == [later]
    [removal] = stays["commands"]["files"]
    remove, forget = removal.split("; pawl ")
    subprocess.run(remove, shell=True, check=True)
    *words, dashes, path = shlex.split(forget)
    command(*words, path)
    command(*shlex.split(stays["commands"]["quoted_in"][0])[1:], "--yes")
    assert (dashes, holding(store), verify_signed(store).problems) == ("--", [], [])
    points.snapshots.rewind(owners.number)
    assert (workspace / "budget.csv").read_text() == "The owner's."


def test_an_upload_goes_from_a_guests_workspace_but_not_through_a_link_or_once_edited(
    store, command, tmp_path
):
    _, theirs = attach(store, "theirs", File("a", MARK.encode()), sender=guest("ann"))
    erasure.erase(store, "theirs")
    assert not theirs.exists() and holding(store) == []

    (_, edited), (_, linked) = (attach(store, "private", File(name, name.encode())) for name in "bc")
    edited.write_text("Hours of work.")
    linked.parent.rename(outside := tmp_path / "outside")
    linked.parent.symlink_to(outside)
    assert len(command("erase", "private", "--yes")["stays"]["commands"]["uploads"]) == 2
    assert edited.exists() and (outside / "c").exists()


def test_a_secret_that_was_pasted_before_it_was_set_is_scrubbed_and_the_record_verifies(store, pawl):
    turn = store.turns.receive(
        "private", f"My token is {MARK}, for the dentist.", reply_to=Address(channel="chat", to="me")
    )
    store.turns.start_live(PRIVATE, turn)
    whole = store.artifacts.put(f"Long. {MARK} Long.".encode())
    store.record.append(
        PRIVATE,
        ToolFinished(turn=turn, round=0, call_id="", name="shell", content="Long.", full_output=whole),
    )
    store.turns.end(PRIVATE, Replied(turn=turn, text=f"Got {MARK}."))
    Memory(store).add(f"The token is {MARK}.", Origin())
    store.rules.edit(store.rules.add(f"Use {MARK}.").id, f"Always use {MARK}.")
    store.changes.request("agent", f"Learn {MARK}")
    add_task(store, prompt=f"Sign in with {MARK}.", every="1d")

    assert "scrubbed" in pawl.run("secret", "set", "dentist", "--for", "host:a.example", stdin=MARK).stderr

    assert (holding(store), verify_signed(store).problems) == ([], [])
    assert "My token is [secret dentist], for" in pawl.run("log", "--json").stdout
    assert [each.text for each in store.rules.in_force()] == ["Always use [secret dentist]."]
    assert store.history.search("token dentist", "owner", 9) and Memory(store).search("token", 9)
    [output] = store.history.versions("owner", "outputs/shell")
    assert store.artifacts.get(output) == b"Long. [secret dentist] Long."

    salt = store.db.value(select(payloads.c.salt).where(payloads.c.event == turn))
    store.db.execute(update(payloads).where(payloads.c.event == turn).values(salt=b""))
    assert "was altered" in verify_signed(store).problems[0]
    store.db.execute(update(payloads).where(payloads.c.event == turn).values(salt=salt))
    erasure.erase(store, "private")
    assert verify_signed(store).problems == []
