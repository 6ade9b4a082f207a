"""Saving a rig's workflow histories, for `tests/workflows/test_replay.py` to replay."""

import json
import os
import re
from pathlib import Path

FOLDER = Path(__file__).parent.parent / "workflows" / "histories"


async def save_histories(rig):
    folder = FOLDER / os.environ["PAWL_TEST_SAVE_HISTORIES"]
    await write_histories(rig.client, f"TaskQueue = '{rig.control.task_queue}'", folder)


async def write_histories(client, query, folder):
    folder.mkdir(parents=True)
    runs = [run async for run in client.list_workflows(query)]
    for number, run in enumerate(reversed(runs)):
        history = await client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
        text = json.dumps({"id": run.id, **history.to_json_dict()}, separators=(",", ":"))
        # These name the machine that made the history, and play no part in a replay.
        text = re.sub(
            r'"(stackTrace|identity|name)":"(?:(?<=Trace":")|\d+@)(?:[^"\\]|\\.)*"', r'"\1":""', text
        )
        (folder / f"{run.workflow_type}-{number:02}.json").write_text(text + "\n")
