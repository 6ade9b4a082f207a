"""Runs uv on the host, for the sandbox's Python. It takes only wheels, and unpacking one runs none of its code.

uv reads its own index and mirror settings. pip's, which it ignores, are translated for it.
"""

import asyncio
import configparser
import contextlib
import json
import os
import re
import sys
import tempfile
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pawl.agent.sandboxed import sandboxed_command
from pawl.base.environment import PACKAGE_INDEXES, inherited
from pawl.base.errors import BadInput, NotReady, PawlError
from pawl.base.wording import excerpt
from pawl.store.packages.layer import Pin
from sandbox.protocol import Command, Sandbox, SandboxUnavailable, run

TIMEOUT_SECONDS = 600

_GLIBC = (17, 28, *range(31, 41))
"""The minor versions of glibc that uv can install for."""
_PINNED = re.compile(r"([a-z0-9-]+)(?:\[.*\])?==([^\s;]+)")
_ABSENT = re.compile(r"Because (\S+) was not found in the ")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s@]+@")

_UV_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
_UV_KEYS = {"index", "index-url", "extra-index-url", "find-links", "no-index"}
_FROM_PIP = {
    "find-links": ("UV_FIND_LINKS", ","),
    "trusted-host": ("UV_INSECURE_HOST", " "),
}
"""For each of pip's settings, uv's variable and what separates its values."""
_AS_THEY_ARE = {"cert": "SSL_CERT_FILE", "client-cert": "SSL_CLIENT_CERT", "proxy": "ALL_PROXY"}


class Indexes(NamedTuple):
    """What to run uv with. It takes each package from the first index that has it."""

    environment: dict[str, str]
    options: list[str]


def index_settings() -> list[Indexes]:
    """Each order in which the indexes could be meant. pip's settings count only if uv has no index set.

    pip does not say which index is private. Without an `index-url`, the extra ones go ahead of the public one. With
    one, it could be either, so it is put last and also first.
    """
    environment = inherited(*PACKAGE_INDEXES)
    if _uv_has_an_index():
        return [Indexes(environment, [])]
    pip = _pip_settings()
    translated = {
        name: join.join(pip[key].split()) for key, (name, join) in _FROM_PIP.items() if pip.get(key)
    }
    translated |= {name: pip[key] for key, name in _AS_THEY_ARE.items() if pip.get(key)}
    no_index = configparser.ConfigParser.BOOLEAN_STATES.get(pip.get("no-index", "").lower())
    main = pip.get("index-url", "").split()
    named = tuple(dict.fromkeys([*pip.get("extra-index-url", "").split(), *main]))

    def in_order(urls: tuple[str, ...]) -> Indexes:
        # Without an `index-url`, the public index comes last.
        first, last = (urls[:-1], urls[-1:]) if main else (urls, ())
        chosen = {
            name: " ".join(each) for name, each in (("UV_INDEX", first), ("UV_DEFAULT_INDEX", last)) if each
        }
        return Indexes(translated | chosen | environment, ["--no-index"] if no_index else [])

    return [in_order(urls) for urls in dict.fromkeys([named, tuple(dict.fromkeys([*main, *named]))])]


def _config_home() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _uv_has_an_index() -> bool:
    named = os.environ.get("UV_CONFIG_FILE")
    for path in [Path(named)] if named else [_config_home() / "uv/uv.toml", Path("/etc/uv/uv.toml")]:
        with contextlib.suppress(OSError, ValueError):  # uv reports a damaged file itself.
            settings = tomllib.loads(path.read_text())
            if _UV_KEYS & {*settings, *settings.get("pip", ())}:
                return True
    return any(map(os.environ.get, _UV_VARIABLES))


def _pip_settings() -> dict[str, str]:
    """From the files that pip reads, and then its variables. A later one overrides an earlier."""
    named = os.environ.get("PIP_CONFIG_FILE")
    folders = [Path("/etc/xdg/pip"), Path("/etc"), Path("/Library/Application Support/pip")]
    folders += [Path.home() / ".pip", _config_home() / "pip", Path.home() / "Library/Application Support/pip"]
    files = [] if named == os.devnull else [*(str(folder / "pip.conf") for folder in folders), named or ""]
    parser = configparser.RawConfigParser()
    try:
        parser.read(files)
    except (
        configparser.Error,
        UnicodeDecodeError,
    ) as error:  # Its words quote the line, which may hold a password.
        raise BadInput(
            "pip.conf cannot be read, so the index is unknown. Mend it, or set UV_DEFAULT_INDEX."
        ) from error
    given = [item for section in ("global", "install") if section in parser for item in parser.items(section)]
    given += [
        (name.removeprefix("PIP_"), value) for name, value in os.environ.items() if name.startswith("PIP_")
    ]
    return {key.lower().replace("_", "-"): value for key, value in given}


@dataclass(frozen=True)
class Target:
    """The sandbox's Python. In Docker it may differ from Pawl's own, in version and in platform."""

    version: str
    platform: str
    user_site: str
    """Where it looks for a user's packages, below `PYTHONUSERBASE`."""

    @classmethod
    async def of(cls, sandbox: Sandbox) -> "Target":
        outcome = await run(sandbox, Command(sandboxed_command("describe_python")))
        if outcome.exit_code:
            raise SandboxUnavailable(
                f"The sandbox's Python failed: {outcome.stderr.decode(errors='replace')}"
            )
        version, machine, glibc, user_site = json.loads(outcome.stdout)
        system = (
            f"manylinux_2_{max(each for each in _GLIBC if each <= glibc)}" if glibc else "unknown-linux-musl"
        )
        return cls(version, f"{machine}-{system}", user_site)


async def resolve(
    target: Target, wanted: Iterable[str], preferred: Iterable[str], upgraded: Iterable[str]
) -> tuple[list[Pin], dict[str, str]]:
    """The pins for `wanted`, and each one's line with its hashes. A `preferred` line stays unless it has to move.

    Raises `BadInput` if it matters which index goes first, as a public package may have taken a private one's name.
    """
    wanted, preferred, upgraded = list(wanted), list(preferred), list(upgraded)
    (pins, lines), *others = [
        await _compile(target, indexes, wanted, preferred, upgraded) for indexes in index_settings()
    ]
    for _, theirs in others:
        for name in sorted(lines.keys() & theirs.keys()):
            pin, *hashes = lines[name].split()
            shared = [each for each in hashes if each in theirs[name].split()]
            if not shared:
                raise BadInput(
                    f"pip's indexes hold different packages named {name}, and its settings do not say which to "
                    "trust, so nothing was installed. List the indexes in uv.toml or UV_INDEX, the private one first."
                )
            lines[name] = " ".join([pin, *shared])
    return pins, lines


async def _compile(
    target: Target, indexes: Indexes, wanted: list[str], preferred: list[str], upgraded: list[str]
) -> tuple[list[Pin], dict[str, str]]:
    with tempfile.TemporaryDirectory() as folder:
        (output := Path(folder, "lock.txt")).write_text("\n".join(preferred))
        options = [
            "--generate-hashes",
            "--no-header",
            "--no-universal",
            "--annotate",
            "--annotation-style=line",
        ]
        options += [f"--output-file={output}", *(f"--upgrade-package={name}" for name in upgraded)]
        await _uv(target, indexes, ["compile", "-", *options], wanted)
        entries = re.split(r"\n(?=\S)", output.read_text())
    pins, lines = [], {}
    for entry in entries:
        if found := _PINNED.match(entry):
            name, version = found.groups()
            needed_by = tuple(
                re.findall(r"[a-z0-9][a-z0-9-]*", entry.partition("# via")[2].partition("\n")[0])
            )
            pins.append(Pin(name=name, version=version, needed_by=needed_by))
            lines[name] = " ".join([f"{name}=={version}", *re.findall(r"--hash=\S+", entry)])
    return pins, lines


async def install(target: Target, lines: list[str], folder: Path) -> None:
    """Unpack exactly these wheels into `folder`. One whose hash is not in its line is refused."""
    options = [
        "--no-deps",
        "--require-hashes",
        "--link-mode=copy",
        "--no-compile-bytecode",
        f"--target={folder}",
    ]
    indexes = index_settings()[0]
    try:  # The hashes settle what is wanted, so uv's cache will do, and the index may be down.
        await _uv(target, indexes, ["install", "--requirement=-", "--offline", *options], lines)
    except PawlError:
        await _uv(target, indexes, ["install", "--requirement=-", *options], lines)


async def _uv(target: Target, indexes: Indexes, arguments: list[str], lines: Iterable[str]) -> None:
    from uv import find_uv_bin

    process = await asyncio.create_subprocess_exec(
        *(
            find_uv_bin(),
            "pip",
            *arguments,
            *indexes.options,
            "--quiet",
            "--color=never",
            "--only-binary=:all:",
        ),
        *(f"--python={sys.executable}", "--no-python-downloads"),
        *(f"--python-version={target.version}", f"--python-platform={target.platform}"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
        env=indexes.environment,
        cwd="/",  # uv reads settings from the folder that it is in, which could be the agent's workspace.
    )
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            _, said = await process.communicate("\n".join(lines).encode())
    except TimeoutError:
        raise NotReady(f"uv did not end in {TIMEOUT_SECONDS} seconds. Check the connection.") from None
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    if process.returncode == 0:
        return
    words = " ".join(said.decode(errors="replace").split()).removeprefix("error: ")
    cause = excerpt(_CREDENTIALS.sub("", words), 1000).rstrip(".")
    if (absent := _ABSENT.search(cause)) and "hint:" not in cause:  # A hint may say that a login was refused.
        raise BadInput(
            f"Your index has no package {absent[1]}, so nothing was installed. Check the spelling."
        )
    if "No solution found" in cause:
        raise BadInput(
            f"uv: {cause}. Check the name and the version. A package needs a wheel for the sandbox's Python "
            f"{target.version} on {target.platform}, as a build from source would run its code outside the sandbox."
        )
    raise NotReady(f"uv: {cause}. Check the connection, the index settings and the disk, and try again.")
