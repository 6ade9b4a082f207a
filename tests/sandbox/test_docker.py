"""What only the Docker backend has to get right, on a real engine."""

import os

import pytest

from sandbox.docker import engine
from sandbox.protocol import Command, Mount, SandboxUnavailable, run
from sandbox.select import open_sandbox
from tests.sandbox.support import another_pawl, shell


@pytest.fixture
def api(docker):
    with engine.connect() as client:
        yield client


def containers_of(api, pid):
    return api.containers(all=True, filters={"label": f"{engine.OWNER_LABEL}={pid}"})


async def test_no_container_remains_after_an_exit_a_kill_or_a_failed_start(api, docker, tmp_path):
    await run(docker, shell("true"))
    await run(docker, shell("yes"))
    with pytest.raises(SandboxUnavailable):
        await run(docker, Command(("true",), (Mount(tmp_path, "/usr"),)))
    assert not containers_of(api, os.getpid())


def test_start_up_removes_a_dead_owners_container_and_spares_a_living_ones(api, image):
    with another_pawl("docker", "sleep 100", seconds=100) as owner:
        open_sandbox("docker", image)
        assert [container["State"] for container in containers_of(api, owner.pid)] == ["running"]
    assert containers_of(api, owner.pid)
    open_sandbox("docker", image)
    assert not containers_of(api, owner.pid)


@pytest.mark.parametrize(("seconds", "removed"), [(100, False), (-10_000, True)])
def test_a_container_from_another_machine_is_removed_only_once_expired(api, image, seconds, removed):
    no_such_pid = 2**22 + os.getpid()
    labels = engine.labels(seconds) | {engine.MACHINE_LABEL: "other", engine.OWNER_LABEL: str(no_such_pid)}
    container = api.create_container(image, ["true"], labels=labels)
    engine.remove_orphans(api)
    remaining = containers_of(api, no_such_pid)
    if remaining:
        api.remove_container(container)
    assert bool(remaining) != removed
