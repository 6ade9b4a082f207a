"""Asks a model whether a scheduled run's reply says nothing, so that no wording of "nothing new" is sent.

A missed report costs more than a needless one. So a reply is held back only on a sure answer, and never because
the model is down or has said something else. What kind of task it is gets judged once and is kept, so that in an
outage a reminder still arrives and a watch stays silent.
"""

import asyncio
import logging
import math

from pawl.agent.context import Runtime
from pawl.agent.models.closeness import Ask
from pawl.agent.models.weighing import log_odds, weighed
from pawl.agent.prompts import reporting
from pawl.base.errors import ModelError, SpendRefused
from pawl.base.messages import ModelRequest
from pawl.base.wording import excerpt
from pawl.store.record.events import ModelCalled, Replied
from pawl.store.record.events.schedules import ReplyJudged, Verdict
from pawl.store.schedules import wording
from pawl.store.schedules.firings import verdict_key
from pawl.store.schedules.tasks import Expectation

log = logging.getLogger(__name__)

READ_CHARS = 2000
"""A longer reply is a report: what it tells could lie in a part that was not read."""
SURE = 2.5
"""Past these log-odds the embedded model holds a reply back. No report of `benchmarks/silence/tuning.tsv` passed 2."""
PATIENCE_SECONDS = 120


async def judge_run(runtime: Runtime, stream: str, reply: Replied) -> None:
    """If the reply ends a task's run, record the verdict on it. Call it before the turn ends, which acts on that."""
    store, key, calls = runtime.store, verdict_key(reply.turn), list[ModelCalled]()
    task = store.firings.answered_by(stream, reply.turn)
    if task is None or store.sent_files.of(reply.turn) or store.record.find(stream, key):
        return

    async def ask(request: ModelRequest) -> str:
        calls.append(await runtime.model.call(request, stream, reply.turn, purpose="scheduled"))
        return calls[-1].response.text

    said, prompt = wording.without_marker(reply.text), excerpt(task.job.prompt or "", READ_CHARS)
    expected, verdict = task.expectation, None
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            is_empty = not said or await says_nothing(ask, runtime, prompt, said)
            if expected is None and (is_empty or task.due):  # A later run may find the model down.
                expected = await _expectation(ask, runtime, prompt)
            verdict = _verdict(expected, said) if is_empty else "report"
    except (ModelError, SpendRefused, TimeoutError) as error:
        log.warning("The reply of %s was not judged: %s", task.id, type(error).__name__)
    with store.db.transaction():
        if expected != task.expectation and store.tasks.find(task.id):
            store.tasks.update(task.id, expectation=expected)
        if not store.turns.ending(stream, reply.turn):
            store.record.append(stream, ReplyJudged(turn=reply.turn, verdict=verdict, calls=calls), key)


async def says_nothing(ask: Ask, runtime: Runtime, task: str, said: str) -> bool:
    if len(said) > READ_CHARS:
        return False
    asked, answers = reporting.found(task, said), ["Nothing", "Alert"]
    told = await weighed(ask, runtime.model, runtime.prompts.substance, asked, answers)
    return log_odds(told, ["Nothing"]) > (SURE if runtime.model.embedded else 0)


async def _expectation(ask: Ask, runtime: Runtime, task: str) -> Expectation | None:
    """None if the model gave none of the answers."""
    asked, answers = reporting.scheduled(task), ["reminder", "always", "check"]
    kind = await weighed(ask, runtime.model, runtime.prompts.expectation, asked, answers)
    if max(kind.values()) == -math.inf:
        return None
    if log_odds(kind, ["reminder"]) > 0:
        return "reminder"
    return "check" if log_odds(kind, ["check"]) > 0 else "always"


def _verdict(expected: Expectation | None, said: str) -> Verdict | None:
    """On a reply that tells nothing. `said` is empty if the run chose to be silent."""
    if expected is None or expected == "reminder":
        return expected
    return "report" if said and expected == "always" else "nothing"
