import os
import shutil

from pawl.store.versions.repository import Repository
from tests.support.live import adopted
from workers.guardian.supervised import spawn


def test_f20_a_process_on_the_host_inherits_only_what_is_listed(store, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "AWS_SECRET_ACCESS_KEY", "HF_TOKEN", "ANY_NAME", "BASH_ENV"):
        monkeypatch.setenv(name, "sesame")
    monkeypatch.setenv("TZ", "Europe/Oslo")
    spawn(store.home, "child", ["env"], "", {}).wait()
    git, printing = Repository(store.home.repository), ("-c", "alias.e=!env", "e")
    for seen in (
        (store.home.logs / "child.log").read_text(),
        git.text(*printing),
        git.transfer(*printing, remedy=""),
    ):
        assert "TZ=Europe/Oslo" in seen and "sesame" not in seen


def test_f20_no_git_that_keeps_the_mirror_sees_a_key(store, monkeypatch, tmp_path):
    spy, seen = tmp_path / "git", tmp_path / "seen"
    spy.write_text(f'#!/bin/sh\nenv >> {seen}\nexec {shutil.which("git")} "$@"\n')
    spy.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.defpath}")
    monkeypatch.setenv("ANY_NAME", "sesame")
    adopted(store, "a")
    assert "GIT_DIR" in seen.read_text() and "sesame" not in seen.read_text()
