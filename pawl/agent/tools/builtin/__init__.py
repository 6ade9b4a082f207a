"""The tools that Pawl itself offers, in the order in which they are listed."""

from pawl.agent.context import Builtin, Tool
from pawl.agent.tools.builtin import (
    adapters,
    cases,
    changes,
    cloning,
    finding,
    forking,
    guardian,
    installing,
    introspection,
    memory,
    outputs,
    packages,
    schedules,
    servers,
    waiting,
    weaknesses,
    web,
    workspace,
)
from pawl.agent.tools.toolbox import SHELL
from pawl.store.store import Store

_FIXED = [
    Builtin(SHELL.signature, SHELL.run, SHELL.run),
    *changes.TOOLS,
    *guardian.TOOLS,
    *finding.TOOLS,
    *workspace.TOOLS,
    *web.TOOLS,
    *memory.TOOLS,
    *introspection.TOOLS,
    *outputs.TOOLS,
    *forking.TOOLS,
    *weaknesses.TOOLS,
    *schedules.TOOLS,
    *waiting.TOOLS,
    *adapters.TOOLS,
    *installing.TOOLS,
    *packages.TOOLS,
    *cases.TOOLS,
    *cloning.TOOLS,
]
NAMES = frozenset(each.signature.name for each in _FIXED)


def live_builtins(store: Store) -> list[Tool]:
    return [each.tool(live=True) for each in (*_FIXED, *servers.tools(store))]


def episode_builtins(store: Store) -> list[Tool]:
    return [each.tool(live=False) for each in (*_FIXED, *servers.tools(store))]
