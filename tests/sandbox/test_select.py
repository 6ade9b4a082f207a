"""Choosing a backend, against a stand-in engine that answers the calls made before any container."""

import json
import os
import platform
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from sandbox.docker.backend import docker_sandbox
from sandbox.protocol import DEFAULT_IMAGE, SandboxUnavailable
from sandbox.remedies import bubblewrap_remedy, docker_remedy
from sandbox.select import open_sandbox
from tests.sandbox.support import REPOSITORY

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap runs only on Linux.")


class StandInEngine(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.info = {"MemoryLimit": True, "PidsLimit": True}
        self.pull_ends_with = {"status": "Downloaded"}
        self.has_image = False
        self.events = []


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        engine = self.server
        if "/images/" in self.path:
            self.reply(
                *((200, {"Id": "sha256:abc"}) if engine.has_image else (404, {"message": "No such image"}))
            )
        elif "/containers/" in self.path:
            self.reply(200, [])
        else:
            self.reply(200, {"ApiVersion": "1.43", **engine.info})

    def do_POST(self):
        self.server.events.append(self.path.partition("/images/")[2])
        self.server.has_image = "error" not in self.server.pull_ends_with
        self.reply(200, {"status": "Pulling"}, self.server.pull_ends_with)

    def reply(self, status, *documents):
        self.send_response(status)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()
        for chunk in [*(json.dumps(document).encode() + b"\n" for document in documents), b""]:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def log_message(self, *_):
        pass


@pytest.fixture
def engine(monkeypatch, tmp_path):
    with StandInEngine() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


@pytest.fixture
def broken_bwrap(tmp_path, monkeypatch):
    bwrap = tmp_path / "bwrap"
    bwrap.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n")
    bwrap.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")


def test_a_missing_image_is_announced_and_then_pulled_once(engine):
    for _ in range(2):
        assert docker_sandbox(DEFAULT_IMAGE, engine.events.append).environment == "docker sha256:abc"
    announcement, pull = engine.events
    assert DEFAULT_IMAGE in announcement
    assert pull == "create?tag=3.11-slim&fromImage=python"


def test_a_pull_that_fails_part_of_the_way_says_why(engine):
    engine.pull_ends_with = {"error": "no space left on device"}
    with pytest.raises(SandboxUnavailable, match=r"no space left on device\n.*docker pull"):
        open_sandbox("docker")


def test_an_engine_that_would_ignore_a_limit_is_refused(engine):
    engine.info["PidsLimit"] = False
    with pytest.raises(SandboxUnavailable, match="PidsLimit"):
        open_sandbox("docker")


def test_auto_prefers_bubblewrap_and_then_never_imports_docker(bubblewrap):
    source = "import sys, sandbox.select as s; print(s.open_sandbox().environment, 'docker' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", source], cwd=REPOSITORY, text=True)
    assert printed == f"{bubblewrap.environment} False\n"


async def test_auto_falls_back_to_docker_even_inside_an_event_loop(docker, image, broken_bwrap):
    assert open_sandbox("auto", image).environment == docker.environment


@linux_only
def test_a_named_backend_is_never_replaced_by_another(broken_bwrap, engine):
    with pytest.raises(SandboxUnavailable) as refusal:
        open_sandbox("bubblewrap")
    assert "Docker" not in str(refusal.value)


@linux_only
def test_with_no_backend_each_cause_and_remedy_is_given(broken_bwrap, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    with pytest.raises(
        SandboxUnavailable, match=r"(?s)uid map.*user namespaces.*reach the engine.*DOCKER_HOST"
    ):
        open_sandbox()


@linux_only
@pytest.mark.parametrize(
    ("setting", "value", "remedy"),
    [
        ("kernel/apparmor_restrict_unprivileged_userns", 1, '"/opt/bwrap" flags=(unconfined) {\n  userns,'),
        ("user/max_user_namespaces", 0, "sysctl -w user.max_user_namespaces="),
    ],
)
def test_the_remedy_fits_the_restriction(tmp_path, setting, value, remedy):
    (tmp_path / setting).parent.mkdir()
    (tmp_path / setting).write_text(f"{value}\n")
    assert remedy in bubblewrap_remedy("/opt/bwrap", tmp_path)


def test_macos_is_told_to_install_docker(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    assert "Use Docker" in bubblewrap_remedy(None)
    assert "Docker Desktop" in docker_remedy()
