import contextlib
import io
import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from rich.console import Console

from pawl.base.encoding import digest
from pawl.base.errors import BadInput
from pawl.cli.chat.markdown import ChatMarkdown, ending
from pawl.cli.stdin import compose
from tests.support.model_server import halting, text, tool_call
from tests.support.terminal import Terminal


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs util-linux's setsid")
def test_a_sitting_on_a_terminal(pawl, store, model, tmp_path):
    store.home.settings.write_text('[policy]\nask_before = ["shell"]\n')
    pawl("up", "--detach")
    terminal, release = Terminal(pawl, "chat"), threading.Event()
    try:
        terminal.enter("ello **there**\x01H")
        terminal.shows("You said: Hello \x1b[1mthere")
        terminal.enter("/bad Say hi.")
        terminal.shows("Recorded.")

        model.answers(halting("Once upon", " a time", release))
        terminal.enter("A story.")
        terminal.shows("Once upon")
        terminal.type("\x1b[200~  pasted\rmeanwhile\x1b[201~\x03")
        terminal.shows("The user stopped this turn.")
        terminal.enter("")
        terminal.shows("You said:")
        assert model.requests[-1].question == "  pasted\nmeanwhile"

        terminal.enter('call shell {"command": "echo $((6 * 7))"}')
        terminal.shows("→ shell")
        terminal.shows("waits for /approve")
        terminal.enter("/approve")
        terminal.shows("← 42")

        (note := tmp_path / "note.txt").write_text("Milk.")
        said = pawl("say", "Read this.", "--file", note, stdin="Piped.\n")["reply"]
        assert re.fullmatch(
            r"You said: Read this.\n\nPiped.\n\[Attached: /workspace/uploads/\w+/note.txt]", said
        )
        terminal.shows("Piped.")

        (bills := tmp_path / "बिल.csv").write_bytes(b"caf\xe9")
        upload = f"uploads/{digest(bills.read_bytes())[:8]}/{bills.name}"
        model.answers(*[tool_call("send_file", path=upload), text("Here it is.")] * 2)
        terminal.enter(f"/attach {bills}")
        terminal.enter("Send it back.")
        terminal.shows(f"/1/{bills.name}")
        again = pawl("say", "Once more.")
        [file] = again["files"]
        assert (file["name"], Path(file["path"]).read_bytes()) == (bills.name, b"caf\xe9")
        assert pawl("files", again["turn"]) == [file]
        terminal.shows(file["path"])

        terminal.enter("Always be brief.")
        terminal.shows("To take it back: `/rules remove 1`.")
        terminal.enter("/rules edit 1 Be terse.")
        terminal.enter("/rules")
        terminal.shows("1. Be terse.")

        terminal.enter("/fork side")
        terminal.enter("/conversations")
        terminal.shows("* side")
        terminal.enter("/quit")
        assert terminal.process.wait(60) == 0
    finally:
        release.set()
        terminal.process.kill()
    [feedback] = store.record.latest("conversation/main", ["feedback_given"], 9)
    assert (feedback.payload.rating, feedback.payload.correction) == ("down", "Say hi.")


def drawn(text, width=200):
    console = Console(file=io.StringIO(), width=width)
    console.print(ChatMarkdown(text))
    return [line.strip() for line in console.file.getvalue().splitlines() if line.strip()]


def test_markdown_loses_no_text_and_cannot_drive_the_terminal():
    assert drawn("Use <name>\n\x1b[2J &#x202e; [red]x [bank](http://evil.test)\n\n<div>kept</div>") == [
        "Use <name>",
        "\\x1b[2J &#x202e; [red]x bank (http://evil.test)",
        "<div>kept</div>",
    ]
    for same in ("2*3*4", "2**3**4", "__init__.py", "src/*/a/*.py", "[1]: http://a.test"):
        assert drawn(same) == [same]
    assert drawn("**Bold *and* 2*3*4** ![a](b.png)") == ["Bold and 2*3*4 !a (b.png)"]
    assert "".join(drawn(f"| a | b |\n|-|-|\n| 1 | {'x' * 90} |", width=40)).count("x") == 90


def test_the_end_of_a_long_draft_stays_inside_its_code_block():
    assert ending("Look:\n```sh\n# one\n# two\n# three", 2, 100) == "```sh\n# two\n# three"
    assert ending("```\ncode\n```\n" + "word " * 100, 2, 10) == "word word "


@pytest.fixture
def redirect(tmp_path, monkeypatch):
    with contextlib.ExitStack() as opened:

        def redirect(data):
            (tmp_path / "input").write_bytes(data)
            monkeypatch.setattr(sys, "stdin", opened.enter_context((tmp_path / "input").open()))

        yield redirect


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_standard_input_is_read_as_people_save_it(redirect, encoding, capsys):
    redirect("café\r\n  two\r\n".encode(encoding))
    assert compose([], has_files=False) == ("café\n  two", 0)
    assert ("it was read as" in capsys.readouterr().err) == (encoding == "cp1252")


@pytest.mark.parametrize(
    ("data", "why"), [(b"\x89PNG\0", "not text"), (b"x" * 500_000, "past the limit")], ids=len
)
def test_standard_input_that_is_no_message_is_refused(redirect, data, why):
    redirect(data)
    with pytest.raises(BadInput, match=why):
        compose(["-"], has_files=False)


def test_a_slow_command_that_is_piped_in_is_waited_for():
    code = "from pawl.cli import stdin; stdin.PIPE_SECONDS = 0; print(stdin.compose(['Sum up.'], has_files=False))"
    done = subprocess.run(
        ["bash", "-c", '(sleep 3; echo late) | "$0" -c "$1"', sys.executable, code],
        capture_output=True,
        check=True,
    )
    assert rb"Sum up.\n\nlate" in done.stdout


def test_a_pipe_that_stays_silent_does_not_hold_up_a_message(monkeypatch):
    monkeypatch.setattr("pawl.cli.stdin.PIPE_SECONDS", 0)
    reading, writing = os.pipe()
    with os.fdopen(reading) as silent, os.fdopen(writing, "w"):
        monkeypatch.setattr(sys, "stdin", silent)
        assert compose(["Hello,", "you."], has_files=False) == ("Hello, you.", None)
