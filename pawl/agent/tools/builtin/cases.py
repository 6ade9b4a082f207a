"""`suggest_case`, which is all the say that the agent has in its cases."""

from typing import Any

from pawl.agent.context import Builtin, ToolContext
from pawl.agent.tools.output import ToolOutput
from pawl.agent.tools.signatures import Signature
from pawl.store.changes import suggestions

SUGGEST_CASE = Signature(
    "suggest_case",
    "Suggest a practice case for yourself: a request that you got wrong, and its right answer in a few words.",
    {"input": str, "target": str},
)
SUGGESTED = ToolOutput("Suggested. It becomes a practice case only if your owner accepts it.")
"""Whatever the suites hold, or the agent could ask whether a case is among the sealed ones."""


async def _suggest(ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    suggestions.suggest(ctx.store, arguments["input"], arguments["target"], ctx.turn)
    return SUGGESTED


async def _suggest_nothing(_site: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    suggestions.check(arguments["input"], arguments["target"])
    return SUGGESTED


TOOLS = [Builtin(SUGGEST_CASE, _suggest, _suggest_nothing, group="cases", repeatable=True)]
