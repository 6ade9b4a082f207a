import pytest

from pawl.base.errors import NotReady

VALUE = b"ghp_0123456789"


def test_a_secret_is_set_replaced_listed_and_removed(command, store):
    command("secret", "set", "git", "--for", "host:example.com", "--for", "tool:a", stdin=b"an-old-one\n")
    command("secret", "set", "git", stdin=VALUE + b"\r\n")
    assert store.vault.reveal("git", "tool:a") == VALUE.decode()
    assert command("secret", "list") == [
        {"name": "git", "for": ["host:example.com", "tool:a"], "readable": True}
    ]
    command("secret", "remove", "git")
    assert command("secret", "list") == []
    assert "no secret 'git'" in command("secret", "remove", "git", status=1)["error"]


def test_a_slip_stores_nothing_and_is_not_quoted_back(command, store):
    for arguments, stdin, cause in (
        (["git", VALUE.decode(), "--for", "tool:a"], b"", "never an argument"),
        ([f"git={VALUE.decode()}", "--for", "tool:a"], VALUE, "Name the secret"),
        (["git"], VALUE, "--for"),
        (["git", "--for", "everyone"], VALUE, "--for"),
        (["git", "--for", "tool:a"], b"\n", "6 to 16,384"),
        (["git", "--for", "tool:a"], VALUE * 100_000, "6 to 16,384"),
        (["git", "--for", "tool:a"], VALUE + b"\xff", "UTF-8"),
    ):
        error = command("secret", "set", *arguments, stdin=stdin, status=1)["error"]
        assert cause in error and VALUE.decode() not in error
    assert store.vault.listed() == []


@pytest.mark.parametrize("kind", [NotReady, OSError])
def test_f21_a_commands_error_is_scrubbed(command, store, monkeypatch, kind):
    def fail(*_):
        raise kind(f"Cannot reach /bot{VALUE.decode()}/")

    store.vault.put("git", VALUE.decode(), ["tool:a"])
    monkeypatch.setattr("pawl.store.record.verify.verify_signed", fail)
    assert "/bot[secret git]/" in command("verify", status=1)["error"]


def test_f21_a_task_that_holds_a_secret_is_refused(command, store):
    store.vault.put("git", VALUE.decode(), ["tool:a"])
    said = command("schedule", "add", "--command", f"echo {VALUE.decode()}", "--every", "1h", status=1)
    assert "stored openly" in said["error"] and store.tasks.all() == []
