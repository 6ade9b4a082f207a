"""Whether a turn costs more in a long conversation: `python -m benchmarks.long_conversation`.

Two agents with a home each run on one real Temporal server, with real sandboxes and a model that answers at
once. One has a conversation of 100,000 events. The other has conversations of 100, replaced as they grow.
They take turns, in alternating order, so that both meet the same load. long_conversation.md has the whole method.
"""

import asyncio
import contextlib
import dataclasses
import statistics
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from sqlalchemy import insert
from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.testing import WorkflowEnvironment

from benchmarks.episodes import timed
from pawl.base.home import Home
from pawl.base.messages import ModelRequest, ModelResponse, Text, Usage
from pawl.settings.loading import Settings
from pawl.store.changes.traffic import Served
from pawl.store.conversations.forks import Conversations
from pawl.store.conversations.turns import conversation_stream
from pawl.store.db.schema import served, spend
from pawl.store.record.events import MessageReceived, ModelCalled, Replied, TurnStarted
from pawl.store.store import Store
from workers.launch import collect_less
from workers.programs import ensure_temporal
from workers.temporal.control import TemporalControl
from workers.wiring import make_runtime, make_worker

LONG, SHORT = 100_000, 100
EVENTS_IN_A_TURN = 4
TURNS = 125
"""Two whole cycles of the seed's compaction."""
TURNS_IN_A_SHORT_ONE = 5
TARGET = 1.2
ANSWER = ModelResponse(
    content=[Text(text="I would take the early train, and book the seats today. " * 3)],
    stop="done",
    usage=Usage(input_tokens=100, output_tokens=10),
)


class Instant:
    async def complete(
        self, request: ModelRequest, max_tokens: int, on_text: object = None, bill: object = None
    ) -> ModelResponse:
        return ANSWER


def question(number: int) -> str:
    return f"We leave for trip {number} on Friday with two children. What is the best way to get there?"


def fill(store: Store, conversation: str, turns: int) -> None:
    """What so many live turns leave in the record, its index, the traffic and the ledger. But no summary."""
    stream, version, record = conversation_stream(conversation), store.incumbent(), store.record
    reply = "".join(block.text for block in ANSWER.content if isinstance(block, Text))
    call = {"round": 0, "model": "m", "request": "", "fingerprint": "", "cost_usd": 0.0003, "seconds": 0}
    measures, costs = [], []
    with store.db.transaction() as connection:
        record.open_stream(stream, "live")
        first = store.traffic.last_number() + 1
        for number in range(first, first + turns):
            message = MessageReceived(message_id=str(number), text=question(number))
            turn = record.append(stream, message, f"message:{number}").id
            record.append(stream, TurnStarted(turn=turn, version=version, text=message.text), f"{turn}:start")
            called = ModelCalled.model_validate({**call, "turn": turn, "response": ANSWER})
            record.append(stream, called, f"{turn}:0:model:1")
            record.append(stream, Replied(turn=turn, text=reply), f"{turn}:end")
            record.anchor(stream)
            row = Served(number=number, conversation=stream, version=version, ended=True)
            keys = row.model_dump(include={"number", "conversation", "version"})
            measures.append({**keys, "turn": turn, "body": row.model_dump_json()})
            costs.append({"id": turn, "stream": stream})
        connection.execute(insert(served), measures)
        connection.execute(
            insert(spend).values(day="2026-01-01", model="m", micro_usd=300, settled=True), costs
        )


@dataclasses.dataclass
class Agent:
    store: Store
    control: TemporalControl

    async def turn(self, conversation: str, number: int) -> None:
        """From storing the message until its reply can be read."""
        turn = self.store.turns.receive(conversation, question(number))
        await self.control.deliver_turn(conversation, turn)
        while (ending := self.store.turns.ending(conversation_stream(conversation), turn)) is None:
            await asyncio.sleep(0.002)
        assert isinstance(ending, Replied), ending

    async def timed_turn(self, conversation: str, number: int) -> float:
        await asyncio.sleep(0.05)  # For the other's workflow to finish, which would otherwise be timed here.
        return await timed(self.turn(conversation, number))

    def summaries(self) -> int:
        return len(self.store.record.latest(conversation_stream("main"), ["compacted"], LONG))


@contextlib.asynccontextmanager
async def running(client: Client, store: Store) -> AsyncIterator[Agent]:
    settings, control = Settings(), TemporalControl(client, store)
    runtime = make_runtime(settings, store, settings.sandbox.open())
    runtime = dataclasses.replace(runtime, model=dataclasses.replace(runtime.model, provider=Instant()))
    async with make_worker(client, control, settings, runtime):
        yield Agent(store, control)


async def compare(long: Agent, short: Agent) -> None:
    seconds = await timed(long.turn("main", 0))
    caught_up = long.summaries()
    print(f"The first turn catches up with {caught_up} summaries in {seconds:.2f} s, and is not counted.")
    longs: list[float] = []
    shorts: list[float] = []
    for number in range(TURNS):
        name = f"short-{number // TURNS_IN_A_SHORT_ONE}"
        if number % TURNS_IN_A_SHORT_ONE == 0:
            # Its timed turns begin at 92 to 108 events. The one before them starts its workflow.
            fill(short.store, name, SHORT // EVENTS_IN_A_TURN - TURNS_IN_A_SHORT_ONE // 2 - 1)
            await short.turn(name, number)
        for agent, conversation, times in [(long, "main", longs), (short, name, shorts)][:: (-1) ** number]:
            times.append(await agent.timed_turn(conversation, number))
    [grown] = Conversations(long.store).all()
    print(
        f"{TURNS} turns each. The long conversation ends at {grown.events:,} events, "
        f"and {long.summaries() - caught_up} of its timed turns wrote a summary."
    )
    for name, average in (("mean", statistics.fmean), ("median", statistics.median)):
        slow, fast = average(longs), average(shorts)
        print(f"{name}: {slow * 1000:.1f} ms against {fast * 1000:.1f} ms, a ratio of {slow / fast:.2f}")
    print(f"The target is at most {TARGET}.")


async def measure(folder: Path) -> None:
    long, short = Store.create(Home(folder / "long")), Store.create(Home(folder / "short"))
    print(f"Writing {LONG:,} events.", flush=True)
    fill(long, "main", LONG // EVENTS_IN_A_TURN)
    async with (
        await WorkflowEnvironment.start_local(
            data_converter=pydantic_data_converter,
            dev_server_existing_path=str(ensure_temporal(None, print)),
            dev_server_database_filename=str(folder / "temporal.db"),
            dev_server_log_level="error",
            dev_server_extra_args=["--dynamic-config-value=history.transferProcessorMaxPollRPS=1000"],
        ) as temporal,
        running(temporal.client, long) as with_long,
        running(temporal.client, short) as with_short,
    ):
        await compare(with_long, with_short)


if __name__ == "__main__":
    collect_less()
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(measure(Path(scratch)))
