"""The rows with many conversations at once."""

import asyncio
import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable

from benchmarks.speed.latency import alternating, scaled
from benchmarks.speed.results import Result, cpu_each
from benchmarks.speed.stage import staged

CONVERSATIONS = 50
BLOCKS = 4
MEMORY_LANES = 10
TURNS_IN_A_CONVERSATION = 10
MB = 1e6


async def throughput(scale: float) -> Result:
    each, blocks = scaled(4, scale), scaled(BLOCKS, scale)

    async def block(side: Callable[[str], Awaitable[None]], turns: int) -> None:
        async def converse(number: int) -> None:
            for _ in range(turns):
                await side(f"busy-{number}")

        await asyncio.gather(*map(converse, range(CONVERSATIONS)))
        await stage.all_read()

    async with staged(baseline=True) as stage:
        sides = [stage.say, stage.update]
        seconds, cpu = defaultdict[object, float](float), {side: Counter[str]() for side in sides}
        for side in sides:
            await block(side, 1)
        for _, side in alternating(sides, blocks):
            await asyncio.sleep(1)
            with stage.counting_cpu(cpu[side]):
                began = time.perf_counter()
                await block(side, each)
                seconds[side] += time.perf_counter() - began
    turns = CONVERSATIONS * each * blocks
    return Result(
        what=f"Turns a second, {CONVERSATIONS} conversations",
        against="bare Temporal, same shape",
        unit="a second",
        value=turns / seconds[stage.say],
        baseline=turns / seconds[stage.update],
        at_least=0.4,
        note=f"{turns:,} turns each. A turn takes a CPU time of {cpu_each(cpu[stage.say], turns)}, "
        f"and a bare one {cpu_each(cpu[stage.update], turns)}.",
    )


async def memory(scale: float) -> Result:
    """New conversations keep coming, so that whatever the worker keeps for each one shows too."""
    first = scaled(1000 // TURNS_IN_A_CONVERSATION, scale)
    numbers, resident = itertools.count(), []
    async with staged() as stage:

        async def lane(conversations: "itertools.islice[int]") -> None:
            for number in conversations:
                for _ in range(TURNS_IN_A_CONVERSATION):
                    await stage.say(f"memory-{number}")

        for _ in range(10):
            conversations = itertools.islice(numbers, first)
            await asyncio.gather(*(lane(conversations) for _ in range(MEMORY_LANES)))
            resident.append(stage.processes["worker"].memory_info().rss / MB)
    turns = first * TURNS_IN_A_CONVERSATION
    return Result(
        what=f"The worker's resident memory after {10 * turns:,} turns",
        against=f"after {turns:,}",
        unit="MB",
        value=resident[-1],
        baseline=resident[0],
        at_most=1.1,
        under=300,
        note=f"{10 * first:,} conversations of {TURNS_IN_A_CONVERSATION} turns, {MEMORY_LANES} at a time. "
        f"After each {turns:,} turns: {', '.join(f'{each:.0f}' for each in resident)} MB.",
    )
