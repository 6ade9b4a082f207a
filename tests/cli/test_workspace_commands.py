import json

import pytest
from typer.testing import CliRunner

from pawl.cli import app


@pytest.fixture
def run(store):
    def run(*arguments):
        done = CliRunner().invoke(
            app,
            [*map(str, arguments), "--json"],
            env={"PAWL_HOME": str(store.home.path)},
            catch_exceptions=False,
        )
        return json.loads(done.stdout)

    return run


def test_the_owner_grants_lists_and_takes_back(run, store, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    run("mount", "add", notes, "--write")
    assert run("mount", "list") == [{"name": "notes", "path": str(notes), "writable": True, "problem": None}]
    run("mount", "remove", "notes")
    run("network", "allow", "*.example.com")
    run("network", "allow", "a.example.com")
    assert run("network", "deny", "a.example.com")["still_allowed_by"] == "*.example.com"
    run("network", "search", "searxng", "https://search.example.com")
    listed = run("network", "list")
    assert ([each["host"] for each in listed["hosts"]], listed["search"]["provider"]) == (
        ["*.example.com"],
        "searxng",
    )
    assert (run("mount", "list"), len(store.record.read("configuration"))) == ([], 6)


def test_the_owner_rewinds_the_workspace(run, store):
    run("snapshot", "take", "empty")
    (store.home.workspace / "file").touch()
    assert run("snapshot", "rewind", 1) == {"number": 1, "saved_as": 2}
    assert [(each["label"], each["files"]) for each in run("snapshot", "list")] == [
        ("empty", 0),
        ("before the rewind to 1", 1),
    ]
    assert list(store.home.workspace.iterdir()) == []


def test_no_sealed_figure_is_saved_where_the_agent_reads(store, command, tmp_path):
    (shared := tmp_path / "Documents").mkdir()
    command("mount", "add", shared)
    change = store.changes.request("owner", "Anything.").id
    for folder in (shared, store.home.workspace):
        for words in (("show", change, "--html", "--output"), ("eval", "--junit")):
            assert "The agent can read" in command(*words, folder / "saved", status=1)["error"]
        assert not (folder / "saved").exists()
