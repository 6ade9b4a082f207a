"""Tools on demand: `find_tools` describes them, and `use_tool` calls one.

The list of tools in the prompt then never changes, which both the prompt cache and signed thinking need.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from pydantic_core import from_json

from pawl.agent.context import Builtin, Tool, ToolContext
from pawl.agent.tools.output import ToolOutput
from pawl.agent.tools.signatures import Signature

MAX_FOUND = 10
MAX_NAMED_IN_A_GROUP = 10

FIND_TOOLS = Signature(
    "find_tools", "Learn how to call more tools. Give a name, a group or a few words.", {"query": str}
)
USE_TOOL = Signature(
    "use_tool",
    "Call a tool that find_tools described.",
    {"name": str, "arguments": dict[str, Any]},
    optional=frozenset({"arguments"}),
)


def with_index(tools: Mapping[str, Tool]) -> dict[str, Tool]:
    """List the grouped tools in the description of `find_tools`. If that is not offered, drop them."""
    if (finder := tools.get(FIND_TOOLS.name)) is None:
        return {name: tool for name, tool in tools.items() if not tool.group and name != USE_TOOL.name}
    own = finder.signature  # A recording has its own description.
    described = replace(own, description=f"{own.description}\n{_index(tools.values())}")
    return {**tools, FIND_TOOLS.name: replace(finder, signature=described)}


def unwrap(name: str, given: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The call that a `use_tool` stands for. Small models put the arguments beside the name, or in a string."""
    if name != USE_TOOL.name or not isinstance(inner := given.get("name"), str):
        return name, given
    arguments = given.get("arguments")
    if isinstance(arguments, str):
        try:
            # As deep as in its event, and by the record's parser: `json` accepts what that could not read back.
            [arguments] = from_json(f"[{arguments}]", allow_inf_nan=False)
        except ValueError:
            return name, given
    if arguments is None:
        arguments = {key: value for key, value in given.items() if key not in ("name", "arguments")}
    return (inner[:200], arguments) if isinstance(arguments, dict) else (name, given)


def _index(tools: Iterable[Tool]) -> str:
    groups: dict[str, list[str]] = {}
    for tool in tools:
        if tool.group and tool.indexed:
            groups.setdefault(tool.group, []).append(tool.signature.name)
    return "\n".join(
        f"{group}: {', '.join(names) if len(names) <= MAX_NAMED_IN_A_GROUP else f'{len(names)} tools'}"
        for group, names in groups.items()
    )


async def _find(ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    query = arguments["query"][:1000].lower()
    tools = [
        tool
        for name, tool in ctx.tools.items()
        if name not in (FIND_TOOLS.name, USE_TOOL.name) and (tool.indexed or tool.group in query)
    ]
    names, words = set(re.findall(r"[\w-]+", query)), set(re.findall(r"[^\W_]{3,}", query))

    def closeness(tool: Tool) -> int:
        name, about = f"{tool.group} {tool.signature.name}".lower(), tool.signature.description.lower()
        return sum(3 * (word in name) + (word in about) for word in words)

    found = (
        [tool for tool in tools if tool.signature.name.lower() in names]
        or [
            tool
            for tool in tools
            if tool.group and query.strip() in (tool.group, tool.group.partition(":")[2] or tool.group)
        ]
        or sorted(filter(closeness, tools), key=closeness, reverse=True)[: MAX_FOUND // 2]
    )
    if not found:
        return ToolOutput(f"No tool fits that. There are:\n{_index(tools)}")
    lines = [tool.signature.spec.model_dump_json() for tool in found[:MAX_FOUND]]
    if more := [tool.signature.name for tool in found[MAX_FOUND:]]:
        lines.append(f"Ask for these by name: {', '.join(more)}.")
    return ToolOutput("\n".join([*lines, "Call them with use_tool."]))


async def _use_nothing(_ctx: ToolContext, _arguments: dict[str, Any]) -> ToolOutput:
    """The broker unwraps every well-formed call, so only a `use_tool` of itself gets here."""
    return ToolOutput("Give the name of another tool.", is_error=True, ran=False)


TOOLS = [
    Builtin(FIND_TOOLS, _find, _find, repeatable=True, for_guests=True),
    Builtin(USE_TOOL, _use_nothing, _use_nothing, repeatable=True, for_guests=True),
]
