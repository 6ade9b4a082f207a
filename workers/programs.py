"""Finding the programs that Pawl runs, and fetching them from conda-forge where they are missing.

`python -m workers.programs` fetches the Temporal CLI, and on Linux bubblewrap, for the set-up script.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import platformdirs

from pawl.base.errors import NotReady

TEMPORAL = "temporalio-cli >=1.7,<2"
BUBBLEWRAP = "bubblewrap >=0.8"


def find_temporal(configured: Path | None = None) -> Path | None:
    if configured:
        if not (configured.is_file() and os.access(configured, os.X_OK)):
            raise NotReady(
                f"`temporal.cli` names {configured}, which is not a program. Correct or remove it."
            )
        return configured.resolve()
    found = shutil.which("temporal") or shutil.which("temporal", path=_prefix(TEMPORAL) / "bin")
    return Path(found) if found else None


def ensure_temporal(configured: Path | None, announce: Callable[[str], None]) -> Path:
    if found := find_temporal(configured):
        return found
    announce("Fetching the Temporal CLI from conda-forge, once (about 40 MB).")
    return _fetch(TEMPORAL, "temporal")


def _prefix(package: str) -> Path:
    return platformdirs.user_cache_path("pawl") / "programs" / package.split()[0]


def _fetch(package: str, program: str) -> Path:
    prefix = _prefix(package)
    command = [sys.executable, "-P", "-m", "workers.conda", package, str(prefix)]
    ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if ended.returncode:
        cause = (ended.stderr.strip().splitlines() or [f"exit status {ended.returncode}"])[-1].rstrip(".")
        raise NotReady(
            f"Could not fetch `{program}` from conda-forge: {cause}. "
            f"Check the network, or install `{program}` yourself and put it on PATH."
        )
    return prefix / "bin" / program


def main() -> None:
    try:
        ensure_temporal(None, print)
        beside_python = Path(sys.executable).with_name("bwrap")
        if sys.platform == "linux" and not (shutil.which("bwrap") or beside_python.exists()):
            print("Fetching bubblewrap from conda-forge, once.")
            beside_python.unlink(missing_ok=True)
            beside_python.symlink_to(_fetch(BUBBLEWRAP, "bwrap"))
    except NotReady as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
