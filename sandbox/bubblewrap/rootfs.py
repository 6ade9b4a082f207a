"""The read-only files of a bubblewrap sandbox: the host's programs, and Pawl's interpreter."""

import os
import site
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from sandbox.box import ENVIRONMENT, SYSTEM_PATH

INSTALLATION = Path(__file__).parents[2]
_USR = Path("/usr")
_PYTHON = Path("/opt/python")
_SYSTEM = ("/bin", "/sbin", "/lib", "/lib32", "/lib64")
_SETTINGS = ("/etc/alternatives", "/etc/ld.so.cache")


def root_options() -> list[str]:
    """The bubblewrap options that lay out the root and set the environment."""
    options = ["--ro-bind", "/usr", "/usr"]
    for path in map(Path, _SYSTEM):
        if path.is_symlink():
            options += ["--symlink", str(path.readlink()), str(path)]
        elif path.is_dir():
            options += ["--ro-bind", str(path), str(path)]
    for setting in _SETTINGS:
        options += ["--ro-bind-try", setting, setting]
    for name, value in {**ENVIRONMENT, "PATH": f"{_PYTHON}/bin:{SYSTEM_PATH}"}.items():
        options += ["--setenv", name, value]
    return options + _interpreter() + _hide(_private_in_usr())


def is_shown(path: Path) -> bool:
    """Whether every bubblewrap sandbox can read what is put at this real path."""
    shown = sys.platform == "linux" and any(path.is_relative_to(each) for each in (_USR, *_SYSTEM))
    return shown and not any(map(path.is_relative_to, _private_in_usr()))


def _interpreter() -> list[str]:
    """Put Pawl's interpreter at a fixed place. A virtual environment's is a link to, or copy of, its base."""
    prefix = Path(sys.base_prefix).resolve()
    executable = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    python3 = str(_PYTHON / "bin" / "python3")
    options = ["--symlink", python3, str(_PYTHON / "bin" / "python")]
    if prefix in (_USR, _USR / "local"):
        return [*options, "--symlink", str(executable), python3]

    # Never the whole prefix, which may be `~/.local` or the home directory itself.
    options += ["--ro-bind", str(executable), python3]
    stdlib = Path(sys.platlibdir, f"python{sysconfig.get_python_version()}")
    if (prefix / "conda-meta").is_dir():
        # conda's extension modules find the libraries that they need relative to themselves.
        options += ["--ro-bind", str(prefix / "lib"), str(_PYTHON / "lib")]
    else:
        options += ["--ro-bind", str(prefix / stdlib), str(_PYTHON / stdlib)]
        for library in prefix.glob(f"lib*/libpython{sysconfig.get_python_version()}*.so.*"):
            # pyenv's interpreter knows its library only by the path that it has on the host.
            options += ["--ro-bind", str(library), str(_PYTHON / "lib" / library.name)]
            options += ["--setenv", "LD_LIBRARY_PATH", str(_PYTHON / "lib")]
    packages = stdlib / "site-packages"
    return options + _hide([_PYTHON / packages] if (prefix / packages).is_dir() else [])


def _private_in_usr() -> list[Path]:
    """What lies under `/usr` and is not for the sandbox: installed packages, Pawl itself, a home."""
    places: list[Path | str] = [
        *_USR.glob("lib*/python3*/*-packages"),
        *_USR.glob("local/lib*/python3*/*-packages"),
        *site.getsitepackages([sys.prefix, sys.base_prefix]),
        INSTALLATION,
        os.environ.get("HOME", "/"),
    ]
    real = {Path(place).resolve() for place in places}
    # Some system accounts have `/usr/sbin` or the like for a home, and that has to stay.
    inside = {path for path in real if _USR in path.parent.parents and path.is_dir()}
    if agent := os.environ.get("PAWL_HOME"):
        # A clone's home may lie in its ancestors'.
        home = Path(agent).resolve()
        family = [home, *(each.parent for each in home.parents if each.name == "clones")]
        inside |= {path for path in family if _USR in path.parents and path.is_dir()}
    return sorted(path for path in inside if inside.isdisjoint(path.parents))


def _hide(folders: Iterable[Path]) -> list[str]:
    return [word for folder in map(str, folders) for word in ("--tmpfs", folder, "--remount-ro", folder)]
