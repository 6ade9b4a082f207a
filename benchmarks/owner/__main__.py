"""python -m benchmarks.owner [PART ...] --work DIR: run it, or go on with it. README.md gives the method."""

import argparse
import fcntl
import signal
import sys
from pathlib import Path

from benchmarks.owner import checks, results
from benchmarks.owner.month_report import MonthReport
from benchmarks.owner.parts import MONTH, PARTS, month
from benchmarks.owner.report import Report
from benchmarks.owner.run import play
from pawl.base.errors import BadInput, PawlError
from pawl.cli.output import tell

MOST_ROUNDS = 1000


def main(arguments: list[str] | None = None) -> int:
    given = _parse(arguments)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts without it.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    path = given.work.resolve() / "results.jsonl"
    try:
        if not (given.report or given.misses):
            _run(given, path)
        stored = results.read(path)
    except KeyboardInterrupt:
        tell("Stopped. The same command goes on from here.")
        return 130
    except (PawlError, OSError) as error:
        tell(f"Error: {error}")
        return 1
    of_the_month = [each for each in stored if each.part in MONTH]
    reports: list[Report | MonthReport] = [MonthReport(of_the_month)] if of_the_month else []
    if (others := [each for each in stored if each.part not in MONTH]) or not stored:
        reports.insert(0, Report(others))
    print("\n\n".join(each.misses() if given.misses else each.markdown() for each in reports))
    return 0


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.owner", description=__doc__)
    add = parser.add_argument
    parts = f"{', '.join(PARTS)}, which are the default; or month, which is {', '.join(MONTH)}"
    add("parts", nargs="*", metavar="PART", help=parts)
    add(
        "--habit",
        action="append",
        default=[],
        metavar="NAME",
        help="for a pilot of the month; may be repeated",
    )
    add("--rounds", type=int, default=MOST_ROUNDS, metavar="N", help="stop the month's loop after N changes")
    add("--model", default="local", help="as the setting `model`; by default the embedded one")
    add("--work", type=Path, required=True, metavar="DIR", help="for the results, and a home for each part")
    add("--first", type=int, metavar="N", help="stop each part after its first N messages")
    add("--report", action="store_true", help="run nothing; report what the work folder holds")
    add("--misses", action="store_true", help="run nothing; print each exchange that failed a check")
    given = parser.parse_args(arguments)
    given.parts = [name for each in given.parts or PARTS for name in (MONTH if each == "month" else [each])]
    if unknown := set(given.parts) - {*PARTS, *MONTH}:
        parser.error(f"there is no part {unknown.pop()!r}; choose from {parts}")
    if unknown := set(given.habit) - set(names := checks.month().names):
        parser.error(f"the month has no habit {unknown.pop()!r}; choose from {', '.join(names)}")
    if given.habit and not set(given.parts) <= set(MONTH):
        parser.error("--habit goes only with the part month")
    if not 1 <= given.rounds <= MOST_ROUNDS:
        parser.error(f"--rounds takes a number from 1 to {MOST_ROUNDS}")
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
        parts = PARTS | month(given.habit)
        for name in given.parts:
            play(name, parts[name], given.model, path, given.first, given.rounds)


if __name__ == "__main__":
    sys.exit(main())
