import json

import pytest
from typer.testing import CliRunner

from pawl.base.errors import BadInput
from pawl.cli import app


@pytest.fixture
def schedule(store, monkeypatch):
    monkeypatch.setenv("PAWL_HOME", str(store.home.path))
    return lambda *arguments: CliRunner().invoke(app, ["schedule", *arguments], catch_exceptions=False)


def test_tasks_are_added_listed_cancelled_and_deleted_while_pawl_is_down(schedule, store):
    added = schedule("add", "[b]Brief[/b] me.", "--cron", "0 8 * * *", "--timezone", "Asia/Tokyo", "--json")
    task = json.loads(added.stdout)
    assert task["next_run"].endswith("T08:00:00+09:00") and "Pawl is not running" in added.stderr
    assert json.loads(schedule("list", "--json").stdout) == [task]
    assert "[b]Brief[/b] me." in schedule("list").stdout

    due = store.tasks.get(task["id"]).due
    store.firings.begin(task["id"], "years late", due.replace(year=due.year + 4))
    assert json.loads(schedule("cancel", task["id"], "--json").stdout)["state"] == "cancelled"
    runs = json.loads(schedule("show", task["id"], "--json").stdout)["runs"]
    assert [run["kind"] for run in runs] == ["task_missed", "task_ended"]
    assert "stopped" in schedule("show", task["id"]).stdout

    schedule("delete", task["id"])
    with pytest.raises(BadInput, match="no scheduled task"):
        schedule("run", task["id"])
    assert schedule("list").stdout == "There are no scheduled tasks.\n"
