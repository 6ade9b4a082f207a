"""A candidate's first run, in the sandbox and with no model: load its tools, run the tests, start its loop."""

import dataclasses
import json
from pathlib import Path

from runtime import tracing
from runtime.builtin import episode_builtins
from runtime.context import Runtime, Scope, Site, guest
from runtime.round import run_turn
from runtime.signatures import tool_name
from runtime.tools import call_harness_tool, in_workspace
from substrate.changes import Change
from substrate.encoding import excerpt
from substrate.events import TurnFailed
from substrate.messages import ModelRequest, ModelResponse
from substrate.spend import FREE
from substrate.trees import Tree

_OPENINGS = {
    "agent": "Hello.",
    "improver.propose": json.dumps(
        {"goal": "Improve.", "claim": "better", "failures": [], "attempts": [], "files": []}
    ),
}


class _ReachedModel(Exception):
    pass


class _NoModel:
    async def complete(
        self, request: ModelRequest, max_tokens: int, on_text: object = None, bill: object = None
    ) -> ModelResponse:
        raise _ReachedModel


async def rehearse(runtime: Runtime, change: Change, workspace: Path) -> str | None:
    """What went wrong, if anything. Passing proves nothing: it only spares the gate a broken candidate."""
    assert change.candidate
    tree, site = runtime.store.versions.tree(change.candidate), Site(runtime, change.candidate, workspace)
    for path in change.paths:
        if path in tree and (name := tool_name(path)):
            loaded = await call_harness_tool(name, site, None)
            if loaded.is_error:
                return f"{path} does not load: {excerpt(loaded.content, 500)} Keep all its work inside the function."
    if failure := await _test(site, change, tree):
        return failure
    for entry in _OPENINGS:
        if (entry == "agent" or change.tier == "high") and (failure := await _start(site, change, entry)):
            return failure
    return None


async def _test(site: Site, change: Change, tree: Tree) -> str | None:
    """The incumbent's tests run first and without the new test files, which could tamper with them."""
    assert change.base
    versions = site.runtime.store.versions
    added = {path for path in tree.keys() - versions.tree(change.base).keys() if path.startswith("tests/")}
    tests = [path for path in tree if path.startswith("tests/") and Path(path).match("test*.py")]
    without = versions.checkout(site.version, "tested", lambda path: path not in added) if added else None
    for paths, source in ((sorted(set(tests) - added), without), (sorted(set(tests) & added), None)):
        if not paths:
            continue
        argv, seconds = (*guest("run_tests"), *paths), site.runtime.ceilings.shell_seconds
        outcome, overrun = await in_workspace(site, argv, seconds, source=source)
        if overrun:
            return f"The run of its tests {overrun}. Mend them."
        if outcome.stdout != b"passed":
            said = outcome.stderr.decode(errors="replace").strip() or "They ended early."
            return f"Its tests fail. Mend the code:\n{excerpt(said, 1200)}"
    return None


async def _start(site: Site, change: Change, entry: str) -> str | None:
    store, stream = site.runtime.store, f"{change.id}/rehearsal-{site.version[:12]}/{entry}"
    model = dataclasses.replace(site.runtime.model, provider=_NoModel(), price=FREE)
    store.record.open_stream(stream, "practice")
    store.turns.start(stream, "turn", site.version, _OPENINGS[entry])
    try:
        scope = Scope(stream, site.workspace, episode_builtins(store), entry)
        with tracing.under(None):  # Or it would show as a model call that failed.
            ending = await run_turn(
                dataclasses.replace(site.runtime, model=model, further_models=()), scope, "turn"
            )
    except _ReachedModel:
        return None
    return (
        f"{entry.replace('.', '/')}.py does not start. {ending.reason}"
        if isinstance(ending, TurnFailed)
        else None
    )
