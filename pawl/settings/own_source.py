"""The `policy.own_source` section: which of Pawl's own files a proposal may touch, and how it is verified."""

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
"""The checks that work inside a sandbox, which has no Temporal, no further sandbox and no room for a huge file."""


class OwnSourcePolicy(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    checkout: Path = Field(
        description="A git checkout of Pawl. Pawl fetches its `HEAD`, and never writes there."
    )
    paths: tuple[str, ...] = Field(
        min_length=1, description="Patterns of the files that a proposal may touch."
    )
    verify: str | None = Field(
        default=None,
        pattern=r"\S",
        description="A shell command that must exit 0. By default the linters and some tests, or only a syntax check.",
    )
    environment: Path | None = Field(
        default=None,
        description="A virtual environment that the sandbox may read. By default `.venv` in the checkout.",
    )
    seconds: PositiveFloat = Field(default=900, description="The time limit of a verification.")
    memory_mb: PositiveInt = Field(default=2048, description="The memory limit of a verification.")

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
