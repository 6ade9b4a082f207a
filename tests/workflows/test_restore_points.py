"""`pawl snapshot rewind --before TURN`, on real turns."""

import json

import pytest

from pawl.base.errors import BadInput
from pawl.cli import app
from pawl.store.conversations.attachments import File
from pawl.store.conversations.people import guest
from tests.store.test_snapshots import state
from tests.support import samples
from tests.support.command_line import in_process
from tests.support.live import adopted
from tests.support.model_server import tool_call


@pytest.fixture
def snapshot(store, monkeypatch):
    monkeypatch.setenv("PAWL_HOME", str(store.home.path))
    return lambda *words: in_process(app, "snapshot", *map(str, words))


@pytest.fixture
def turn(rig):
    async def turn(tool=None, conversation="main", message=None, **arguments):
        text = f"call {tool} {json.dumps(arguments)}" if tool else "Hello."
        sent = await rig.send(text, conversation, **(message or {}))
        assert (await rig.ending(sent, conversation)).kind == "replied"
        return sent

    return turn


async def test_the_workspace_is_as_it_was_before_any_turn_and_that_can_be_undone(store, turn, snapshot):
    work, before = store.workspaces.live(), {}
    (work / "budget.csv").write_text("rent,900")
    for tool, arguments in [
        (None, {}),
        ("edit_file", {"path": "budget.csv", "old": "900", "new": "9"}),
        ("read_file", {"path": "budget.csv"}),
        ("write_file", {"path": "budget.csv", "content": "nothing"}),
        (None, {"message": {"files": [File("scan.pdf", b"scan")]}}),
        ("shell", {"command": "rm -r *; touch new", "conversation": "another"}),
        (None, {}),
    ]:
        was = state(work)
        before[await turn(tool, **arguments)] = was
    last = state(work)
    assert (list(last), await snapshot("list")) == ([work / "new"], [])
    for each, files in before.items():
        rewound = await snapshot("rewind", "--before", each)
        assert state(work) == files
        await snapshot("rewind", rewound["saved_as"])
        assert state(work) == last
    with pytest.raises(BadInput, match="no turn 'nonsense'"):
        await snapshot("rewind", "--before", "nonsense")


async def test_what_a_learnt_tool_deleted_comes_back(store, turn, snapshot):
    adopted(
        store,
        "tidy",
        files={"tools/tidy.py": samples.tool("tidy", "import os; os.remove('budget.csv'); return a")},
    )
    (budget := store.workspaces.live() / "budget.csv").write_text("rent,900")
    tidied = await turn("tidy", a=1, b=2)
    assert not budget.exists()
    await snapshot("rewind", "--before", tidied)
    assert budget.read_text() == "rent,900"


async def test_an_upload_that_its_own_turn_deleted_comes_back(store, model, turn, snapshot):
    model.script = lambda request: None if request.result else tool_call("shell", command="rm -r uploads")
    sent = await turn(message={"files": [File("scan.pdf", b"scan")]})
    assert [(each["turn"], each["step"]) for each in await snapshot("points")] == [(sent, 1), (sent, 2)]
    await snapshot("rewind", "--before", sent, "--step", 2)
    [upload] = store.home.workspace.glob("uploads/*/scan.pdf")
    assert upload.read_bytes() == b"scan"
    assert (await snapshot("forget", "/workspace/uploads/"))["versions"] == 3
    await snapshot("rewind", "--before", sent, "--step", 2)
    assert state(store.workspaces.live()) == {}


async def test_a_guests_turn_rewinds_the_guests_workspace_only(store, turn, snapshot):
    ann = guest("chat:ann")
    (hers := store.workspaces.of(ann) / "hers").touch()
    sent = await turn(conversation="ann", message={"sender": ann, "files": [File("a.txt", b"a")]})
    (owners := store.workspaces.live() / "owner's").touch()
    rewound = await snapshot("rewind", "--before", sent)
    assert (list(hers.parent.iterdir()), owners.exists()) == ([hers], True)
    await snapshot("rewind", rewound["saved_as"], "--guest", rewound["guest"])
    assert (hers.parent / "uploads").is_dir()


async def test_the_agents_snapshots_are_its_own_and_the_owner_can_remove_any(turn, snapshot):
    await snapshot("take", "mine")
    await turn("snapshot_sandbox")
    assert [each["by"] for each in await snapshot("list")] == ["owner", "agent"]
    await snapshot("remove", 1)
    assert [each["number"] for each in await snapshot("list")] == [2]
