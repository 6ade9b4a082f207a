"""The demo's last act: an edit that passes every test, and that real use then finds out."""

from typing import Any

from pawl.console import shorten, show_diff, table, tell
from pawl.live_reports import shadow_summary
from pawl.operations import Agent
from pawl.reports import evidence_rows, narrator
from substrate import adoption, exports
from substrate.errors import NotReady
from substrate.turns import conversation_stream

GOAL = "Tidy the spaces in the user's message."
SOUND = '_text(entry["text"])'
FLAWED = '_text(b" ".join(entry["text"].encode("ascii").split()).decode())'
MESSAGES = (
    "My café opened on 2021-03-15. How many days was that before 2024-09-01?",
    "Zoë was away from 2023-11-02 to 2024-02-20. How many days is that?",
)
MAX_ROUNDS = 40
"""Of all the messages. At a quarter of the turns, the chance of needing more is about one in a billion."""


async def canary_act(agent: Agent, suite: str) -> dict[str, Any]:
    """The change's certificate."""
    store, folder = agent.store, agent.store.home.path / "edit"
    tell("This edit is ours and not the model's. It has a bug that no case shows: it chokes on an accent.")
    adoption.pin_anchor(store, store.incumbent())  # Or the seed would have to run every case too.
    exports.export(store, folder, store.incumbent())
    source = folder / "context.py"
    source.write_text(source.read_text().replace(SOUND, FLAWED, 1))
    change = await agent.improve(GOAL, [suite], claim="requested", source=folder)
    tell(f"\n{agent.services.link(change.id)}")
    change = await agent.wait_for_change(change.id, narrator(indent="  "))
    if change.state == "failed" or change.paused:
        raise NotReady(change.reason)
    tell()
    show_diff(store.changes.diff(change), stderr=True)
    rows = [
        ("Fixed point", change.fixed_point),
        *(evidence_rows(change.evidence) if change.evidence else []),
        ("Shadow", change.shadow and shadow_summary(change.shadow)),
        (change.state.upper(), change.reason),
    ]
    tell(f"\n{table(row for row in rows if row[1])}\n")
    # Whole rounds, so that a recording holds an answer to every message, however the draws fall.
    for round_ in range(MAX_ROUNDS):
        if store.changes.get(change.id).state != "canary":
            break
        for number, text in enumerate(MESSAGES):
            await _ask(agent, f"canary-{round_}-{number}", text)
    return store.changes.certificate(store.changes.get(change.id))


async def _ask(agent: Agent, conversation: str, text: str) -> None:
    turn = await agent.send(conversation, text)
    ending = await agent.wait_for_turn(conversation, turn)
    if ending.kind == "turn_failed":
        raise NotReady(ending.reason)
    tell(f"You:  {text}")
    if agent.store.turns.handovers(conversation_stream(conversation), [turn]):
        tell("      The candidate drew this turn and crashed, so the incumbent took it over.")
    tell(f"Pawl: {shorten(ending.text, 100)}")
    for notice in agent.store.notices.take_unseen():
        tell(f"\nNotice: {notice}\n")
