import itertools
import re

import pytest

from evals.grading.answers import Reader
from evals.grading.grader import Work, first_failure
from pawl.agent.prompts import Prompts
from pawl.base.trees import write_directory
from pawl.store.record.events import ToolStarted


async def quotes_the_last_value(request):
    reply = request.messages[-1].content[0].text.partition("<reply>")[2].partition("</reply>")[0]
    return "".join(re.findall(r"[\w-]*\d(?:[\w,.:-]*\w)?(?: \d\d:\d\d)?", reply)[-1:])


@pytest.fixture
def failure(tmp_path, real_sandbox):
    """Grades a reply to a case, after the given tool calls and changes to its files. None deletes a file."""
    numbers = itertools.count()

    async def grade(case, reply, files=None, calls=(), reader=quotes_the_last_value):
        workspace = tmp_path / str(next(numbers))
        if any(check.type == "workspace" for check in case.checks):
            workspace.mkdir()
            left = {**case.files, **(files or {})}
            write_directory({path: text for path, text in left.items() if text is not None}, workspace)
        record = [
            ToolStarted(turn="turn", round=0, call_id=str(place), name=name, input=arguments)
            for place, (name, arguments) in enumerate(calls)
        ]
        return await first_failure(
            case,
            Work(reply, record, workspace),
            real_sandbox,
            Reader(Prompts(), False, reader),
        )

    return grade
