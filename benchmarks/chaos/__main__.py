"""Strike a running Pawl with seeded faults, and check what it promises. Exits 1 on a violation."""

import argparse
import contextlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from pydantic import ValidationError

from benchmarks.chaos.enclosure import enclosed
from benchmarks.chaos.result import Result, table
from benchmarks.chaos.terms import Terms
from pawl.base.environment import inherited
from pawl.base.errors import NotReady
from workers.programs import ensure_temporal

DATABASES = ("postgres", "sqlite")


def run(out: Path, runs: list[Terms]) -> list[Result]:
    """Side by side, each in an enclosure of its own."""
    with contextlib.ExitStack() as stack:
        started = []
        for terms in runs:
            (folder := out / terms.database).mkdir()
            print(f"{terms.faults} faults on {terms.database}: {folder / 'journal.jsonl'}", file=sys.stderr)
            disk = stack.enter_context(tempfile.TemporaryDirectory(prefix="pawl-disk-"))
            argv = [sys.executable, "-m", "workers.launch", "benchmarks.chaos.run"]
            argv += [disk, str(folder), terms.model_dump_json()]
            # With none of the caller's settings, keys or proxies.
            child = subprocess.Popen(
                enclosed(Path(disk), argv), env=inherited(), cwd=Path(__file__).parents[2]
            )
            stack.enter_context(child)
            stack.callback(child.kill)
            started.append(child)
        for child in started:
            child.wait()
    try:
        return [
            Result.model_validate_json((out / each.database / "result.json").read_bytes()) for each in runs
        ]
    except FileNotFoundError:
        sys.exit(f"A run did not reach its checks, for the cause above. What it left is in {out}.")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.chaos", description=__doc__, argument_default=argparse.SUPPRESS
    )
    parser.add_argument("--seed", type=int)
    parser.add_argument("--faults", type=int, help="On each database.")
    parser.add_argument("--gap", type=float, help="Mean seconds between two faults.")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--database", choices=DATABASES, help="By default both.")
    parser.add_argument("--out", type=Path, help="A new folder for the journal, logs and results.")
    options = vars(parser.parse_args())
    chosen = options.pop("out", None)
    databases = [options.pop("database")] if "database" in options else DATABASES
    if not shutil.which("unshare"):
        parser.error("It needs Linux, and `unshare` from util-linux.")
    try:
        runs = [Terms(database=each, **options) for each in databases]
        ensure_temporal(None, print)  # There is no network inside.
        out = (chosen or Path(tempfile.mkdtemp(prefix="pawl-chaos-"))).resolve()
        out.mkdir(parents=True, exist_ok=chosen is None)
    except ValidationError as error:
        parser.error(f"--{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}.")
    except (NotReady, OSError) as error:
        parser.error(str(error))
    results = run(out, runs)
    print(table(results))
    if not all(each.passed for each in results):
        sys.exit(f"It failed. The journal and a copy of the disk are in {out}.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
