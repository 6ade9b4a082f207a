"""The layer of Python packages, with real uv and a real sandbox. The index is a folder of wheels made here."""

import json
import os
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from evals.cases import suites
from evals.cases.case import Case
from evals.episodes import plans, results
from evals.episodes.episode import run_episode
from evals.episodes.evaluations import Evaluation
from pawl.admin.backup.restoring import restore
from pawl.admin.backup.saving import save
from pawl.admin.gc.collection import collect
from pawl.agent.context import RoundAccess
from pawl.agent.packages import changing
from pawl.agent.tools.builtin import live_builtins
from pawl.agent.tools.toolbox import toolbox
from pawl.agent.turn_setup import run_approved_call
from pawl.base.entries import entry_of
from pawl.base.errors import BadInput, NotReady
from pawl.base.home import Home
from pawl.store.conversations.actions import Actions
from pawl.store.conversations.people import guest
from pawl.store.packages.registry import Packages
from pawl.store.store import Store
from sandbox.protocol import SandboxUnavailable
from tests.support.family import adopt, clone_of
from tests.support.samples import tool
from tests.support.sites import Hands
from tests.support.wheels import own_index, source_only, wheel
from workers.wiring import make_runtime

VERSION = "python3 -c 'import tiny_ink; print(tiny_ink.VERSION)'"
USES_INK = {"tools/ink.py": tool("ink", "import tiny_ink; return tiny_ink.VERSION")}


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    return own_index(tmp_path / "index", monkeypatch)


@pytest.fixture
def add(store, real_sandbox):
    return lambda *names, **how: changing.add(store, real_sandbox, list(names), **how)


def test_the_commands_add_list_and_remove_with_pins_that_stay(command, index, store):
    [added] = command("package", "add", "Tiny_Chart")
    assert (added["name"], added["version"], added["dependencies"]) == (
        "tiny-chart",
        "1.0",
        {"tiny-ink": "1.0"},
    )
    assert "only for tiny-chart" in command("package", "remove", "tiny-ink", status=1)["error"]
    refusal = command("package", "add", "tiny-chrat", status=1)["error"]
    assert refusal == "Your index has no package tiny-chrat, so nothing was installed. Check the spelling."
    assert command("package", "list") == [added]
    wheel(index, "tiny-ink", "2.0")
    assert command("package", "add", "tiny-ink")[0]["version"] == "1.0"
    assert command("package", "add", "tiny-ink", "--upgrade")[0]["version"] == "2.0"
    adopt(store, USES_INK)
    shutil.rmtree(index)
    assert command("package", "remove", "tiny-ink")["removed"] == []
    assert [each["dependencies"] for each in command("package", "list")] == [{"tiny-ink": "2.0"}]
    removal = command("package", "remove", "tiny-chart")
    assert (removal["removed"], removal["imported_by"]) == (["tiny-chart", "tiny-ink"], ["ink"])
    assert command("package", "list") == []


async def test_the_shell_has_the_layer_compiled_and_read_only(add, hands):
    await add("tiny-chart")
    compiled = "import os, tiny_ink; print(os.path.exists(tiny_ink.__spec__.cached))"
    ran = await hands.shell(
        command=f"chart && PYTHONPATH=/tmp python3 -c '{compiled}' && touch /packages/site/x"
    )
    assert ran.content.startswith("ran 1.0\nTrue\n") and "Read-only" in ran.content


async def test_a_package_that_cannot_be_had_changes_nothing_and_no_code_of_any_runs(
    add, index, hands, tmp_path
):
    mark = f"open({str(tmp_path / 'ran')!r}, 'w')"
    source_only(index, "unbuilt", mark)
    wheel(index, "foreign", tag="cp311-cp311-win_amd64")
    hooks = {"eager.pth": "import os; os._exit(9)", "sitecustomize.py": "import os; os._exit(9)"}
    wheel(index, "eager", files={"eager.py": mark, "json.py": "import os; os._exit(9)", **hooks})
    before = await add("eager")
    with pytest.raises(BadInput, match="no package absent"):
        await add("tiny-chart", "absent")
    for name in ("unbuilt", "foreign", "tiny-ink>9"):
        with pytest.raises(BadInput, match=f"{name.partition('>')[0]}.*needs a wheel"):
            await add("tiny-chart", name)
    wheel(index, "indirect", needs=[f"unbuilt @ {(index / 'unbuilt-1.0.tar.gz').as_uri()}"])
    with pytest.raises(NotReady, match="URL dependenc"):
        await add("indirect")
    for name in ("./here", "--index-url=x", "a @ file:///a.whl", "a.whl", "a\n--no-binary", ""):
        with pytest.raises(BadInput, match="does not name a package"):
            await add(name)
    assert Packages(hands.site.store).live() == before and not (tmp_path / "ran").exists()
    assert (await hands.shell(command="python3 -c 'import json; print(json.dumps(1))'")).content == "1"


@pytest.fixture
def pip_conf(index, monkeypatch):
    (index / "uv.toml").write_text("")
    for name in [each for each in os.environ if each.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(index / "pip.conf"))
    return index / "pip.conf"


async def test_pips_index_settings_are_used_where_uv_has_none(add, index, pip_conf):
    pip_conf.write_text(f"[global]\nno-index = yes\n[install]\nfind-links =\n  {index}\n")
    assert (await add("tiny-ink")).modules == {"tiny_ink"}


@pytest.mark.parametrize(("main", "extra"), [("public", "private"), ("private", "public")])
async def test_a_public_package_cannot_outbid_a_private_one(add, store, tmp_path, pip_conf, main, extra):
    def publish(index, name, version, **more):
        (tmp_path / index).mkdir(exist_ok=True)
        wheel(folder := tmp_path / index / name, name, version, **more)
        [file] = folder.glob("*.whl")
        (folder / "index.html").write_text(f'<a href="{file.name}">{file.name}</a>')

    publish("private", "ours", "1.0", needs=["mirrored", "theirs"])
    publish("public", "theirs", "1.0")
    publish("public", "mirrored", "1.0")
    shutil.copytree(tmp_path / "public/mirrored", tmp_path / "private/mirrored")
    for name, version in (("outbid", "9.0"), ("copied", "1.0")):
        publish("private", name, "1.0")
        publish("public", name, version, files={"another.py": ""})
    publish("private", "indirect", "1.0", needs=["outbid"])
    url = tmp_path.as_uri()
    pip_conf.write_text(f"[global]\nindex-url = {url}/{main}\nextra-index-url = {url}/{extra}\n")

    layer = await add("ours")
    assert layer.modules == {"ours", "mirrored", "theirs"}
    for name, confused in (("outbid", "outbid"), ("copied", "copied"), ("indirect", "outbid")):
        with pytest.raises(BadInput, match=f"different packages named {confused}"):
            await add(name)
    assert Packages(store).live() == layer

    pip_conf.write_text(f"[global]\nextra-index-url = {url}/private {url}/public\n")
    assert {pin.name: pin.version for pin in (await add("outbid")).pins}["outbid"] == "1.0"


async def test_a_tool_may_import_what_the_layer_holds(add, gate):
    assert "imports tiny_ink" in (await gate.build(USES_INK)).reason
    await add("tiny-chart")
    await gate.install({**USES_INK, "tests/test_ink.py": "import tiny_ink\ndef test(): tiny_ink.main()\n"})
    tools = toolbox((), gate.store.versions.tree(gate.store.incumbent()))
    assert (await tools["ink"].run(Hands.live(gate.runtime).site, {"a": 1, "b": 2})).content == "1.0"


async def test_the_agent_learns_how_to_ask_and_gets_a_package_only_on_approval(
    agent, runtime, store, say, model
):
    assert '{"names": ["tiny-ink"]}' in await agent("shell", command=VERSION)
    assert "does not name a package" in await agent("add_packages", names=["./here"])
    for _ in range(2):
        await agent("add_packages", names=["tiny-ink"])
    [action] = Actions(store).pending()
    assert not Packages(store).live().pins

    agent.replies("Asked.")
    turn = Actions(store).decide(action.id, approve=True).turn
    store.turns.start_live(agent.stream, turn)
    scope = RoundAccess(agent.stream, store.home.workspace, live_builtins(store), control=agent)
    await run_approved_call(runtime, scope, turn)
    agent.hears("Go on.", "other")
    assert await agent("shell", command=VERSION) == "1.0"
    await say("Hello.", "third")
    assert "these packages: tiny-ink." in str(model.requests[-1]["tools"])


async def test_neither_a_guest_nor_an_episode_can_ask(agent, store):
    agent.hears("Install it.", "theirs", guest("ann"))
    assert "There is no tool" in await agent("add_packages", names=["tiny-ink"])
    agent.hears("Install it.", tested=True)
    assert "waits for the owner" in await agent("add_packages", names=["tiny-ink"])
    assert Actions(store).pending() == []


async def test_a_run_keeps_its_layer_and_kept_results_are_keyed_by_it(add, runtime, store, settings):
    writes = json.dumps({"command": f"{VERSION} > out"})
    check = {"type": "workspace", "outputs": ["out"], "command": f"cat out; {VERSION}", "stdout": "1.0\n1.0"}
    suites.add(store, "ink", [case := Case(input=f"call shell {writes}", checks=[check])])
    without, version = results.conditions(runtime), store.incumbent()
    await add("tiny-ink")
    plans.save(store, "run", Evaluation(version=version, cases=[case.id]))
    changing.remove(store, "tiny-ink")
    assert results.conditions(runtime) == without
    assert (await run_episode(runtime, "run", case.id, version)).passed
    assert results.kept(runtime, version, settings.gate.keep) == {}
    await add("tiny-ink")
    assert list(results.kept(runtime, version, settings.gate.keep)) == [case.id]


async def test_a_restored_agent_and_a_clone_rebuild_the_same_pins(
    add, index, store, settings, real_sandbox, tmp_path
):
    await add("tiny-chart")
    wheel(index, "tiny-ink", "2.0")
    font = entry_of(b"\xff" * 9000, executable=True)
    adopt(store, {"skills/report/font": font})
    save(store, tmp_path / "backup")
    restore(home := Home(tmp_path / "restored"), tmp_path / "backup")
    for other in (Store.open(home), clone_of(store, settings, "twin")):
        assert not other.home.packages.exists()
        hands = Hands.live(make_runtime(settings, other, real_sandbox))
        ran = await hands.shell(command=f"{VERSION}; find /harness/skills -type f -perm -100 -size 9000c")
        assert ran.content.split() == ["1.0", "/harness/skills/report/font"]


async def test_a_wheel_that_was_swapped_is_refused_and_only_live_commands_go_on_without(
    add, index, hands, store
):
    await add("tiny-ink")
    wheel(index, "tiny-ink", files={"tiny_ink.py": "VERSION = 'swapped'"})
    for folder in (store.home.packages, index / "cache"):
        shutil.rmtree(folder)
    assert (await hands.shell(command="echo on")).content.startswith("on\n[Your Python packages are missing")
    with pytest.raises(SandboxUnavailable, match=r"(?i)hash mismatch"):
        await hands.but(control=None).shell(command=VERSION)
    assert list(store.home.packages.iterdir()) == []


async def test_old_layers_are_collected_and_the_live_one_stays(add, store, settings):
    await add("tiny-ink")
    [old] = store.home.packages.iterdir()
    await add("tiny-chart")
    assert collect(store, settings)["package_layers"].items == 0
    collect(store, settings, now=datetime.now(UTC) + timedelta(days=8))
    [left] = store.home.packages.iterdir()
    assert left != old
