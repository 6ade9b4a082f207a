"""Sandboxes that are started ahead of need."""

import asyncio
import os
import shutil
from dataclasses import replace

import psutil
import pytest

from sandbox import standby
from sandbox.protocol import Mount, run
from sandbox.standby import standing_by
from tests.sandbox.support import shell, until


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    monkeypatch.setattr(standby, "WAIT_SECONDS", 100)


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
        await (spare := sandbox._spares[command].process).started()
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
            await until(lambda: sandbox._spares[command].process.has_ended)
        elif fate == "stale":
            shutil.rmtree(folder)
            (folder / "new").mkdir(parents=True)
        else:
            monkeypatch.setattr(standby, "WAIT_SECONDS", 0.1)
            await run(sandbox, command, b"\n")
            await asyncio.sleep(0)
            await until(lambda: not sandbox._spares and not spares(tmp_path))
        assert (await run(sandbox, command, b"\n")).stdout == b"new\n" * (fate == "stale") + b"done\n"
