"""The built-in tools of an episode: the usual ones, with the case's fixtures laid over them."""

import contextlib
import functools
from dataclasses import replace
from typing import Any

from evals.cases.case import Case, Fixture
from evals.grading.grader import arguments_text, matches
from pawl.agent.context import Tool, ToolContext
from pawl.agent.tools.builtin import episode_builtins
from pawl.agent.tools.output import ToolOutput
from pawl.agent.tools.signatures import Signature
from pawl.store.store import Store


def builtins_for(store: Store, case: Case) -> list[Tool]:
    tools = {tool.signature.name: tool for tool in episode_builtins(store)}
    for name in dict.fromkeys(fixture.tool for fixture in case.fixtures):
        fixtures = [fixture for fixture in case.fixtures if fixture.tool == name]
        first, answer = fixtures[0], functools.partial(_answer, fixtures)
        if (known := tools.get(name)) and not (known.group and (first.description or first.parameters)):
            tools[name] = replace(known, run=answer, repeatable=True)
        else:
            offered = Signature(name, first.description or name, dict.fromkeys(first.parameters, str))
            tools[name] = Tool(offered, answer, repeatable=True)
    return list(tools.values())


async def _answer(fixtures: list[Fixture], _site: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    for fixture in fixtures:
        with contextlib.suppress(TimeoutError):
            if matches(fixture.when, arguments_text(arguments)):
                return ToolOutput(fixture.result)
    return ToolOutput("Nothing was found for those arguments.", is_error=True)
