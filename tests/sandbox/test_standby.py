"""Sandboxes that are started ahead of need."""

import asyncio
import os
import shutil
from contextlib import AsyncExitStack, ExitStack
from dataclasses import replace

import psutil
import pytest

from sandbox import standby
from sandbox.protocol import Command, Mount, run
from sandbox.standby import standing_by
from tests.sandbox.support import shell, until


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    monkeypatch.setattr(standby, "WAIT_SECONDS", 100)
    monkeypatch.setattr(standby, "HEAD_START_SECONDS", 100)


def waiting(script, *mounts, **limits):
    return replace(shell(f"read -r _; {script}", *mounts, **limits), waits_for_input=True)


def spares(folder):
    """The processes in which a command that names `folder` is waiting."""
    found = []
    for process in psutil.process_iter(["cmdline"]):
        argv = process.info["cmdline"] or []
        if argv[:2] == ["sh", "-c"] and argv[2].startswith("read") and str(folder) in argv[2]:
            found.append(process)
    return found


async def test_a_spare_is_fresh_is_used_once_and_is_not_left_behind(bubblewrap, tmp_path):
    command, used = waiting(f"ls /tmp; touch /tmp/trace; echo done # {tmp_path}"), set()
    async with standing_by(bubblewrap) as sandbox:
        for _ in range(3):
            assert (await run(sandbox, command, b"\n")).stdout == b"done\n"
            await until(lambda: spares(tmp_path))
            [spare] = spares(tmp_path)
            assert spare not in used
            used.add(spare)
        async with sandbox.start(command) as process:  # It is left while it runs.
            assert not process.has_ended
    assert not spares(tmp_path)


async def test_commands_that_run_side_by_side_each_get_a_spare_before_they_end(bubblewrap, monkeypatch):
    monkeypatch.setattr(standby, "HEAD_START_SECONDS", 0)
    monkeypatch.setattr(standby, "MAX_SPARES", 2)
    command = waiting("true")
    async with standing_by(bubblewrap) as sandbox:
        async with AsyncExitStack() as running:
            await asyncio.gather(*(running.enter_async_context(sandbox.start(command)) for _ in range(3)))
            await until(lambda: len(sandbox._spares) >= 2)
            ready = [spare.process for spare in sandbox._spares]
            async with sandbox.start(command) as first, sandbox.start(command) as second:
                assert [first, second] == ready
        left = [spare.process for spare in sandbox._spares]
    assert all(process.has_ended for process in [*ready, *left])


async def test_a_spare_is_held_to_its_limits_from_its_first_use(bubblewrap, tmp_path):
    brief = waiting(f"sleep 100 # {tmp_path}", seconds=0.2)
    command = waiting("read -r rest; eval $rest", disk_mb=1)
    async with standing_by(bubblewrap) as sandbox:
        await run(sandbox, brief, b"\n")
        await asyncio.sleep(0.3)
        await until(lambda: spares(tmp_path))
        assert (await run(sandbox, brief, b"\n")).exceeded == "time"
        await run(sandbox, command, b"\n\n")
        # After a rest, in which its census has found nothing to count.
        outcome = await run(sandbox, command, b"\nsleep 0.2; touch $(seq 300); sleep 100\n")
        assert outcome.exceeded == "disk"


async def test_a_spare_is_used_though_its_folder_was_touched_as_every_checkout_is(bubblewrap, tmp_path):
    command = waiting("true", Mount(tmp_path, "/mounted"))
    async with standing_by(bubblewrap) as sandbox:
        await run(sandbox, command, b"\n")
        await until(lambda: sandbox._spares)
        await (spare := sandbox._spares[0].process).started()
        os.utime(tmp_path)
        async with sandbox.start(command) as process:
            assert process is spare


@pytest.mark.parametrize("fate", ["killed", "stale", "expired"])
async def test_a_spare_that_will_not_do_is_replaced(bubblewrap, tmp_path, monkeypatch, fate):
    (folder := tmp_path / "mounted").mkdir()
    command = waiting(f"ls /mounted; echo done # {tmp_path}", Mount(folder, "/mounted"))
    async with standing_by(bubblewrap) as sandbox:
        await run(sandbox, command, b"\n")
        await until(lambda: spares(tmp_path))
        if fate == "killed":
            spares(tmp_path)[0].kill()
            await until(lambda: sandbox._spares[0].process.has_ended)
        elif fate == "stale":
            shutil.rmtree(folder)
            (folder / "new").mkdir(parents=True)
        else:
            monkeypatch.setattr(standby, "WAIT_SECONDS", 0.1)
            await run(sandbox, command, b"\n")
            await asyncio.sleep(0)
            await until(lambda: not sandbox._spares and not spares(tmp_path))
        assert (await run(sandbox, command, b"\n")).stdout == b"new\n" * (fate == "stale") + b"done\n"


@pytest.fixture
async def after_one(bubblewrap, tmp_path):
    """Runs a command in a series that has had one. Returns its outcome, and whether it got the spare."""
    (folder := tmp_path / "work").mkdir()
    async with standing_by(bubblewrap) as sandbox:
        with ExitStack() as series:
            first = replace(shell("touch /tmp/trace", Mount(folder, "/work", True), disk_mb=1), series=series)
            await run(sandbox, first)

            async def then(*argv, stdin=b"", meanwhile=lambda folder: None):
                [(spare, _)] = sandbox._next_in_series.values()
                await spare.started()
                meanwhile(folder)
                async with sandbox.start(replace(first, argv=argv)) as process:
                    await process.send(stdin)
                    return await process.wait(), process is spare

            yield then
            [(last, _)] = sandbox._next_in_series.values()
        await until(lambda: last.has_ended)


async def test_the_next_command_of_a_series_runs_in_a_spare_as_it_would_in_any_sandbox(bubblewrap, after_one):
    words = ["", "two\nlines\n", "it's $n `id` $(id) \\ \\n * ~ ;\t", "".join(map(chr, range(32, 127)))]
    script = 'printf "[%s]" "$@"; cat; env | sort; ls -A /tmp /proc/self/fd; exit 3'
    for more, gets_spare in (([], True), (["é\x01"], False), (["x" * 20_000], False)):
        argv = ("sh", "-c", script, "sh", *words, *more)
        expected = await run(bubblewrap, Command(argv), b"its input\n")
        assert await after_one(*argv, stdin=b"its input\n") == (expected, gets_spare)
    assert (await after_one("no-such-program"))[0].exit_code == 127


async def test_a_spare_in_a_series_is_held_to_the_disk_limit_and_charged_for_no_other_file(after_one):
    def add_a_file(folder):
        (folder / "large").write_bytes(bytes(3_000_000))

    def make_anew(folder):
        shutil.rmtree(folder)
        (folder / "new").mkdir(parents=True)

    outcome, _ = await after_one("sh", "-c", "echo more >> /work/large", meanwhile=add_a_file)
    assert (outcome.exit_code, outcome.exceeded) == (0, None)
    outcome, got_spare = await after_one("sh", "-c", "head -c 2000000 /dev/zero > /work/more")
    assert (outcome.exceeded, got_spare) == ("disk", True)
    assert (await after_one("ls", "/work", meanwhile=make_anew))[0].stdout == b"new\n"


async def test_a_file_that_replaces_a_hidden_one_between_two_commands_is_hidden_too(bubblewrap, tmp_path):
    (shared := tmp_path / "shared").mkdir()
    (tmp_path / "cover").write_text("hidden")
    mounts = Mount(shared, "/mnt/shared"), Mount(tmp_path / "cover", "/mnt/shared/backup")
    async with standing_by(bubblewrap) as sandbox:
        with ExitStack() as series:
            for _ in range(2):
                await asyncio.gather(*(spare.started() for spare, _ in sandbox._next_in_series.values()))
                (tmp_path / "next").write_text("secret")
                (tmp_path / "next").replace(shared / "backup")
                command = replace(shell("cat /mnt/shared/backup", *mounts), series=series)
                assert (await run(sandbox, command)).stdout == b"hidden"
