import asyncio

import pytest

from pawl.store.record.events import Replied
from pawl.store.record.verify import verify
from tests.support.model_server import Hold
from tests.support.samples import until


@pytest.mark.parametrize("database", ["postgresql"])
async def test_a_turn_waits_out_an_outage_on_one_attempt_and_is_answered_once(
    rig, store, model, postgres, caplog
):
    model.script = hold = Hold(lambda request: True)
    turn = await rig.send("What is 12 times 12?")
    await until(hold.reached.is_set)
    postgres.kill()
    try:
        hold.release.set()
        await until(lambda: "run_round waits" in caplog.text)
        await asyncio.sleep(1.5)  # Time for a retry or two, if it did not wait.
        described = await rig.client.get_workflow_handle(f"conversation-{store.agent_id}-main").describe()
        assert [each.attempt for each in described.raw_description.pending_activities] == [1]
    finally:
        postgres.start()
    assert isinstance(await rig.ending(turn), Replied)
    assert len(store.record.latest("conversation/main", ["replied", "turn_failed"], 9)) == 1
    assert verify(store.db).problems == []
    assert postgres.password not in caplog.text
