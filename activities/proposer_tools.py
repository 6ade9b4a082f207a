"""The tools with which the agent edits its exported copy, and tries it. They write only from inside the sandbox."""

import asyncio
import functools
import json
from dataclasses import replace
from typing import Any

from activities.brief import trace
from activities.inspection import defect, denial
from activities.practice import Practice
from runtime.builtin import workspace
from runtime.context import Runtime, Site, Tool, ToolOutput
from runtime.signatures import Signature
from runtime.tools import SHELL, in_workspace
from substrate.errors import BadInput
from substrate.events import ToolFinished, ToolStarted
from substrate.policy import Policy
from substrate.trees import read_directory

CASES_AT_ONCE = 4
"""So that their traces fit in one result."""

_WRITE = Signature("write_file", "Write a file in your copy of the harness.", {"path": str, "content": str})
_REVERT = Signature("revert_file", "Undo your edits to one file.", {"path": str})
_CHECK = Signature("check_build", "Check your edits as the build will.", {})
_PRACTISE = Signature(
    "run_practice",
    f"Have the assistant, with your edits, answer up to {CASES_AT_ONCE} practice cases. Give their numbers.",
    {"cases": list[int]},
)
_SAVE = 'case $1 in */*) mkdir -p -- "${1%/*}";; esac && cat > "$1"'
_RESTORE = 'rm -f -- "$1" && if [ -f "/harness/$1" ]; then cat "/harness/$1" > "$1"; fi'


def proposer_builtins(policy: Policy, practice: Practice | None = None, episodes: int = 0) -> list[Tool]:
    """Without `practice` nothing is run: `check_build` only reads the files."""
    on_files = [
        each for each in workspace.TOOLS if each.signature in (workspace.READ_FILE, workspace.EDIT_FILE)
    ]
    tools = [
        SHELL,
        *(replace(each.tool(live=False), group="") for each in on_files),
        Tool(_WRITE, functools.partial(_edit, _SAVE), repeatable=True),
        Tool(_REVERT, functools.partial(_edit, _RESTORE), repeatable=True),
        Tool(_CHECK, functools.partial(_check, policy, practice), repeatable=True),
    ]
    if practice and practice.baseline and episodes:
        tools.append(Tool(_PRACTISE, functools.partial(_practise, practice, episodes), repeatable=True))
    return tools


def every_proposer_builtin() -> list[Tool]:
    """For their descriptions. No change is in hand, so `run_practice` has nothing to run."""

    async def refuse(_site: Site, _arguments: dict[str, Any]) -> ToolOutput:
        return ToolOutput("There are no practice cases.", is_error=True)

    return [*proposer_builtins(Policy()), Tool(_PRACTISE, refuse)]


def for_proposer(runtime: Runtime) -> Runtime:
    """An owner who withholds `write_file` means the workspace. The proposer's file tools reach only its copy."""
    return replace(runtime, withheld=tuple(name for name in runtime.withheld if name == SHELL.signature.name))


async def _edit(script: str, site: Site, arguments: dict[str, Any]) -> ToolOutput:
    path = arguments["path"]
    if "\0" in path or len(path) > 500:
        return ToolOutput("That is not a path.", is_error=True)
    stdin, seconds = arguments.get("content", "").encode(), site.runtime.ceilings.tool_seconds
    outcome, overrun = await in_workspace(site, ("sh", "-c", script, "sh", path), seconds, stdin)
    if overrun or outcome.exit_code:
        return ToolOutput(overrun or outcome.stderr.decode(errors="replace"), is_error=True)
    return ToolOutput("Done.")


async def _check(policy: Policy, practice: Practice | None, site: Site, _: dict[str, Any]) -> ToolOutput:
    origin, edited = site.store.versions.tree(site.version), read_directory(site.workspace)
    if practice:
        problem = await practice.flaw(edited)
    else:
        problem = denial(policy, origin, edited) or await asyncio.to_thread(
            defect, origin, edited.files, site.runtime.models
        )
    return ToolOutput(problem or "The checks pass.", is_error=problem is not None)


async def _practise(practice: Practice, allowed: int, site: Site, arguments: dict[str, Any]) -> ToolOutput:
    """A case is named by its place among the change's practice cases, so no other can be asked for."""
    numbers, left = list(dict.fromkeys(arguments["cases"])), allowed - _spent(site)
    if not 0 < len(numbers) <= CASES_AT_ONCE or not all(
        0 < each <= len(practice.baseline) for each in numbers
    ):
        raise BadInput(f"Give 1 to {CASES_AT_ONCE} numbers from 1 to {len(practice.baseline)}.")
    if len(numbers) > left:
        raise BadInput(
            f"You have {left} of your {allowed} practice episodes left. Ask for no more, or finish."
        )
    edited = read_directory(site.workspace)
    if problem := await practice.flaw(edited):
        raise BadInput(f"Nothing was run, as the build fails. {problem}")
    episodes = await practice.run(edited.files, [practice.baseline[number - 1] for number in numbers])
    passed = sum(episode.score == 1 for episode in episodes)
    lines = [
        json.dumps({"number": number, **trace(site.store, episode, chars=300)}, ensure_ascii=False)
        for number, episode in zip(numbers, episodes, strict=True)
    ]
    head = f"It passed {passed} of {len(numbers)}. You have {left - len(numbers)} episodes left."
    return ToolOutput("\n".join([head, *lines]))


def _spent(site: Site) -> int:
    """From the calls that finished, so that one which a crash cut off is not charged twice."""
    spent, asked = 0, dict[str, Any]()
    for event in site.store.record.read(site.stream):
        match event.payload:
            case ToolStarted():
                asked = event.payload.input
            case ToolFinished(name=_PRACTISE.name, is_error=False):
                spent += len(set(_PRACTISE.bind(asked)["cases"]))
    return spent
