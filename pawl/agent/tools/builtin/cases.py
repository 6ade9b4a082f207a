"""`suggest_case`: the agent suggests a practice case to its owner. It has no other say in its cases."""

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
"""The same answer whatever the suites hold, or the agent could find out whether a case is sealed."""


async def _suggest(ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    suggestions.suggest(ctx.store, arguments["input"], arguments["target"], ctx.turn)
    return SUGGESTED


async def _suggest_nothing(_ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    suggestions.check(arguments["input"], arguments["target"])
    return SUGGESTED


TOOLS = [Builtin(SUGGEST_CASE, _suggest, _suggest_nothing, group="cases", repeatable=True)]
