"""Has the configured model write a family for each of a few complaints, and checks every answer by other means.

python -m benchmarks.case_writer [NAME ...]
"""

import argparse
import asyncio
import re
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

from benchmarks import embedded
from evals.cases import suites
from evals.cases.checks import Answer, Number
from evals.grading.grader import expected_by
from evals.writer import review
from evals.writer.requests import fulfil
from pawl.agent.context import Runtime
from pawl.base.errors import PawlError
from pawl.base.home import Home
from pawl.improve.hearing import Hearing
from pawl.settings.loading import load_settings
from pawl.settings.sections import HearingSettings
from pawl.store.changes.complaints import Complaints
from pawl.store.record.events import ModelCalled
from pawl.store.store import Store
from workers.wiring import make_runtime


def _dates(text: str) -> list[date]:
    """A rewording may write them otherwise than the request did."""
    text = re.sub(r"(?<=\d)(?:st|nd|rd|th)\b|,| of\b", "", text)
    return [
        date(*time.strptime(found, layout)[:3])
        for pattern, layout in (
            (r"\d{4}-\d\d-\d\d", "%Y-%m-%d"),
            (r"\b\d\d? [A-Z][a-z]+ \d{4}\b", "%d %B %Y"),
            (r"\b[A-Z][a-z]+ \d\d? \d{4}\b", "%B %d %Y"),
        )
        for found in re.findall(pattern, text)
    ]


def _days(text: str) -> object:
    first, second = _dates(text)
    return abs((second - first).days)


def _price(text: str) -> object:
    first, second = map(Decimal, re.findall(r"\d+(?:\.\d+)?", text))
    return first * second


def _weekday(text: str) -> object:
    [day] = _dates(text)
    return f"{day:%A}"


def _letters(text: str) -> object:
    [letter], [word] = re.findall(r"letter \W?(\w)\b", text), re.findall(r"\"(\w\w+)\"", text)
    return word.lower().count(letter)


@dataclass(frozen=True)
class Sample:
    request: str
    remark: str | None
    solve: Callable[[str], object] | None = None


SAMPLES = {
    "days": Sample("How many days are there from 2019-03-04 to 2023-10-23?", "No, it's 1694.", _days),
    "price": Sample("What do 37 chairs cost at $84.65 each?", None, _price),
    "weekday": Sample("What day of the week was 14 July 1989?", "It was Friday", _weekday),
    "letters": Sample('How many times is the letter r in "strawberry"?', "Wrong, there are 3.", _letters),
    "capital": Sample("What is the capital of Australia?", "It's Canberra."),
    "style": Sample("Why are there tides?", "Get to the point next time"),
    "open": Sample("Write a toast for my sister's wedding.", None),
}


async def measure(runtime: Runtime, name: str, sample: Sample, verbose: bool) -> None:
    store, began = runtime.store, time.monotonic()
    turn = store.turns.receive(name, sample.request)
    store.turns.rate(turn, "down", sample.remark)
    await Hearing(runtime, HearingSettings(), patience=0).catch_up()
    done = await fulfil(runtime, Complaints(store).for_turns([turn]).id)
    seconds = time.monotonic() - began
    calls = [each.payload for each in store.record.read(done.id) if isinstance(each.payload, ModelCalled)]
    tokens = sum(call.response.usage.tokens for call in calls)
    print(f"{name}: {done.state} in {len(calls)} calls, {tokens:,} tokens, {seconds:.0f} s. {done.reason}")
    for call in calls if verbose else []:
        print("  >", *(getattr(block, "text", "") for block in call.response.content))
    entries = review.entries(store, done.suite, sealed=True) if done.suite else []
    written, right = [each for each in entries if each.origin == "written"], 0
    for entry in written if sample.solve else []:
        assert sample.solve
        try:
            answer = f"{sample.solve(entry.input)}"
        except ValueError:
            print(f"  Not counted as right, as the checker cannot read it: {entry.input}")
            continue
        [check] = suites.load(store, entry.id)[0].all_checks
        assert isinstance(check, Answer | Number)
        right += expected_by(check, entry.input).settle(answer) == "right"
    if written:
        print(
            f"  {len(written)} cases, {right if sample.solve else 'none checked as'} right. {written[0].verified}"
        )
    # No program can say whether a wording still asks the same, or whether a fact is true.
    for entry in written[: 4 if sample.solve else None]:
        print(f"  {entry.input}  {entry.answer}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(SAMPLES)}; by default all")
    parser.add_argument("--verbose", action="store_true", help="print the model's answers")
    options = parser.parse_args()
    if unknown := set(options.names) - SAMPLES.keys():
        parser.error(f"there is no sample {unknown.pop()}")
    with tempfile.TemporaryDirectory() as folder:
        store = Store.create(Home(Path(folder) / "home"))
        with embedded.with_its_model(load_settings(store.home)) as settings:
            runtime = make_runtime(settings, store, settings.sandbox.open())

            async def measure_all() -> None:
                for name in options.names or SAMPLES:
                    await measure(runtime, name, SAMPLES[name], options.verbose)

            asyncio.run(measure_all())


if __name__ == "__main__":
    try:
        main()
    except PawlError as error:
        sys.exit(str(error))
