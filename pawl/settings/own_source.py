"""The owner's terms for proposals against Pawl's own source. Without them there are none."""

import functools
import json
from pathlib import Path

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, field_validator

SYNTAX_ONLY = "python3 -I -X pycache_prefix=/tmp/bytecode -m compileall -q ."
CHECKS = " && ".join(
    (
        "ruff check .",
        "ruff format --check .",
        "python3 /environment/bin/lint-imports",
        "python3 -m mypy",
        "python3 -m pytest -q tests/store tests/evals/gate -k 'not a_huge_file'",
    )
)
"""A sandbox can start no other sandbox and has no Temporal. It also refuses the huge file that one test makes."""


class OwnSourcePolicy(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    checkout: Path
    paths: tuple[str, ...] = Field(min_length=1)
    verify: str | None = Field(default=None, pattern=r"\S")
    environment: Path | None = None
    seconds: PositiveFloat = 900
    memory_mb: PositiveInt = 2048

    @field_validator("checkout", "environment")
    @classmethod
    def _is_a_full_path(cls, path: Path | None) -> Path | None:
        if path and not (path.is_absolute() or path.parts[:1] == ("~",)):
            raise ValueError("it must be a full path, as Pawl's processes start in other folders")
        return path and path.expanduser()

    @property
    def virtualenv(self) -> Path | None:
        """By default the one that `scripts/setup` makes in the checkout, if it is there."""
        usual = self.checkout / ".venv"
        return self.environment or (usual if usual.is_dir() else None)

    @property
    def command(self) -> str:
        return self.verify or (CHECKS if self.virtualenv else SYNTAX_ONLY)


def former_path(path: str) -> str:
    """Where 0.1.0 had this file, or would have had it. An owner's `paths` may still be in those terms."""
    moved = _moved()
    by_folder = (
        old + path.removeprefix(new) for new, old in moved["folders"].items() if path.startswith(new)
    )
    return moved["files"].get(path) or next(by_folder, path)


@functools.cache
def _moved() -> dict[str, dict[str, str]]:
    moved: dict[str, dict[str, str]] = json.loads(Path(__file__).with_name("former_paths.json").read_bytes())
    return moved
