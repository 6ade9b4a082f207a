"""Draws cases from generators. A generator is untrusted code, so it runs only in a sandbox."""

import json
from collections.abc import Sequence
from pathlib import Path

from evals.cases.case import Case
from evals.formats import native_case
from pawl.agent.sandboxed import sandboxed_command
from pawl.base.encoding import decode_text
from pawl.base.errors import BadInput
from pawl.base.wording import excerpt
from pawl.settings.limits import overran
from sandbox.protocol import Command, Limits, Sandbox, run

LIMITS = Limits(seconds=60, output_bytes=32_000_000)
MAX_SOURCE_BYTES = 256_000
REMEDY = "It must define `generate(rng)`, which returns one case and depends on `rng` alone."


def starter() -> dict[str, str]:
    files = sorted(Path(__file__).parent.with_name("starter").glob("[!_]*.py"))
    return {file.stem: file.read_text(encoding="utf-8") for file in files}


async def draw(
    sandbox: Sandbox, name: str, source: str, seed: int, count: int, tags: Sequence[str] = ()
) -> list[Case]:
    order = json.dumps({"source": source, "seed": seed, "count": count, "tags": list(tags)})
    outcome = await run(sandbox, Command(sandboxed_command("generate"), limits=LIMITS), order.encode())
    if outcome.exceeded:
        raise BadInput(f"The generator {name} {overran(outcome.exceeded, LIMITS)}. Make it lighter.")
    try:
        if outcome.exit_code:
            raise ValueError(outcome.stdout.decode(errors="replace") or f"exit status {outcome.exit_code}")
        return [native_case(row) for row in json.loads(outcome.stdout)]
    except (ValueError, RecursionError) as error:
        raise BadInput(
            f"The generator {name} failed: {excerpt(str(error), 400).rstrip('.')}. {REMEDY}"
        ) from error


async def read_generator(sandbox: Sandbox, path: Path) -> str:
    """The file's source, once it has shown that it draws the same valid cases for the same seed."""
    try:
        if not path.is_file() or path.stat().st_size > MAX_SOURCE_BYTES:
            raise BadInput(f"{path} is not a file of at most {MAX_SOURCE_BYTES:,} bytes. Check the path.")
        source = decode_text(path.read_bytes())
    except (OSError, UnicodeDecodeError) as error:
        raise BadInput(f"Cannot read {path} as text: {error}. Save it as UTF-8.") from error
    first, second = [await draw(sandbox, str(path), source, seed=0, count=20) for _ in range(2)]
    if [case.id for case in first] != [case.id for case in second]:
        raise BadInput(f"{path} drew different cases for one seed; the order of a set may be why. {REMEDY}")
    return source
