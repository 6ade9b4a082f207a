"""`python -m workers.conda PACKAGE PREFIX` installs one package from conda-forge.

It is a process of its own, and skips Python's shutdown, because rattler's threads can crash that.
"""

import asyncio
import fcntl
import os
import sys
from pathlib import Path

import rattler


async def install(package: str, prefix: Path) -> None:
    prefix.mkdir(parents=True, exist_ok=True)
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        host = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], [package], virtual_packages=host)
        await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(install(sys.argv[1], Path(sys.argv[2])))
    except Exception as error:  # Rattler's errors have no common base.
        print(str(error).partition("\n")[0], file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
