import os
import sys

import pytest

from sandbox.protocol import DEFAULT_IMAGE, Sandbox, SandboxUnavailable
from sandbox.select import open_sandbox


@pytest.fixture(scope="session")
def bubblewrap() -> Sandbox:
    if sys.platform != "linux":
        pytest.skip("bubblewrap runs only on Linux.")
    return open_sandbox("bubblewrap")


@pytest.fixture(scope="session")
def image() -> str:
    """The image for the Docker tests. Whoever names one expects them to run, so they then cannot skip."""
    if named := os.environ.get("PAWL_TEST_IMAGE"):
        return named
    from sandbox.docker.engine import connect

    try:
        connect().close()
    except SandboxUnavailable:
        pytest.skip("No Docker engine answers. Start one, or `source .ci/docker-engine`.")
    return DEFAULT_IMAGE


@pytest.fixture(scope="session")
def docker(image: str) -> Sandbox:
    return open_sandbox("docker", image)


@pytest.fixture(params=["bubblewrap", "docker"])
def backend(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture
def sandbox(request: pytest.FixtureRequest, backend: str) -> Sandbox:
    return request.getfixturevalue(backend)
