"""The built-in tools of an episode: the usual ones, with the case's fixtures laid over them."""

import contextlib
import functools
from typing import Any

from evals.cases import Case, Fixture
from evals.grading import arguments_text, matches
from runtime.builtin_tools import episode_builtins
from runtime.context import Site, Tool, ToolOutput
from runtime.signatures import Signature


def builtins_for(case: Case) -> list[Tool]:
    tools = {tool.signature.name: tool for tool in episode_builtins()}
    for name in dict.fromkeys(fixture.tool for fixture in case.fixtures):
        fixtures = [fixture for fixture in case.fixtures if fixture.tool == name]
        offered = Signature(name, fixtures[0].description or name, dict.fromkeys(fixtures[0].parameters, str))
        signature = tools[name].signature if name in tools else offered
        tools[name] = Tool(signature, functools.partial(_answer, fixtures), repeatable=True)
    return list(tools.values())


async def _answer(fixtures: list[Fixture], _site: Site, arguments: dict[str, Any]) -> ToolOutput:
    for fixture in fixtures:
        with contextlib.suppress(TimeoutError):
            if matches(fixture.when, arguments_text(arguments)):
                return ToolOutput(fixture.result)
    return ToolOutput("Nothing was found for those arguments.", is_error=True)
