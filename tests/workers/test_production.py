"""docker-compose.yml. No image is run: Temporal is its dev server, and each of Pawl's services a local process."""

import contextlib
import time
import tomllib

import pytest

from pawl.base.home import Home
from pawl.settings.temporal import QUEUES
from pawl.store.processes import free_ports
from pawl.store.store import Store
from tests.support import compose
from tests.support.samples import GOOD, edit, products, wait_until, write_suite
from workers.programs import ensure_temporal

PASSWORDS = {"RECORD_PASSWORD": "first", "TEMPORAL_DATABASE_PASSWORD": "second"}


def test_the_tallies_outlast_the_container_and_the_home():
    services = compose.read(**PASSWORDS)["services"]
    for name in ("init", "pawl", "turns"):
        state = services[name]["environment"]["XDG_STATE_HOME"]
        assert f"state:{state}" in services[name]["volumes"]
        assert state in (compose.ROOT / "Dockerfile").read_text().split(), "or root would own the volume"


def test_the_file_has_no_default_password_and_publishes_only_on_loopback():
    for missing in PASSWORDS:
        with pytest.raises(KeyError, match=missing):
            compose.read(**{name: value for name, value in PASSWORDS.items() if name != missing})
    services = compose.read(**PASSWORDS)["services"]
    assert [name for name, each in services.items() if "ports" in each and "profiles" not in each] == ["pawl"]
    published = {name: service["ports"] for name, service in services.items() if "ports" in service}
    assert published == {"pawl": ["127.0.0.1:8484:8484"], "temporal-ui": ["127.0.0.1:8233:8080"]}
    for name, service in services.items():
        assert ("healthcheck" in service) == ("restart" in service), name
        assert not {"privileged", "cap_add", "network_mode", "pid", "container_name"} & service.keys(), name
        assert not [each for each in service.get("volumes", []) if each.startswith(("/", "."))], name
        assert "build" in service or service["image"].partition(":")[2] not in ("", "latest"), name
        for variable, value in service["environment"].items():
            assert not variable.endswith(("PASSWORD", "PWD")) or value in PASSWORDS.values(), name
        for needed, how in service.get("depends_on", {}).items():
            assert (how["condition"] == "service_healthy") == ("healthcheck" in services[needed]), name


def test_the_image_gets_every_package_and_nothing_else():
    project = tomllib.loads((compose.ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    rules = [line for line in (compose.ROOT / ".dockerignore").read_text().splitlines() if line[0] != "#"]
    let_in = {rule[1:] for rule in rules if rule.startswith("!")}
    assert (rules[0], let_in) == ("*", {*packages, "pyproject.toml", "README.md", "LICENSE", "requirements"})


def test_workers_in_homes_of_their_own_take_a_chat_and_a_change_through(
    postgres, postgres_url, temporal, model, tmp_path
):
    [console] = free_ports(None)
    services = compose.read(**PASSWORDS | {"RECORD_PASSWORD": postgres.password}, CONSOLE_PORT=console)[
        "services"
    ]
    places = {
        "record:5432/pawl": postgres_url.partition("@")[2],
        "temporal:7233": temporal,
        "0.0.0.0": "127.0.0.1",
    }
    pawl_env = {
        "ANTHROPIC_BASE_URL": model.url,
        "PAWL_GATE__STARTER": "false",
        "PAWL_GATE__AUDITOR": "off",
        "PAWL_GATE__PARALLEL": "2",
        "PATH": str(ensure_temporal(None, print).parent),
    }

    def container(name, replica=""):
        return compose.Container(services[name], tmp_path / f"{name}{replica}", places, pawl_env)

    for job in [container(name).start() for name in ("temporal-namespace", "init")]:
        assert job.process.wait() == 0, job.log.read_text()
    with contextlib.ExitStack() as stack:
        main, *others = started = [container("pawl"), container("evaluation", 1), container("evaluation", 2)]
        for each in started:
            stack.callback(each.start().stop)
        for each in started:
            wait_until(each.is_healthy)
        store = Store.open(Home(main.home, postgres_url))
        stack.callback(store.db.close)

        # From another home, which has only the settings.
        status = others[0].pawl("status")
        served = [queue for worker in status["workers"] for queue in worker["queues"]]
        assert (status["running"], sorted(served)) == (True, sorted([*QUEUES, "evaluation"]))
        assert str(main.home) in status["workspace_elsewhere"]
        others[0].pawl("say", 'call shell {"command": "echo kept > note"}')
        assert (main.home / "workspace" / "note").read_text() == "kept\n"
        assert "in another home" in others[0].pawl.error("up")

        main.pawl("suite", "add", write_suite(tmp_path / "products.jsonl", products()), "--name", "products")
        main.pawl("harness", "export", tmp_path / "edit")
        model.script = lambda request: time.sleep(0.1)
        change = main.pawl("improve", "--from", edit(tmp_path / "edit", GOOD))
        assert change["state"] == "adopted", change
        assert main.pawl("say", "What is 12 times 12?")["reply"] == "144"
        version = store.incumbent()
        assert all(any(each.home.glob(f"checkouts/{version}-*-loop")) for each in others)
        assert not [each for each in others if (each.home / "workspace").is_symlink()]
        main.pawl("verify")
        assert main.pawl("console")["console"] == f"http://127.0.0.1:{console}"

        assert [each.stop() for each in others] == [0, 0]
        others[0].pawl("claim-workspace", "--yes")
        assert main.process.wait() == 0
        assert "the workspace is now in" in (main.home / "logs" / "guardian.log").read_text()
        assert (store.incumbent(), main.pawl("status")["running"]) == (version, False)
