"""The few files of a home that cannot be made again from the record: settings, keys and the signed head."""

import contextlib
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import tomli_w
from pydantic import BaseModel, SecretStr

from pawl.base.durable import replace_file
from pawl.base.encoding import decode_text
from pawl.base.errors import BadInput
from pawl.base.home import Home
from pawl.settings.loading import Settings

SETTINGS, HEAD = "pawl.toml", "signing/head.json"
KEYS = ("owner.token", "secrets.key", "signing/key")
NAMES = (SETTINGS, HEAD, *KEYS)
_DATABASE = ("database", "url")


def read(home: Home, *, with_keys: bool) -> dict[str, bytes]:
    """The contents of these files, by their paths in the home."""
    found = {}
    for name in NAMES if with_keys else (SETTINGS, HEAD):
        with contextlib.suppress(FileNotFoundError):
            found[name] = (home.path / name).read_bytes()
    if SETTINGS in found:
        found[SETTINGS] = portable_settings(found[SETTINGS], with_keys=with_keys)
    return found


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    replace_file(path, content)


def portable_settings(content: bytes, *, with_keys: bool = True) -> bytes:
    """pawl.toml without `database.url`, so that a restored agent cannot reach the original's record."""
    try:
        values = tomllib.loads(decode_text(content))
    except ValueError as error:
        if with_keys:  # A slip in the settings must not cost the night's backup.
            return re.sub(rb"postgres[\w+]*://[^\s\"']*", b"", content)
        raise BadInput(
            f"{SETTINGS} cannot be read ({error}), so its keys cannot be left out. Mend it."
        ) from None
    dropped = [_drop(values, path) for path in ([_DATABASE] if with_keys else _secret_settings(Settings))]
    # Written anew it has no comments, and one of those may hold a key too.
    return content if with_keys and not any(dropped) else tomli_w.dumps(values).encode()


def _drop(table: Any, path: tuple[str, ...]) -> bool:
    if not isinstance(table, dict):
        return False
    return table.pop(path[0], None) is not None if len(path) == 1 else _drop(table.get(path[0]), path[1:])


def _secret_settings(model: type[BaseModel]) -> Iterator[tuple[str, ...]]:
    """The paths of the settings that hold secrets: those that are kept out of a `repr`."""
    for name, field in model.model_fields.items():
        if not field.repr or SecretStr in get_args(field.annotation):
            yield (name,)
        elif isinstance(field.default, BaseModel):
            yield from ((name, *path) for path in _secret_settings(type(field.default)))
