"""How fast a home grows, what `pawl gc` takes back, and what signing, verifying and erasing cost.

    python -m benchmarks.record [TURNS]

A real Pawl answers from the scripted model server. Messages have 200 characters and replies 600.
"""

import asyncio
import json
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from typing import Any

from pawl.admin.erasure import erase
from pawl.admin.gc.collection import collect, usage
from pawl.base.home import Home
from pawl.client import Client
from pawl.settings.loading import Settings
from pawl.store.record.signing import Signer
from pawl.store.record.verify import verify_signed
from pawl.store.store import Store
from tests.support.command_line import CommandLine
from tests.support.model_server import ModelServer, text, tool_call
from tests.support.samples import products, write_suite

EPISODES = 40
_rng = Random(0)
_WORDS = ["".join(_rng.choices("abcdefghijklmnopqrstuvwxyz", k=_rng.randint(2, 9))) for _ in range(2000)]


def prose(characters: int) -> str:
    return " ".join(_rng.choices(_WORDS, k=characters))[:characters]


def answer(request: Any) -> Any:
    if request.question.startswith("Use a tool") and request.result is None:
        return tool_call("shell", command="seq 1000 1399")
    return text(prose(600))


def packed(store: Store) -> int:
    store.db.compact()
    return store.db.size()[0]


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return round(time.perf_counter() - began, 4)


async def talk(home: Path, opening: str, turns: int) -> None:
    client = await Client.connect(home)
    for _ in range(turns):
        assert (await client.say(f"{opening} {prose(200)}"[:200], conversation=opening)).error is None


def measure(folder: Path, model: ModelServer, turns: int) -> dict[str, float]:
    home, figures = Home(folder / "home"), dict[str, float]()
    pawl = CommandLine(home.path, {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": ""}, fresh=True)
    pawl("init")
    pawl("suite", "add", write_suite(folder / "cases.jsonl", products(EPISODES)), "--name", "products")
    store = Store.open(home)
    pawl("up", "--detach")
    try:
        for name, opening in (("turn", "Talk"), ("turn with a tool call", "Use a tool")):
            before = packed(store)
            asyncio.run(talk(home.path, opening, turns))
            figures[f"bytes for each {name}"] = (packed(store) - before) // turns
        before = packed(store)
        pawl("eval", "--suite", "products")
        figures["bytes for each episode"] = (packed(store) - before) // EPISODES
    finally:
        pawl("down")
    whole = packed(store)
    pruned = collect(store, Settings(), now=datetime.now(UTC) + timedelta(days=31))["episode_streams"].items
    figures["bytes for each pruned episode"] = (
        figures["bytes for each episode"] - (whole - packed(store)) // pruned
    )
    store.notices.tell("Something to sign.")
    figures["seconds to sign"] = seconds(Signer(store).sign)
    found = verify_signed(store)
    assert not found.problems, found.problems
    figures["events"] = found.events
    figures["seconds to verify"] = seconds(lambda: verify_signed(store))
    tracemalloc.start()
    verify_signed(store)
    figures["most bytes allocated to verify"] = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    figures["seconds to erase"] = seconds(lambda: erase(store, "Use a tool"))
    return figures | {f"bytes in {name}": size for name, size in usage(store).items()}


def main() -> None:
    model = ModelServer()
    model.script = answer
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(Path(folder), model, int(next(iter(sys.argv[1:]), 40))), indent=1))
    model.close()


if __name__ == "__main__":
    main()
