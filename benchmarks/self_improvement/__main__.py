"""python -m benchmarks.self_improvement [PART ...]: run it, or go on with it. README.md gives the method."""

import argparse
import asyncio
import contextlib
import fcntl
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Awaitable, Callable, Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path

from platformdirs import user_cache_path

from benchmarks import embedded
from benchmarks.self_improvement import gym, plot, recording, report
from benchmarks.self_improvement.families import DAYS_BETWEEN, EVERYDAY
from benchmarks.self_improvement.parts import FromComplaints, WithSuites
from benchmarks.self_improvement.proxy import END_OF_RECORDING
from benchmarks.self_improvement.results import Result
from benchmarks.self_improvement.stage import Halted, Source, Stage, staged
from pawl.agent.models.anthropic_api import AnthropicProvider
from pawl.agent.models.endpoints import Endpoint
from pawl.base.errors import BadInput, NotReady, PawlError
from pawl.cli.output import tell
from pawl.settings.local_model import DEFAULT_MODEL
from pawl.settings.models import MAIN, NO_KEY, ServerSettings
from sandbox.files import remove_tree
from sandbox.protocol import SandboxUnavailable

Part = Callable[[Stage], Awaitable[None]]
PARTS: dict[str, Part] = {
    "everyday": WithSuites(EVERYDAY, rounds=6, test_cases=6),
    "story": FromComplaints(DAYS_BETWEEN, rounds=3, test_cases=10),
    "gym": WithSuites(gym.FAMILIES, rounds=4, test_cases=5),
}


def main(arguments: list[str] | None = None, parts: Mapping[str, Part] = PARTS) -> int:
    given = _parse(arguments, parts)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts without it.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    status = 0
    try:
        with _work_folder(given) as work:
            try:
                if not given.report:
                    _run(given, work, {name: parts[name] for name in given.parts or parts})
            except KeyboardInterrupt:
                tell("Stopped. The same command goes on from here.")
                status = 130
            finally:
                _publish(given, work)
    except (PawlError, SandboxUnavailable) as error:
        tell(f"Error: {error}")
        return 1
    return status


def _parse(arguments: list[str] | None, parts: Mapping[str, Part]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.self_improvement", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"{', '.join(parts)}; by default all, in that order")
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--server", metavar="URL", help="a running model; by default the embedded one is started"
    )
    source.add_argument("--replay", action="store_true", help="use the recording alone, and no model")
    source.add_argument(
        "--report", action="store_true", help="run nothing; report what the work folder holds"
    )
    add("--model", default=DEFAULT_MODEL, help="the model's name")
    add("--recording", type=Path, default=Path(__file__).with_name("answers.jsonl"), metavar="FILE")
    add("--work", type=Path, metavar="DIR", help="by default in the user's cache, and temporary for a replay")
    add("--docs", type=Path, metavar="FILE", help="put the figures into this page, and the plot beside it")
    given = parser.parse_args(arguments)
    if unknown := set(given.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}; choose from {', '.join(parts)}")
    if given.server and not re.fullmatch(r"https?://[^/\s]+(/\S*)?", given.server):
        parser.error("--server takes an address such as http://127.0.0.1:8089")
    if not given.recording.parent.is_dir() or given.recording.is_dir():
        parser.error("--recording takes a file in a directory that exists")
    if given.replay and not given.recording.is_file():
        parser.error(f"--replay: there is no recording {given.recording}. Run without it to make one")
    if given.docs and not given.docs.is_file():
        parser.error(f"--docs: there is no file {given.docs}")
    return given


def _run(given: argparse.Namespace, work: Path, parts: Mapping[str, Part]) -> None:
    if "gym" in parts:
        gym.check_installed()
    with _server(given) as url:
        endpoint = url and Endpoint.of(ServerSettings(base_url=url), MAIN, given.model, embedded=True)
        model = AnthropicProvider(endpoint, NO_KEY) if endpoint else None
        asyncio.run(_run_parts(work, Source(given.recording, _sitting(given.model), model), parts))


async def _run_parts(work: Path, source: Source, parts: Mapping[str, Part]) -> None:
    for name, part in parts.items():
        (folder := work / name).mkdir(exist_ok=True)
        if (earlier := _result(folder)) and earlier.finished:
            continue
        tell(f"\n{report.TITLES[name]}, in {folder}")

        def save(result: Result, folder: Path = folder) -> None:
            (folder / "result.new").write_text(result.model_dump_json(indent=1), encoding="utf-8")
            (folder / "result.new").replace(folder / "result.json")

        try:
            async with staged(name, folder, source, save) as stage:
                await part(stage)
                stage.note(finished=True)
        except Halted as halted:
            if str(halted) != END_OF_RECORDING:
                raise NotReady(f"{halted} The same command goes on from here.") from None
            tell(END_OF_RECORDING)


def _publish(given: argparse.Namespace, work: Path) -> None:
    results = [found for name in report.TITLES if (found := _result(work / name))]
    sittings = [each for each in recording.read(given.recording) if isinstance(each, recording.Sitting)]
    print(report.markdown(results, sittings))
    if given.docs and results:
        picture = given.docs.with_suffix(".png")
        report.put_into(
            given.docs,
            report.markdown(results, sittings, picture.name if plot.draw(results, picture) else None),
        )


def _result(folder: Path) -> Result | None:
    path = folder / "result.json"
    return Result.model_validate_json(path.read_bytes()) if path.exists() else None


@contextlib.contextmanager
def _work_folder(given: argparse.Namespace) -> Iterator[Path]:
    temporary = given.replay and not given.work
    default = user_cache_path("pawl") / "self-improvement"
    work = Path(tempfile.mkdtemp(prefix="pawl-replay-") if temporary else given.work or default).resolve()
    work.mkdir(parents=True, exist_ok=True)
    try:
        with (work / "lock").open("w") as lock:
            try:
                if not given.report:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BadInput(
                    f"Another run is using {work}. `--report` shows how far it has come."
                ) from None
            yield work
    finally:
        if temporary:
            remove_tree(work)


@contextlib.contextmanager
def _server(given: argparse.Namespace) -> Iterator[str | None]:
    if given.server or given.replay:
        yield given.server
        return
    with embedded.serving(given.model, own_session=True) as url:
        yield url


def _sitting(model: str) -> recording.Sitting:
    cpu, commit = platform.machine(), "unknown"
    with contextlib.suppress(OSError):
        named = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
        cpu = named[1] if named else cpu
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        commit = subprocess.check_output(
            ["git", "rev-parse", "--short", "HEAD"],
            cwd=Path(__file__).parent,
            text=True,
            stderr=subprocess.DEVNULL,
        ).strip()
    machine = f"{os.cpu_count()} cores of {cpu}"
    return recording.Sitting(model=model, on=datetime.now(UTC).date(), machine=machine, commit=commit)


if __name__ == "__main__":
    sys.exit(main())
