"""`python -m benchmarks.fuzz broker|suites`: fuzz one target, guided by coverage, with Atheris."""

import argparse
import importlib
import os
import random
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from benchmarks.fuzz.mutation import mutate

SLOW_SECONDS = 3
"""Of CPU for one input, with the instruments on. Five minutes by the clock are a hang."""
INSTRUMENTED = {"broker": ["pawl"], "suites": ["evals"]}


class TooSlow(BaseException):
    """No handler in the code under test takes it for an ordinary error."""


def _interrupt(*_: object) -> None:
    raise TooSlow


def _is_pawls(file: Path) -> bool:
    ours = file.is_relative_to(Path(__file__).parents[2]) and not file.is_relative_to(sys.prefix)
    return ours and file != Path(__file__)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=INSTRUMENTED)
    parser.add_argument("--cpu-seconds", type=float, default=180)
    parser.add_argument("--minutes", type=float, default=60, help="by the clock, if that comes first")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder for the corpus and the findings, to go on from")
    parser.add_argument("--replay", type=Path, help="run this one finding, and show its traceback")
    options = parser.parse_args()
    module, scratch = f"benchmarks.fuzz.{options.target}", tempfile.TemporaryDirectory()
    if options.replay:
        with scratch:
            print(importlib.import_module(module).Target(Path(scratch.name)).run(options.replay.read_bytes()))
        return
    try:
        import atheris
    except ImportError:
        sys.exit("This needs Atheris: `uv pip install atheris`.")
    with atheris.instrument_imports(include=INSTRUMENTED[options.target]):
        target = importlib.import_module(module).Target(Path(scratch.name))
        for seed in target.seeds:  # What is imported lazily is instrumented too, and outside the time.
            target.run(seed)

    signal.signal(signal.SIGVTALRM, _interrupt)
    kept = options.keep or Path(tempfile.mkdtemp(prefix="fuzz-"))
    (corpus := kept / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    endings, findings, slowest, began = Counter[str](), set[str](), 0.0, time.process_time()

    deadline = time.monotonic() + 60 * options.minutes

    def note(finding: str, data: bytes) -> None:
        """The run goes on, so that one fault does not hide the others."""
        endings["faults"] += 1
        if finding not in findings:
            findings.add(finding)
            (path := kept / f"finding-{options.seed}-{len(findings)}").write_bytes(data)
            print(f"FINDING {path}: {finding}", flush=True)

    def run(data: bytes) -> None:
        nonlocal slowest
        start = time.process_time()
        signal.setitimer(signal.ITIMER_VIRTUAL, SLOW_SECONDS)
        try:
            endings[target.run(data)] += 1
        except (Exception, TooSlow) as error:
            frames = traceback.extract_tb(error.__traceback__)
            *_, frame = (each for each in frames if _is_pawls(Path(each.filename)))
            note(f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}", data)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        slowest = max(slowest, time.process_time() - start)
        if (spent := time.process_time() - began) > options.cpu_seconds or time.monotonic() > deadline:
            target.close()
            scratch.cleanup()
            print(f"{endings.total():,} inputs in {spent:.0f} CPU seconds: {dict(endings)}.")
            print(
                f"The slowest took {slowest:.2f} s. Findings: {len(findings)}. The corpus is in {corpus}.",
                flush=True,
            )
            os._exit(bool(findings))  # libFuzzer has no other way out.

    def mutator(data: bytes, most: int, seed: int) -> bytes:
        chance = random.Random(seed)
        return (
            bytes(atheris.Mutate(data, most))
            if chance.random() < 0.25
            else mutate(data, target.seeds, chance)[:most]
        )

    limits = ["-timeout=300", "-rss_limit_mb=1500", "-max_len=12000", "-len_control=0"]
    flags = [f"-seed={options.seed}", f"-artifact_prefix={kept}/", "-mutate_depth=3", *limits]
    atheris.Setup([sys.argv[0], *flags, str(corpus)], run, custom_mutator=mutator)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
