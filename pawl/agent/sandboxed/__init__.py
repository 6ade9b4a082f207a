"""Programs that run inside the sandbox. Pawl sends their source there and never imports them."""

import functools
from pathlib import Path

PYTHON = ("python3", "-I", "-S", "-B")


@functools.cache
def sandboxed_command(program: str) -> tuple[str, ...]:
    """The command that runs one of these programs. Passing its source spares a mount of Pawl itself."""
    return (*PYTHON, "-c", (Path(__file__).with_name(f"{program}.py")).read_text())
