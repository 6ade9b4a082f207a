import collections
import contextlib
import ctypes
import gc
import io
import itertools
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings
from sqlalchemy import update

from pawl.base.home import Home
from pawl.cli import main
from pawl.settings.loading import load_settings
from pawl.store.changes import traffic
from pawl.store.db.database import Database
from pawl.store.db.schema import agent
from pawl.store.processes import free_ports
from pawl.store.store import Store
from sandbox.files import remove_tree
from sandbox.select import open_sandbox
from tests.support.bench import Gate
from tests.support.command_line import CommandLine
from tests.support.model_server import ModelServer
from tests.support.postgres import Postgres, find_programs
from tests.support.rig import running_rig
from tests.support.samples import SPLIT_KEY, wait_until
from workers.guardian import lifecycle
from workers.launch import collect_less
from workers.programs import ensure_temporal

DATABASE = os.environ.get("PAWL_TEST_DATABASE", "sqlite")
assert DATABASE in ("sqlite", "postgresql"), "PAWL_TEST_DATABASE is sqlite or postgresql."
ON_DISK = ("tests/sandbox/", "tests/store/test_restore_points.py")
"""Tests of what a disk does, such as reusing inode numbers. They keep to one even if `--basetemp` is in memory."""
_HAS_FAILED = pytest.StashKey[bool]()

collect_less()
# A shell's background job ignores Ctrl-C, and so would each process that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)
hypothesis_settings.register_profile("pawl", derandomize=True, deadline=None, database=None, max_examples=60)
hypothesis_settings.load_profile("pawl")

# No test may reach the developer's own agent, keys or model server.
for variable in list(os.environ):
    if variable.startswith(("ANTHROPIC_", "OPENAI_", "OTEL_", "PAWL_")) and not variable.startswith(
        "PAWL_TEST_"
    ):
        del os.environ[variable]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that needs a container, PostgreSQL or a browser is slow without being marked.

    Files with the most slow tests come first, so that no process is left with a long one at the end.
    """
    needs = {"image", "postgres", "browser"}
    for item in items:
        chosen = getattr(getattr(item, "callspec", None), "params", {})
        if (
            needs & {*item.fixturenames}
            or chosen.get("backend") == "docker"
            or chosen.get("database") == "postgresql"
        ):
            item.add_marker("slow")
    slow = collections.Counter(item.path for item in items if item.get_closest_marker("slow"))
    items.sort(key=lambda item: -slow[item.path])


def pytest_collection_finish():
    """All that was imported stays, and each full garbage collection would take a second to scan it."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Empty the folder of a test that passed: a run's files come to gigabytes, and are slow to remove later.

    pytest's own option removes the folder too, and then gives the same path to another test.
    """
    report = yield
    has_failed = item.stash[_HAS_FAILED] = report.failed or item.stash.get(_HAS_FAILED, False)
    if report.when == "teardown" and not has_failed and (folder := item.funcargs.get("tmp_path")):
        with contextlib.suppress(OSError):
            for path in folder.iterdir():
                remove_tree(path)
    return report


@pytest.fixture
def tmp_path(request, tmp_path):
    if not request.node.nodeid.startswith(ON_DISK):
        return tmp_path
    folder = Path(tempfile.mkdtemp(prefix="pawl-test-")).resolve()
    request.addfinalizer(lambda: remove_tree(folder))
    (path := folder / tmp_path.name).mkdir(mode=0o700)
    return path


@pytest.fixture(autouse=True)
def _own_tallies(tmp_path_factory, monkeypatch):
    """A frozen agent has the same id in every test, and must not be charged for what another spent."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state" / uuid.uuid4().hex))


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """Migrating takes longer than most tests, so it is done once."""
    path = tmp_path_factory.mktemp("schema") / "pawl.db"
    path.touch(mode=0o600)
    Database(path).close()
    return path


@pytest.fixture(scope="module")
def new_home(tmp_path_factory, empty_database):
    """What `store` copies, which is several times quicker than seeding an agent and making its git mirror."""
    home = Home(tmp_path_factory.mktemp("new-home"))
    shutil.copy(empty_database, home.database)
    Store.create(home, split_key=SPLIT_KEY).db.close()
    for sample in home.repository.glob("hooks/*.sample"):
        sample.unlink()
    yield home.path
    remove_tree(home.path)


@pytest.fixture(scope="session")
def postgres():
    """A PostgreSQL server that the tests of one process share. A test that kills it starts it again."""
    if find_programs() is None:
        reason = "PostgreSQL is not installed. On Debian: apt-get install postgresql"
        required = os.environ.get("PAWL_TEST_POSTGRESQL") == "required" or DATABASE == "postgresql"
        (pytest.fail if required else pytest.skip)(reason)
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """Of a database of the test's own, with Pawl's tables and no agent."""
    url = postgres.new_database()
    yield url
    postgres.drop(url)


@pytest.fixture
def database():
    """What `store` is on. A test chooses with `parametrize("database", ...)`, and a run with PAWL_TEST_DATABASE."""
    return DATABASE


@pytest.fixture
def store(request, tmp_path, database, new_home):
    home = Home(tmp_path / "home")
    home.path.mkdir(mode=0o700, exist_ok=True)
    if database == "postgresql":
        home = home.with_database(request.getfixturevalue("postgres_url"))
        if database == DATABASE:  # For tests that run commands and know only of PAWL_HOME.
            request.getfixturevalue("monkeypatch").setenv("PAWL_DATABASE__URL", home.database_url)
        created = Store.create(home, split_key=SPLIT_KEY)
    else:
        shutil.copytree(new_home, home.path, symlinks=True, dirs_exist_ok=True)
        created = Store.open(home)
        created.db.execute(update(agent).values(id=secrets.token_hex(4)))
    yield created
    created.db.close()


@pytest.fixture
def model():
    server = ModelServer()
    yield server
    server.close()


@pytest.fixture
def draws(monkeypatch):
    """`draws(a, b)` makes the draws of this process fall a, b, a, b and so on."""
    return lambda *values: monkeypatch.setattr(traffic, "chance", itertools.cycle(values).__next__)


@pytest.fixture
def open_gate(monkeypatch):
    """Every trial is won without an episode. For tests of the steps after it, which it makes twice as quick."""

    async def win(runtime, settings, run, deadline, pool):
        runtime.store.changes.advance(run.partition("/")[0], verdict="better", paused=False)

    monkeypatch.setattr("activities.trial.run_trial", win)


@pytest.fixture(scope="session")
def real_sandbox():
    return open_sandbox()


@pytest.fixture
def settings(request, store, model):
    """Change them with `@pytest.mark.settings(section={...})`."""
    overrides = dict(getattr(request.node.get_closest_marker("settings"), "kwargs", {}))
    overrides["provider"] = {"base_url": model.url, **overrides.get("provider", {})}
    overrides["gate"] = {"starter": False, "auditor": "off", **overrides.get("gate", {})}
    overrides["proposer"] = {"candidates": 1, "practice_episodes": 0, **overrides.get("proposer", {})}
    return load_settings(store.home, overrides)


@pytest.fixture
def gate(settings, store, real_sandbox, tmp_path):
    return Gate(settings, store, real_sandbox, tmp_path)


@pytest.fixture(scope="session")
def temporal():
    """One dev server. Each test has an agent, and so a task queue, of its own."""
    [port] = free_ports(None)
    server = subprocess.Popen(
        [
            *(
                ensure_temporal(None, print),
                "server",
                "start-dev",
                "--headless",
                "--ip=127.0.0.1",
                f"--port={port}",
            ),
            "--dynamic-config-value=history.transferProcessorMaxPollRPS=1000",
            # Low, so that ordinary tests cross a continue-as-new.
            "--dynamic-config-value=limit.historyCount.suggestContinueAsNew=40",
        ],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(listening)
        yield f"127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()


@pytest.fixture
async def rig(temporal, settings, store, real_sandbox, tmp_path):
    async with running_rig(temporal, settings, store, real_sandbox, tmp_path) as running:
        yield running


@pytest.fixture
def pawl(request, tmp_path, model, database):
    """Its home is that of the `store` fixture, so a test that uses both has no need of `pawl init`."""
    quick = {
        "PAWL_GATE__STARTER": "false",
        "PAWL_PROPOSER__CANDIDATES": "1",
        "PAWL_PROPOSER__PRACTICE_EPISODES": "0",
    }
    if database == "postgresql":
        quick["PAWL_DATABASE__URL"] = request.getfixturevalue("postgres_url")
    yield CommandLine(tmp_path / "home", {"ANTHROPIC_BASE_URL": model.url, **quick})
    lifecycle.down(Home(tmp_path / "home"))


@pytest.fixture
def as_another_user():
    """Calls a function while the sockets that this thread makes are nobody's."""
    if sys.platform != "linux" or os.getuid() != 0:
        pytest.skip("Only root on Linux can act as another user.")

    def call(function):
        libc = ctypes.CDLL(None)
        libc.setfsuid(65534)
        try:
            return function()
        finally:
            libc.setfsuid(0)

    return call


@pytest.fixture
def command(store, monkeypatch, capsys):
    """Runs `pawl ... --json` in this process, which is much quicker than the `pawl` fixture."""
    monkeypatch.setenv("PAWL_HOME", str(store.home.path))

    def command(*arguments, stdin=b"", status=0):
        monkeypatch.setattr(sys, "argv", ["pawl", *map(str, arguments), "--json"])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == status, printed
        return json.loads(printed.out)

    return command
