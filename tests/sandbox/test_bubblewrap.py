"""What only the bubblewrap backend has to get right."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from sandbox.bubblewrap import rootfs
from sandbox.bubblewrap.backend import _INIT, end_stranded, find_bwrap
from sandbox.protocol import Mount, Outcome, SandboxUnavailable, run
from sandbox.select import open_sandbox
from tests.sandbox.support import REPOSITORY, Sleeper, another_pawl, python, shell, until

pytestmark = pytest.mark.usefixtures("bubblewrap")
NOBODY = 65534


async def test_python_is_pawls_own_without_its_place_or_its_packages(bubblewrap):
    source = """
        import os, site, sys
        print(sys.version)
        print([name for path in site.getsitepackages() if os.path.isdir(path) for name in os.listdir(path)])
        print(sys.path, sys.executable, os.environ, open("/proc/1/cmdline").read(), file=sys.stderr)
    """
    outcome = await run(bubblewrap, python(source))
    assert outcome.stdout.decode() == f"{sys.version}\n[]\n"
    assert f"{Path.home()}/" not in outcome.stderr.decode()


def test_an_agents_home_under_usr_is_hidden_from_it_and_from_its_clones(tmp_path, monkeypatch):
    monkeypatch.setattr(rootfs, "_USR", tmp_path)
    (clone := tmp_path / "pawl/clones/scout").mkdir(parents=True)
    monkeypatch.setenv("PAWL_HOME", str(clone))
    assert rootfs.root_options()[-4:-2] == ["--tmpfs", str(tmp_path / "pawl")]
    assert [rootfs.is_shown(each / "backup") for each in (tmp_path, clone, tmp_path.parent)] == [
        True,
        False,
        False,
    ]


async def test_the_hosts_devices_work_but_are_not_the_commands_to_change(bubblewrap):
    source = """
        import os
        open("/dev/null", "w").write("x")
        assert os.stat("/dev/null").st_uid != os.getuid() or os.statvfs("/dev/null").f_flag & os.ST_RDONLY
    """
    assert await run(bubblewrap, python(source)) == Outcome(0, b"", b"")


@pytest.mark.parametrize(
    "attempt",
    [
        "libc = ctypes.CDLL(None); libc.memfd_create(b'uncounted', 0) < 0 and libc.perror(None)",
        "os.open('set-id', os.O_CREAT, 0o4755)",
        "open('set-id', 'w'); os.chmod('set-id', 0o4755)",
        "subprocess.run(['unshare', '--user', 'true'], check=True)",
    ],
)
async def test_ways_around_the_limits_are_refused(bubblewrap, attempt):
    outcome = await run(bubblewrap, python(f"import ctypes, os, subprocess; {attempt}"))
    assert b"not permitted" in outcome.stderr or b"not implemented" in outcome.stderr


async def test_the_sandbox_dies_with_its_owner_and_not_only_at_its_deadline():
    sleeper = Sleeper()
    with another_pawl("bubblewrap", str(sleeper), seconds=100):
        await until(sleeper.running)
    await until(lambda: not sleeper.running())


async def test_limits_hold_while_the_event_loop_is_busy(bubblewrap):
    sleeper = Sleeper()
    async with bubblewrap.start(shell(f"echo begun; {sleeper}", seconds=0.5)) as process:
        await process.read_line()
        for _ in range(100):
            time.sleep(0.1)
            if not sleeper.running():
                break
        assert not sleeper.running()


async def test_no_descriptor_or_child_outlives_a_sandbox(bubblewrap, tmp_path):
    pawl = psutil.Process()
    descriptors, children = pawl.num_fds(), set(pawl.children())
    for script in ("true", "yes"):
        await run(bubblewrap, shell(script, Mount(tmp_path, "/work", writable=True)), b"unread")
    assert pawl.num_fds() <= descriptors
    assert set(pawl.children()) <= children


async def test_tmp_is_limited_by_a_bubblewrap_too_old_to_size_it(tmp_path, monkeypatch):
    real = find_bwrap()
    old = tmp_path / "bwrap"
    old.write_text(
        "#!/bin/sh\n"
        f'[ "$1" = --help ] && {{ {real} --help | grep -v -e --size; exit; }}\n'
        'case " $* " in *" --size "* | *" --disable-userns "*) echo Unknown option >&2; exit 1;; esac\n'
        f'exec {real} "$@"\n'
    )
    old.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    command = shell("for n in $(seq 20); do head -c 1000000 /dev/zero > $n; done; sleep 100", disk_mb=4)
    assert (await run(open_sandbox("bubblewrap"), command)).exceeded == "disk"


def test_bwrap_is_found_beside_the_interpreter(tmp_path, monkeypatch):
    (tmp_path / "bwrap").symlink_to(find_bwrap())
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    assert find_bwrap() == str(tmp_path / "bwrap")


def test_the_bwrap_that_the_set_up_script_fetched_serves_another_environment(tmp_path, monkeypatch):
    fetched = tmp_path / "pawl/programs/bubblewrap/bin/bwrap"
    fetched.parent.mkdir(parents=True)
    fetched.symlink_to(find_bwrap())
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    assert find_bwrap() == str(fetched)


@pytest.mark.skipif(os.getuid() != 0, reason="This run is already an ordinary user's.")
@pytest.mark.slow
def test_an_ordinary_user_gets_the_same_promises():
    # Root's own interpreter and checkout may be out of that user's reach, hence the system's and a copy.
    with tempfile.TemporaryDirectory() as home:
        for part in ("sandbox", "tests/sandbox"):
            shutil.copytree(REPOSITORY / part, Path(home, part))
        shutil.copy(REPOSITORY / "pyproject.toml", home)
        shutil.copy(find_bwrap(), home)
        os.chown(home, NOBODY, NOBODY)

        def pytest_as_nobody(*arguments):
            return subprocess.run(
                ["/usr/bin/env", "python3", "-m", "pytest", "-p", "pytest_asyncio.plugin", *arguments],
                env={
                    "HOME": home,
                    "TMPDIR": home,
                    "PATH": f"/usr/bin:/bin:{home}",
                    "PYTHONPATH": sysconfig.get_path("purelib"),
                    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
                },
                cwd=home,
                user=NOBODY,
                group=NOBODY,
                extra_groups=[],
                capture_output=True,
                text=True,
            )

        if (attempt := pytest_as_nobody("--version")).returncode != 0:
            pytest.skip(f"An ordinary user cannot run pytest with the system's Python: {attempt.stderr}")
        need_pawl = [f"--ignore=tests/sandbox/test_{name}.py" for name in ("decoders", "packages")]
        result = pytest_as_nobody("-q", "-k", "bubblewrap or test_files", *need_pawl, "tests/sandbox")
    assert result.returncode == 0, result.stdout + result.stderr


def mounting(folder):
    return [each for each in psutil.process_iter(["cmdline"]) if str(folder) in (each.info["cmdline"] or ())]


async def test_a_start_needs_no_room_on_the_disk(bubblewrap, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", "/nowhere")
    assert (await run(bubblewrap, shell("echo started"))).stdout == b"started\n"


async def test_a_start_that_breaks_off_leaves_no_process(bubblewrap, monkeypatch, tmp_path):
    with tempfile.TemporaryFile(buffering=0) as rules, Path("/dev/full").open("wb") as info:
        monkeypatch.setattr("sandbox.bubblewrap.backend._nameless_file", iter((rules, info)).__next__)
        monkeypatch.setattr("sandbox.bubblewrap.backend._SETUP_SECONDS", 0.5)
        with pytest.raises(SandboxUnavailable):
            await run(bubblewrap, shell("true", Mount(tmp_path, "/files")))
    await until(lambda: not mounting(tmp_path))


async def test_a_start_that_its_workers_death_cut_off_is_ended_by_the_next_worker(bubblewrap, tmp_path):
    (mounted := tmp_path / "home/files").mkdir(parents=True)
    with Path("/dev/full").open(
        "wb"
    ) as info:  # bubblewrap then dies just where a kill would strand its fork.
        options = ["--unshare-all", "--info-fd", str(info.fileno()), "--bind", mounted, "/files"]
        subprocess.run([find_bwrap(), *options, "sh", "-c", _INIT], pass_fds=[info.fileno()], check=False)
    [stranded] = mounting(mounted)
    try:
        async with bubblewrap.start(shell("read line; echo $line", Mount(mounted, "/files"))) as working:
            end_stranded(tmp_path / "another home")
            assert stranded in mounting(mounted)
            end_stranded(tmp_path / "home")
            await until(lambda: stranded not in mounting(mounted))
            await working.send(b"spared\n")
            assert await working.read_line() == b"spared\n"
    finally:
        if stranded in mounting(mounted):
            stranded.kill()
