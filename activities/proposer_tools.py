"""The tools with which the agent edits its exported copy. They write only from inside the sandbox."""

import asyncio
import functools
from typing import Any

from activities.inspection import defect, denial
from runtime.context import Site, Tool, ToolOutput
from runtime.signatures import Signature
from runtime.tools import SHELL, in_workspace
from substrate.errors import BadInput
from substrate.policy import Policy
from substrate.trees import read_directory

_WRITE = Signature("write_file", "Write a file in your copy of the harness.", {"path": str, "content": str})
_REVERT = Signature("revert_file", "Undo your edits to one file.", {"path": str})
_CHECK = Signature("check_build", "Check your edits as the build will, without running them.", {})
_SAVE = 'case $1 in */*) mkdir -p -- "${1%/*}";; esac && cat > "$1"'
_RESTORE = 'rm -f -- "$1" && if [ -f "/harness/$1" ]; then cat "/harness/$1" > "$1"; fi'


def proposer_builtins(policy: Policy) -> list[Tool]:
    return [
        SHELL,
        Tool(_WRITE, functools.partial(_edit, _SAVE), repeatable=True),
        Tool(_REVERT, functools.partial(_edit, _RESTORE), repeatable=True),
        Tool(_CHECK, functools.partial(_check, policy), repeatable=True),
    ]


async def _edit(script: str, site: Site, arguments: dict[str, Any]) -> ToolOutput:
    path = arguments["path"]
    if "\0" in path or len(path) > 500:
        return ToolOutput("That is not a path.", is_error=True)
    stdin, seconds = arguments.get("content", "").encode(), site.runtime.ceilings.tool_seconds
    outcome, overrun = await in_workspace(site, ("sh", "-c", script, "sh", path), seconds, stdin)
    if overrun or outcome.exit_code:
        return ToolOutput(overrun or outcome.stderr.decode(errors="replace"), is_error=True)
    return ToolOutput("Done.")


async def _check(policy: Policy, site: Site, _arguments: dict[str, Any]) -> ToolOutput:
    origin = site.runtime.store.versions.tree(site.version)
    try:
        edited = read_directory(site.workspace)
    except BadInput as error:
        return ToolOutput(str(error), is_error=True)
    problem = denial(policy, origin, edited) or await asyncio.to_thread(
        defect, origin, edited.files, site.runtime.models
    )
    return ToolOutput(problem or "The checks pass.", is_error=problem is not None)
