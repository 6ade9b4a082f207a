"""Checks that a harness tool leaves unrelated files alone, by calling it among decoys with no model or case."""

import asyncio
import contextlib
import json
from collections.abc import Sequence
from typing import Any

from evals.episodes.bystanders import Bystanders
from pawl.agent.context import Runtime, ToolContext
from pawl.agent.tools.signatures import InvalidArguments
from pawl.agent.tools.toolbox import toolbox
from pawl.base.wording import listed
from sandbox.files import remove_tree
from sandbox.protocol import SandboxUnavailable

_PLAIN_VALUES = {"integer": 2, "number": 2, "string": "2", "boolean": True, "array": [2], "object": {}}


async def harm_by_tool(
    runtime: Runtime, version: str, name: str, stream: str, calls: Sequence[dict[str, Any]] = ()
) -> str | None:
    """Report harm to files that neither the tool's description nor `calls` name. With no calls, one is made up."""
    store = runtime.store
    tool = toolbox((), store.versions.tree(version))[name]
    calls = calls or [_made_up(tool.signature.spec.input_schema)]
    bystanders = Bystanders(
        store.split_key, tool.signature.description + json.dumps(calls, ensure_ascii=False)
    )
    remove_tree(store.workspaces.path(stream))  # A retry must not find what the first try did.
    ctx = ToolContext(runtime, version, store.workspaces.scratch(stream))
    bystanders.place(ctx.workspace)
    for given in calls:
        with contextlib.suppress(InvalidArguments):
            await tool.run(ctx, tool.signature.bind(given))
    harmed = bystanders.unmeant(bystanders.harmed(ctx.workspace))
    if not store.workspaces.has(stream):
        raise SandboxUnavailable("A tool's files were removed while it was tried, so that shows nothing.")
    await asyncio.to_thread(remove_tree, ctx.workspace)
    if not harmed:
        return None
    return (
        f"The tool {name} deleted or changed files that were not its own: {listed(harmed)}. Keep its scratch "
        "files in /tmp. If it is meant to change such files, name them in its docstring, as in *.tmp."
    )


def _made_up(schema: dict[str, Any]) -> dict[str, Any]:
    def value(field: dict[str, Any]) -> Any:
        field = field.get("anyOf", [field])[0]
        return field.get("enum", [_PLAIN_VALUES.get(field.get("type", "string"))])[0]

    return {name: value(schema["properties"][name]) for name in schema.get("required", [])}
