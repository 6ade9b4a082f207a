import contextlib
import os
import shutil

import pytest
from temporalio.client import WorkflowFailureError

from activities.payloads import ChangeRef
from pawl.admin.export import export_change
from pawl.base.errors import BadInput
from pawl.cli.following import report_change
from pawl.settings.loading import load_settings
from pawl.store.changes import adoption
from pawl.store.changes.own_source import proposals
from tests.support.forge import Forge, git, heads, source_checkout
from tests.support.histories import save_histories
from tests.support.model_server import Hold, api_error, text, tool_call
from tests.support.samples import edit, products, until

BETTER = {"app/sums.py": "def add(a, b):\n    return b + a\n"}
BROKEN = {"app/sums.py": "def add(a, b):\n    return a - b\n"}


@pytest.fixture
def checkout(tmp_path):
    return source_checkout(tmp_path / "checkout")


@pytest.fixture
def settings(request, store, model, checkout):
    """The marker's `own_source` is merged into the terms."""
    overrides = dict(getattr(request.node.get_closest_marker("settings"), "kwargs", {}))
    terms = {"checkout": checkout, "paths": ["app/**", "tests/**"], "verify": "./check"}
    policy = {"own_source": terms | overrides.pop("own_source", {})}
    return load_settings(store.home, {**overrides, "provider": {"base_url": model.url}, "policy": policy})


@pytest.fixture
def request_change(store, settings, checkout, tmp_path_factory):
    def request(files=None):
        if files is None:
            return proposals.request(store, settings.policy, "Tidy the sums.").id
        copy = shutil.copytree(checkout, tmp_path_factory.mktemp("edited") / "copy", symlinks=True)
        return proposals.request(store, settings.policy, "", edit(copy, files)).id

    return request


@pytest.fixture
def improve(rig, request_change):
    async def run(files=None):
        await rig.control.enqueue_change(change_id := request_change(files))
        return await rig.outcome(change_id)

    return run


def write(files):
    [(path, content)] = files.items()
    return tool_call("write_file", path=path, content=content)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.settings(spend={"prices": {"claude-sonnet-5-6": {"input": 3, "output": 15}}})
async def test_the_models_edit_ends_as_a_branch_and_nothing_else(
    improve, store, model, checkout, tmp_path, capsys
):
    before, incumbent = contents(checkout), store.incumbent()
    look = tool_call("shell", command="echo once >> app/old.py; cat gate.py")
    outage = api_error(529, "overloaded_error")
    model.answers(look, write(BROKEN), tool_call("check"), outage, write(BETTER), text("Done."))
    change = await improve()

    assert (change.state, change.tier, change.base, change.candidate) == ("inconclusive", "high", None, None)
    assert model.requests[1].result == "THRESHOLD = 20" and "add is broken" in model.requests[3].result
    assert len(model.requests) == 6, "after the outage, the earlier calls are answered from the record"
    assert store.spend.change_usd(change.id) > 0
    branch = f"pawl/{change.id}"
    assert heads(store.home.staging) == {branch: change.own_source.commit}
    assert git(store.home.staging, "show", f"{branch}:app/old.py") == "once"
    assert store.changes.diff_for_agent(change) == ""
    report_change(store, change, as_json=False)
    shown = capsys.readouterr().out
    assert "+    return b + a" in shown and "pawl export" in shown and "pawl approve" not in shown

    with pytest.raises(BadInput, match="never adopts"):
        adoption.approve(store, change.id, store.home.owner_token.read_text())
    assert adoption.adopt(store, change.id) == change

    with contextlib.closing(Forge(tmp_path / "forge")) as forge:
        destinations = {"remote": str(tmp_path / "not-this-one.git"), "own_source": forge.settings}
        done = export_change(store, load_settings(store.home, {"export": destinations}), change.id)
    assert heads(forge.remote) == {"main": git(checkout, "rev-parse", "HEAD"), branch: done.commit}
    assert (done.commit, done.pull_request) == (change.own_source.commit, forge.pulls[0]["html_url"])
    assert "./check" in done.description
    assert (contents(checkout), store.incumbent()) == (before, incumbent)


async def test_what_fails_or_is_denied_gets_no_branch(rig, improve, store, settings):
    failed = await improve(BROKEN)
    assert failed.state == "rejected" and failed.reason.endswith("AssertionError: add is broken")
    listed = await rig.say("call list_changes {}")
    assert (failed.id in listed, "broken" in listed) == (True, False)
    with pytest.raises(BadInput, match="only a verified change"):
        export_change(store, settings, failed.id)

    denied = await improve({**BETTER, "gate.py": "THRESHOLD = 1\n"})
    assert (denied.state, denied.tier, denied.step) == ("rejected", "denied", "build")
    assert "does not open gate.py" in denied.reason and denied.own_source.commit is None
    rig.add_suite("products", products())
    quoting = await improve({"app/sums.py": f"raise SystemExit({products()[0].input!r})"})
    assert quoting.reason.startswith("It holds the text or the answers of cases")
    assert "changes nothing" in (await improve({})).reason
    assert heads(store.home.staging) == {}


async def test_what_the_proposer_leaves_beside_its_edit_is_not_verified(improve, model):
    hidden = tool_call("shell", command="mkdir build; cp app/sums.py build/")
    model.answers(hidden, write({"app/sums.py": "from build.sums import add\n"}), text("Done."))
    change = await improve()
    assert change.state == "rejected" and "No module named 'build'" in change.reason


@pytest.mark.settings(
    own_source={"verify": "python3 -c 'import library'; env; ls /environment; touch /environment/lib/a"}
)
async def test_verification_gets_a_read_only_environment_and_no_secret(improve, checkout, monkeypatch):
    monkeypatch.setenv("A_SECRET", "hunter2")
    packages = {
        "lib/python3.11/site-packages/library.py": "print('imported')",
        "pyvenv.cfg": "",
        "pip.conf": "",
    }
    edit(checkout, {".gitignore": ".venv/\n"})
    git(checkout, "commit", "--quiet", "--all", "--message=Ignore the environment")
    edit(checkout / ".venv", packages)
    reason = (await improve(BETTER)).reason
    assert "imported" in reason and "Read-only file system" in reason
    assert "hunter2" not in reason and "pip.conf" not in reason


@pytest.mark.settings(own_source={"verify": None})
async def test_without_an_environment_the_default_checks_syntax(improve):
    assert (await improve(BETTER)).state == "inconclusive"
    assert "SyntaxError" in (await improve({"app/sums.py": "def add(:\n"})).reason


@pytest.mark.settings(limits={"rounds": 2})
async def test_a_model_that_never_finishes_or_edits_nothing_ends_the_change(improve, model):
    model.script = lambda request: tool_call("no_such_tool")
    endless = await improve()
    assert endless.state == "failed" and "`limits.rounds`" in endless.reason and len(model.requests) == 2
    model.answers(text("It is fine as it is."))
    assert (await improve()).reason == "No edit was proposed. It is fine as it is."


async def test_the_sweep_starts_it_and_temporal_cancels_it(rig, request_change, store, model):
    model.script = hold = Hold(lambda request: True)
    workspaces, change_id = set(store.home.workspaces.iterdir()), request_change()
    await rig.control.sweep()
    await until(hold.reached.is_set)
    await rig.control.cancel(change_id)
    with pytest.raises(WorkflowFailureError):
        await rig.client.get_workflow_handle(change_id).result()
    hold.release.set()
    assert store.changes.get(change_id).state == "cancelled"
    assert set(store.home.workspaces.iterdir()) == workspaces


async def test_the_harness_workflow_cannot_make_it_a_candidate(rig, request_change, store):
    """Anyone who reaches Temporal can start that one, and to it a new test file is a low-tier edit."""
    rig.add_suite("products", products())
    change_id = request_change({"tests/test_more.py": ""})
    await rig.client.execute_workflow(
        "ImprovementWorkflow", ChangeRef(change=change_id), id=change_id, task_queue=rig.control.task_queue
    )
    change = store.changes.get(change_id)
    assert (change.state, change.candidate) == ("failed", None) and "own source" in change.reason


@pytest.mark.skipif("PAWL_TEST_SAVE_HISTORIES" not in os.environ, reason="only run to add histories")
async def test_save_histories(improve, rig, request_change, model):
    await improve(BETTER)
    await improve({"gate.py": ""})
    model.script = hold = Hold(lambda request: True)
    await rig.control.enqueue_change(cancelled := request_change())
    await until(hold.reached.is_set)
    await rig.control.cancel(cancelled)
    with pytest.raises(WorkflowFailureError):
        await rig.client.get_workflow_handle(cancelled).result()
    await save_histories(rig)
