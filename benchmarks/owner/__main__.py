"""python -m benchmarks.owner [PART ...] --work DIR: run it, or go on with it. README.md gives the method."""

import argparse
import fcntl
import signal
import sys
from pathlib import Path

from benchmarks.owner import results
from benchmarks.owner.parts import PARTS
from benchmarks.owner.report import Report
from benchmarks.owner.run import play
from pawl.base.errors import BadInput, PawlError
from pawl.cli.output import tell


def main(arguments: list[str] | None = None) -> int:
    given = _parse(arguments)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts without it.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    path = given.work.resolve() / "results.jsonl"
    try:
        if not (given.report or given.misses):
            _run(given, path)
        report = Report(results.read(path))
    except KeyboardInterrupt:
        tell("Stopped. The same command goes on from here.")
        return 130
    except (PawlError, OSError) as error:
        tell(f"Error: {error}")
        return 1
    print(report.misses() if given.misses else report.markdown())
    return 0


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.owner", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default all, in that order")
    add("--model", default="local", help="as the setting `model`; by default the embedded one")
    add("--work", type=Path, required=True, metavar="DIR", help="for the results, and a home for each part")
    add("--first", type=int, metavar="N", help="stop each part after its first N messages")
    add("--report", action="store_true", help="run nothing; report what the work folder holds")
    add("--misses", action="store_true", help="run nothing; print each exchange that failed a check")
    given = parser.parse_args(arguments)
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}; choose from {', '.join(PARTS)}")
    if given.first is not None and given.first < 1:
        parser.error("--first takes a number from 1")
    return given


def _run(given: argparse.Namespace, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name("lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BadInput(
                f"Another run is using {path.parent}. `--report` shows how far it has come."
            ) from None
        for part in given.parts or PARTS:
            play(part, given.model, path, given.first)


if __name__ == "__main__":
    sys.exit(main())
