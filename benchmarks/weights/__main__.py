"""Train an adapter for a small model with `pawl train`, and print the gate's verdict, whatever it is.

python -m benchmarks.weights [--model NAME] [--home DIR]

It needs the `local` and `train` extras. The split of the cases and the model's sampling differ from run to run.
"""

import argparse
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pawl.base.home import Home
from pawl.base.messages import Message, ModelRequest, Text
from pawl.local.training import why_unavailable
from pawl.settings.weights import Base
from pawl.store.processes import Services
from pawl.store.store import SEED, Store
from pawl.store.versions.weights import Adapters

CASES = 300
COMPARED = 12
WORDS = (
    "apple river horse table green cloud piano tiger bread stone lemon chair ocean glass candle window "
    "garden pencil rabbit mirror forest button castle pepper ladder"
)
SETTINGS = {
    "PAWL_WEIGHTS__TAKES": "3",
    "PAWL_WEIGHTS__MIN_EXAMPLES": "8",
    "PAWL_PROVIDER__MAX_TOKENS": "24",
    "PAWL_GATE__STARTER": "false",
    "PAWL_GATE__AUDITOR": "off",  # It would be this same small model.
}


def cases() -> list[dict[str, str]]:
    draw = random.Random(0)
    chosen = draw.sample(list(itertools.combinations(WORDS.split(), 3)), CASES + COMPARED)
    lists = [draw.sample(words, 3) for words in chosen]
    return [
        {"input": f"Which word comes first in this list: {', '.join(each)}?", "target": each[0]}
        for each in lists
    ]


@dataclass(frozen=True)
class Pawl:
    home: Home
    model: str

    def __call__(self, *arguments: str) -> Any:
        ours = {"PAWL_HOME": str(self.home.path), "PAWL_MODEL": f"local:{self.model}", **SETTINGS}
        theirs = {name: value for name, value in os.environ.items() if not name.startswith("PAWL_")}
        command = [sys.executable, "-m", "pawl", *arguments, "--json"]
        done = subprocess.run(command, env=theirs | ours, stdout=subprocess.PIPE, check=False)
        if done.returncode:
            sys.exit(f"`pawl {arguments[0]}` failed.")
        return json.loads(done.stdout)

    def processes(self) -> object:
        services = Services.read(self.home)
        return services and [service.process for service in services.by_name.values()]


def train(pawl: Pawl) -> None:
    suite = pawl.home.path / "cases.jsonl"
    suite.write_text("".join(f"{json.dumps(case)}\n" for case in cases()[:CASES]))
    pawl("suite", "add", str(suite), "--name", "lists")
    began = time.monotonic()
    change = pawl("train", "--suite", "lists")
    print(f"After {time.monotonic() - began:.0f} s: {change['state']}. {change['reason']}")
    for adapter in pawl("weights"):
        losses = ", ".join(f"{loss:.3f}" for loss in adapter["losses"])
        print(
            f"Adapter: {len(adapter['episodes'])} episodes, {adapter['bytes'] / 1e6:.1f} MB, losses {losses}"
        )
    print(f"Verdict: {change['verdict']}. Fixed point: {change['fixed_point']}")
    for name in ("practice", "sealed", "e_value", "threshold", "cost_ratio"):
        print(f"  {name}: {(change['evidence'] or {}).get(name)}")
    if change["state"] in ("canary", "awaiting_approval", "inconclusive"):
        swap(pawl, change["id"])


def swap(pawl: Pawl, change: str) -> None:
    """The approval stands in for the canary, as there is no live traffic here."""
    before, store = pawl.processes(), Store.open(pawl.home)
    for command in (("approve", change), ("rollback",)):
        pawl(*command)
        reply = pawl("say", cases()[-1]["input"], "-c", command[0])["reply"]
        [called] = store.record.latest(f"conversation/{command[0]}", ["model_called"], 1)
        print(f"After `pawl {command[0]}`, {called.payload.model_dump()['model']} says {reply!r}")
    print(f"Processes restarted: {'none' if pawl.processes() == before else 'some'}")


def check_conversion(pawl: Pawl) -> None:
    """On cases that were in no suite, with the right answer in a sentence."""
    from benchmarks.weights.agreement import compare
    from pawl.local.network import Network
    from pawl.local.training.job import Example
    from pawl.local.training.rendering import for_embedded
    from pawl.settings.local_model import gguf_path

    adapters = Adapters(Store.open(pawl.home).artifacts)
    if not adapters.ids():
        return
    network, system, rendered = (
        Network(gguf_path(pawl.model), 512),
        (SEED / "prompts/system.md").read_text(),
        [],
    )
    for case in cases()[CASES:]:
        asked = ModelRequest(
            system=system, messages=[Message(role="user", content=[Text(text=case["input"])])]
        )
        answer = Message(role="assistant", content=[Text(text=f"The answer is {case['target']}.")])
        rendered.append(
            for_embedded(network.vocabulary, Example(kind="turn", source="", request=asked, answer=answer))
        )
    with tempfile.TemporaryDirectory() as folder:
        for name, content in adapters.files(adapters.ids()[-1]).items():
            Path(folder, name).write_bytes(content)
        for name, found in compare(pawl.model, Path(folder), network, rendered).items():
            print(
                f"llama.cpp against peft, {name}: the same choice for {found.same_choice} of {found.tokens} "
                f"tokens, divergence {found.divergence:.4f}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--home", type=Path, help="a new folder to keep the agent in")
    options = parser.parse_args()
    if why := why_unavailable(Base(name=options.model, id=options.model, embedded=True)):
        sys.exit(why)
    if options.home and options.home.exists():
        parser.error(f"{options.home} exists. Name a new folder.")
    with tempfile.TemporaryDirectory() as folder:
        pawl = Pawl(Home((options.home or Path(folder)).resolve()), options.model)
        pawl("init")
        try:
            pawl("up", "--detach")
            train(pawl)
        finally:
            pawl("down")
        check_conversion(pawl)
    print(f"Load average over 15 minutes: {os.getloadavg()[2]:.1f}; {os.cpu_count()} CPUs")


if __name__ == "__main__":
    main()
