"""Builds a layer's folder from its pins, once for each home and kind of sandbox. A folder is whole or absent."""

import asyncio
import contextlib
import os
import re
import tempfile
from collections.abc import AsyncIterator
from importlib.metadata import distributions
from pathlib import Path

from pawl.agent.packages import installer
from pawl.agent.sandboxed import PYTHON
from pawl.base.durable import try_lock
from pawl.base.encoding import digest
from pawl.base.errors import NotReady
from pawl.store.packages.layer import Layer
from pawl.store.packages.registry import Packages
from pawl.store.store import Store
from sandbox.files import remove_tree
from sandbox.protocol import Command, Limits, Mount, Sandbox, run

MOUNT = "/packages"
SITE = "site"
"""The folder in a layer that holds the packages. `call_tool` and `run_tests` know it too."""
LOOK_SECONDS = 0.1
FONTS = "fonts.conf"

_FONTS = """<fontconfig>
<include ignore_missing="yes">/etc/fonts/fonts.conf</include>
<dir>/usr/share/fonts</dir><cachedir>/tmp/.cache/fontconfig</cachedir>
</fontconfig>
"""
"""bubblewrap's sandbox has no /etc/fonts, and every chart would come with an error about that."""
_COMPILING = Limits(seconds=600, memory_mb=2048, disk_mb=4096)
_SHEBANG = re.compile(rb"\A#!(?:/bin/sh\n'''exec' .*\n' '''|.*python.*)")


async def built(store: Store, sandbox: Sandbox, layer: Layer) -> Path:
    """The layer's folder, which is built first if this home lacks it. Raises `BadInput` or `NotReady`."""
    folder = store.home.packages / f"{layer.lock[:16]}-{digest(sandbox.environment.encode())[:8]}"
    try:
        if not folder.exists():
            async with _alone(store.home.packages):
                if not folder.exists():
                    await _build(sandbox, list(Packages(store).lock_of(layer).values()), folder)
        os.utime(folder)  # `pawl gc` removes those that have not been used for long.
    except OSError as error:
        raise NotReady(f"The packages cannot be written: {error.strerror}. Check the disk.") from error
    return folder


def modules_in(folder: Path) -> dict[str, tuple[str, ...]]:
    """The top-level modules of each package in a layer, from its list of files. Nothing is imported."""
    from packaging.utils import canonicalize_name

    found: dict[str, tuple[str, ...]] = {}
    for package in distributions(path=[str(folder / SITE)]):
        code = (path.parts[0] for path in package.files or () if path.suffix in (".py", ".so"))
        names = {top.partition(".")[0] for top in code if top != "bin"}
        found[canonicalize_name(package.name)] = tuple(sorted(filter(str.isidentifier, names)))
    return found


@contextlib.asynccontextmanager
async def _alone(packages: Path) -> AsyncIterator[None]:
    """Wait for any other build in this home. It polls, so that a stopped turn can leave the queue."""
    packages.mkdir(parents=True, exist_ok=True)
    with packages.with_suffix(".lock").open("a") as lock:
        while not try_lock(lock):
            await asyncio.sleep(LOOK_SECONDS)
        yield


async def _build(sandbox: Sandbox, lines: list[str], folder: Path) -> None:
    target, draft = await installer.Target.of(sandbox), Path(tempfile.mkdtemp(dir=folder.parent))
    try:
        await installer.install(target, lines, draft / SITE)
        await asyncio.to_thread(_lay_out, draft, target.user_site)
        # A sandbox cannot write bytecode to the layer later. A file that does not compile fails when it is imported.
        options = ("-qq", "--invalidation-mode=unchecked-hash", "-x", "/tests/", f"{MOUNT}/{SITE}")
        mounts = (Mount(draft, MOUNT, writable=True),)
        await run(sandbox, Command((*PYTHON, "-m", "compileall", *options), mounts, limits=_COMPILING))
        draft.rename(folder)
    finally:
        await asyncio.to_thread(remove_tree, draft)


def _lay_out(draft: Path, user_site: str) -> None:
    """Make the draft a user base. Python looks there after the standard library, whatever `PYTHONPATH` is."""
    site, link = draft / SITE, draft / user_site
    draft.chmod(0o755)
    (draft / FONTS).write_text(_FONTS)
    link.parent.mkdir(parents=True)
    link.symlink_to(os.path.relpath(site, link.parent))
    for hook in [*site.glob("*.pth"), *site.glob("sitecustomize*"), *site.glob("usercustomize*")]:
        remove_tree(hook)  # Python would run it at every start, though nothing imported its package.
    for program in filter(Path.is_file, site.glob("bin/*")):  # uv points them at the host's Python.
        if shebang := _SHEBANG.match(content := program.read_bytes()):
            program.write_bytes(b"#!/usr/bin/env python3" + content[shebang.end() :])
